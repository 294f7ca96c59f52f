"""An open workspace folder: its settings, its database and its lock."""

import errno
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from heal_label.errors import DamagedDatabaseError, HealLabelError
from heal_label.formats.files import replacing
from heal_label.geometry.sizes import known_size_of
from heal_label.templates import TEMPLATES
from heal_label.workspace import backups, classes, settings
from heal_label.workspace.state import State

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT_VERSION = 3
"""`templates/workspace/schema_N.sql` takes a database from version N - 1 to N."""

DATABASE_NAME, MODEL_YAML = "heal-label.db", "model.yaml"
PROJECT_LINK, IDENTITY = "project.json", "identity.json"
LABEL_STUDIO, SERVE = "label-studio", "serve"
"""These two folders hold passwords."""
FRAMES, UNPACKED, UPLOADS, INBOX = "frames", "unpacked", "uploads", "inbox"
SERVED = "pictures"
"""All that the local Label Studio can read. It serves only the folders within such a one."""
PICTURES = f"{SERVED}/tasks"
_SCRATCH = ".scratch"
_FULL_BELOW_BYTES = 2**24
_PATIENCE_S = 5  # enough for a poll of `serve`


class BusyError(HealLabelError):
    """Another command is changing the workspace."""


class Store:
    def __init__(self, root: Path, chosen: settings.Settings | None = None) -> None:
        self.root = root.resolve()
        self.copies = self.root / FRAMES
        """Where kept frames are read from. A simulation's runs use their workspace's."""
        with failures_explained(self.root):
            self._db = sqlite3.connect(self.root / DATABASE_NAME, timeout=30)
            self._db.row_factory = sqlite3.Row
            self._db.execute("PRAGMA foreign_keys = ON")
            self._migrate()
        self.state = State(self._db)
        # Only now, as a newer release's settings would be refused for the wrong reason.
        self.settings = chosen or settings.Settings.read(self.root / settings.FILE_NAME)

    @staticmethod
    def open(root: Path, checks_classes: bool = True) -> Store:
        if not (root / settings.FILE_NAME).is_file():
            raise HealLabelError(
                f"{root.resolve()} is not a workspace. Run `heal-label init` to make it one, or "
                "name another with -w."
            )
        if not (root / DATABASE_NAME).is_file() or not (root / DATABASE_NAME).stat().st_size:
            raise HealLabelError(
                f"{root / DATABASE_NAME} is missing. Run `heal-label restore` to go back to its "
                "newest backup."
            )
        store = Store(root)
        if checks_classes:
            store.accept_classes()
        return store

    @property
    def scratch(self) -> Path:
        """For unfinished files, while `exclusive`. What a killed command left there is removed."""
        return self.root / _SCRATCH

    def stored_path(self, path: Path) -> str:
        """Relative if it lies within the workspace, so that it moves along."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def _insert(self, table: str, row: Mapping[str, object]) -> int:
        """Returns the new row's id."""
        query = f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
        return self._db.execute(query, row).lastrowid or 0

    def commit(self) -> None:
        """Keep what a long transaction has written so far."""
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def back_up_if_due(self) -> None:
        backups.make_if_due(self._db, self.root)

    def require_sound(self) -> None:
        with damage_explained():
            backups.require_sound(self._db)

    def accept_classes(self) -> None:
        """Take note of the settings' classes, unless they would orphan labels."""
        with failures_explained(self.root):
            classes.accept(self._db, self.settings)

    def renamed_classes(self) -> dict[str, str]:
        """Today's name for each former one."""
        return classes.renamed(self._db)

    def usual_class_names(self) -> dict[str, str]:
        """From today's name to a former one whose size is known: "Vehicle" may have been "Car"."""
        pairs = self.renamed_classes().items()
        return {new: old for old, new in pairs if known_size_of(old) and not known_size_of(new)}

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep out other commands that change the workspace. Those that read need not wait."""
        with locked(self.root, self._lock), self._db:  # a failure leaves no transaction open
            yield

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Like `exclusive`, and then it backs up any new labels or round."""
        with self.exclusive():
            yield
            self.commit()
            self.back_up_if_due()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """In which nobody else writes, so that what was read in it still holds at its end.

        They do not nest. One that ends within another commits what that has written so far.
        """
        with failures_explained(self.root), self._db:
            if not self._db.in_transaction:
                self._db.execute("BEGIN IMMEDIATE")
            yield

    def new_file(self, relative_path: str) -> AbstractContextManager[Path]:
        """A path to write to. The file takes its real name only once it is whole and on disk."""
        return replacing(self.root / relative_path, self.scratch if self._lock.is_locked else None)

    @cached_property
    def _lock(self) -> BaseFileLock:
        return lock_of(self.root)

    def _migrate(self) -> None:
        if (version := self._version()) > FORMAT_VERSION:
            raise HealLabelError(
                f"{self.root} is from a newer heal-label (format {version}). Upgrade to open it."
            )
        if 0 < version < FORMAT_VERSION:
            backups.make(self._db, self.root, backups.Occasion.UPGRADE)
            for folder in filter(Path.is_dir, (self.root / LABEL_STUDIO, self.root / SERVE)):
                make_private(folder)  # format 2 left one open to other users
        for step in range(version + 1, FORMAT_VERSION + 1):
            script = (TEMPLATES / "workspace" / f"schema_{step}.sql").read_text("utf-8")
            self._db.execute("PRAGMA journal_mode = WAL")
            try:
                with self._db:  # or a failure would leave the transaction open
                    self._db.executescript(
                        f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {step}; COMMIT;"
                    )
            except sqlite3.OperationalError:
                if self._version() < step:  # else another command has just done it
                    raise

    def _version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])


def lock_of(root: Path) -> BaseFileLock:
    from filelock import FileLock  # slow to import, and `status` needs no lock

    return FileLock(root / ".lock")


@contextmanager
def locked(root: Path, lock: BaseFileLock) -> Iterator[Path]:
    """Yields the empty scratch folder."""
    with failures_explained(root):
        try:
            held = lock.acquire(timeout=_PATIENCE_S)
        except TimeoutError:
            raise BusyError(
                f"Another heal-label command, or a job of `serve`, is changing {root}. Try again "
                "after it."
            ) from None
        with held:
            shutil.rmtree(root / _SCRATCH, ignore_errors=True)
            (root / _SCRATCH).mkdir(exist_ok=True)
            yield root / _SCRATCH


def make_private(folder: Path) -> None:
    """Make a folder that only its owner can read, or make it so if it exists."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)


@contextmanager
def damage_explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise DamagedDatabaseError(error) from error
        raise


@contextmanager
def any_failure_explained() -> Iterator[None]:
    """For the command line, where no failure of a file or the database may be a traceback."""
    try:
        with damage_explained():
            yield
    except BrokenPipeError:
        raise  # click ends quietly when the reader has gone
    except (OSError, sqlite3.DatabaseError) as error:
        advice = "Check the workspace's files, their permissions and the free space."
        raise HealLabelError(f"{error}. {advice}") from error


@contextmanager
def failures_explained(root: Path) -> Iterator[None]:
    try:
        with damage_explained():
            yield
    except (OSError, sqlite3.OperationalError) as error:
        if isinstance(error, BrokenPipeError):
            raise
        # NumPy and SQLite's shared memory report a full disk only as a failed write.
        is_full = (
            getattr(error, "errno", 0) == errno.ENOSPC
            or shutil.disk_usage(root).free < _FULL_BELOW_BYTES
        )
        cause = "Its disk is full" if is_full else "Check its permissions and its disk"
        raise HealLabelError(
            f"Cannot write to {root}: {error}. {cause}. What was stored is safe, and running this "
            "again goes on from there."
        ) from error

"""An open workspace folder: its settings, its database and its lock."""

import errno
import json
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heal_label.errors import HealLabelError
from heal_label.formats.files import replacing
from heal_label.templates import TEMPLATES
from heal_label.workspace import settings

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT_VERSION = 2
"""`templates/workspace/schema_N.sql` takes a database from version N - 1 to N."""

DATABASE_NAME = "heal-label.db"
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
            self.db = sqlite3.connect(self.root / DATABASE_NAME, timeout=30)
            self.db.row_factory = sqlite3.Row
            self.db.execute("PRAGMA foreign_keys = ON")
            self._migrate()
        # Only now, as a newer release's settings would be refused for the wrong reason.
        self.settings = chosen or settings.Settings.read(self.root / settings.FILE_NAME)

    @staticmethod
    def open(root: Path) -> Store:
        if not (root / settings.FILE_NAME).is_file():
            raise HealLabelError(
                f"{root.resolve()} is not a workspace. Run `heal-label init` to make it one, or "
                "name another with -w."
            )
        if not (root / DATABASE_NAME).is_file() or not (root / DATABASE_NAME).stat().st_size:
            raise HealLabelError(f"{root / DATABASE_NAME} is missing. Restore it from a backup.")
        return Store(root)

    @property
    def scratch(self) -> Path:
        """For unfinished files, while `exclusive`. What a killed command left there is removed."""
        return self.root / _SCRATCH

    def stored_path(self, path: Path) -> str:
        """Relative if it lies within the workspace, so that it moves along."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def insert(self, table: str, row: Mapping[str, object]) -> int:
        """Returns the new row's id."""
        query = f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
        return self.db.execute(query, row).lastrowid or 0

    def fact(self, name: str) -> Any:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return None if row is None else json.loads(row["value"])

    def set_fact(self, name: str, value: object) -> None:
        query = "INSERT INTO facts VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
        self.db.execute(query, [name, json.dumps(value)])

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep out other commands that change the workspace. Those that read need not wait."""
        with failures_explained(self.root):
            try:
                held = self._lock.acquire(timeout=_PATIENCE_S)
            except TimeoutError:
                raise BusyError(
                    f"Another heal-label command, or a job of `serve`, is changing {self.root}. "
                    "Try again after it."
                ) from None
            with held, self.db:  # a failure leaves no transaction open
                shutil.rmtree(self.scratch, ignore_errors=True)
                self.scratch.mkdir(exist_ok=True)
                yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """In which nobody else writes, so that what was read in it still holds at its end."""
        with failures_explained(self.root), self.db:
            self.db.execute("BEGIN IMMEDIATE")
            yield

    def new_file(self, relative_path: str) -> AbstractContextManager[Path]:
        """A path to write to. The file takes its real name only once it is whole and on disk."""
        return replacing(self.root / relative_path, self.scratch if self._lock.is_locked else None)

    @cached_property
    def _lock(self) -> BaseFileLock:
        from filelock import FileLock  # slow to import, and `status` needs no lock

        return FileLock(self.root / ".lock")

    def _migrate(self) -> None:
        if (version := self._version()) > FORMAT_VERSION:
            raise HealLabelError(
                f"{self.root} is from a newer heal-label (format {version}). Upgrade to open it."
            )
        for step in range(version + 1, FORMAT_VERSION + 1):
            script = (TEMPLATES / "workspace" / f"schema_{step}.sql").read_text("utf-8")
            self.db.execute("PRAGMA journal_mode = WAL")
            try:
                with self.db:  # or a failure would leave the transaction open
                    self.db.executescript(
                        f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {step}; COMMIT;"
                    )
            except sqlite3.OperationalError:
                if self._version() < step:  # else another command has just done it
                    raise

    def _version(self) -> int:
        return int(self.db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def failures_explained(root: Path) -> Iterator[None]:
    try:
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

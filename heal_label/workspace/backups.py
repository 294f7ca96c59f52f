"""Copies of the database in `backups/`, each named by its time and its occasion."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from heal_label.errors import DamagedDatabaseError
from heal_label.formats.files import replacing

FOLDER = "backups"


class Occasion(StrEnum):
    LABELS = "labels"
    ROUND = "round"
    UPGRADE = "upgrade"
    RENAME = "rename"
    MANUAL = "manual"
    REPLACED = "replaced"
    """What `restore` has set aside. It may be damaged, so it is restored only by name."""


_KEPT = {Occasion.LABELS: 2, Occasion.ROUND: 3}
"""Of the other occasions, all are kept."""
_SMALL_BYTES, _BYTES_A_SECOND = 10e6, 1e6
_PAUSE_AFTER_FAILURE_S, _ABANDONED_AFTER_S = 600, 3600
_failed_until: dict[Path, float] = {}


def make(db: sqlite3.Connection, root: Path, occasion: Occasion) -> Path:
    with copy_of(db, path := new_path(root / FOLDER, occasion)) as copy:
        # A damaged copy must not push out the sound ones. An upgrade's pushes out none.
        if occasion is not Occasion.UPGRADE:
            require_sound(copy)
    if occasion in _KEPT:
        for old in newest_first(root, occasion)[_KEPT[occasion] :]:
            old.unlink(missing_ok=True)
    for left in path.parent.glob(".partial-*"):  # a recent one may be another command's
        with suppress(FileNotFoundError):
            if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_S:
                left.unlink()
    return path


def make_if_due(db: sqlite3.Connection, root: Path) -> None:
    """A failure is only logged, since the work that was to be backed up has been done."""
    if time.monotonic() < _failed_until.get(root, 0):
        return
    try:
        if occasion := _due(db, root):
            make(db, root, occasion)
    except (OSError, sqlite3.DatabaseError, DamagedDatabaseError) as error:
        _failed_until[root] = time.monotonic() + _PAUSE_AFTER_FAILURE_S
        logging.getLogger(__name__).warning(
            "No backup could be made in %s: %s", root / FOLDER, error
        )


def _due(db: sqlite3.Connection, root: Path) -> Occasion | None:
    """After each round, and after new labels unless the last backup is very recent."""
    (revision, model), last = _progress(db), next(iter(newest_first(root)), None)
    saved_revision, saved_model, is_recent = 0, 0, False
    if last:
        with suppress(sqlite3.DatabaseError), reading(last) as saved:
            saved_revision, saved_model = _progress(saved)
            is_recent = abs(time.time() - last.stat().st_mtime) < _pause_s(last)
    if model and model != saved_model:
        return Occasion.ROUND
    return Occasion.LABELS if revision and revision != saved_revision and not is_recent else None


def newest_first(root: Path, *occasions: Occasion) -> list[Path]:
    """By default, all that `restore` may choose from."""
    wanted = occasions or set(Occasion) - {Occasion.REPLACED}
    return sorted((x for y in wanted for x in (root / FOLDER).glob(f"[0-9]*_{y}.db")), reverse=True)


def new_path(folder: Path, occasion: Occasion) -> Path:
    return folder / f"{datetime.now(UTC):%Y-%m-%d_%H-%M-%S.%f}_{occasion}.db"


@contextmanager
def copy_of(db: sqlite3.Connection, path: Path) -> Iterator[sqlite3.Connection]:
    """A single file, which gets its name once the block has ended without an error."""
    with replacing(path) as partial:
        partial.unlink(missing_ok=True)
        with closing(sqlite3.connect(partial)) as copy:
            db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
            with copy:
                yield copy


def reading(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True))


def require_sound(db: sqlite3.Connection) -> None:
    if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise DamagedDatabaseError(verdict.splitlines()[-1])


def label_count(backup: Path) -> int:
    with reading(backup) as db:
        return int(db.execute("SELECT COUNT(*) FROM labels").fetchone()[0])


def _pause_s(last: Path) -> float:
    """Longer for a larger database, so that copying it never takes much of `serve`'s time."""
    return (last.stat().st_size - _SMALL_BYTES) / _BYTES_A_SECOND


def _progress(db: sqlite3.Connection) -> tuple[int, int]:
    """The last revision and the last round."""
    query = "SELECT (SELECT MAX(id) FROM revisions), (SELECT MAX(round) FROM models)"
    revision, round_number = db.execute(query).fetchone()
    return revision or 0, round_number or 0

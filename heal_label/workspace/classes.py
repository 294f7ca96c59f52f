"""The names of the classes over time. No change of the settings may orphan a label."""

import shlex
import sqlite3

from heal_label.errors import HealLabelError
from heal_label.workspace.settings import FILE_NAME, Settings


def renamed(db: sqlite3.Connection) -> dict[str, str]:
    return dict(db.execute("SELECT name, renamed_to FROM classes WHERE renamed_to IS NOT NULL"))


def accepted(db: sqlite3.Connection) -> set[str]:
    """Those of the last settings that were accepted."""
    return {name for (name,) in db.execute("SELECT name FROM classes WHERE renamed_to IS NULL")}


def accept(db: sqlite3.Connection, settings: Settings) -> None:
    """Take note of the settings' classes, or refuse them."""
    before, now = accepted(db), set(settings.classes)
    for old, new in renamed(db).items():
        if old in now:
            raise HealLabelError(
                f"The class {old} has been renamed to {new}, and older tasks still use that name. "
                f"Give it another name in {FILE_NAME}, or run: {_command(old, new)}"
            )
    if before == now:
        return
    added = sorted(now - before)
    if not before:  # just upgraded: what looks like a rename is refused, and all else stands
        added = sorted(now - (used := _ever_used(db)))
        before = used if added else now
    for name in sorted(before - now - set(settings.ignored_classes)):
        # The answers to open tasks are labels too, but without a new class it is no rename.
        if box_count(db, name) or (added and _is_asked_for(db, name)):
            raise HealLabelError(
                f"{FILE_NAME} no longer lists the class {name}, which labels or open tasks use. "
                f"To rename it, run: {_command(name, added[0] if len(added) == 1 else 'NEW')}\n"
                f'To keep its boxes but stop training on them, set ignored_classes = ["{name}"] '
                "below classes."
            )
    with db:
        db.execute("DELETE FROM classes WHERE renamed_to IS NULL")
        db.executemany("INSERT OR IGNORE INTO classes VALUES (?, NULL)", zip(now))


def record_rename(db: sqlite3.Connection, old: str, new: str) -> None:
    db.execute("UPDATE classes SET renamed_to = ? WHERE renamed_to = ?", [new, old])
    db.executemany("REPLACE INTO classes VALUES (?, ?)", [(old, new), (new, None)])


def box_count(db: sqlite3.Connection, name: str) -> int:
    """In the current labels."""
    query = """SELECT COUNT(*) FROM labels JOIN revisions ON revisions.id = revision,
        json_each(boxes, '$.labels') WHERE value = ?"""
    return int(db.execute(query, [name]).fetchone()[0])


def _ever_used(db: sqlite3.Connection) -> set[str]:
    """The classes of the settings with which any model or task was made."""
    rows = db.execute(
        """SELECT value FROM models, json_each(settings, '$.classes')
        UNION SELECT value FROM tasks, json_each(classes)"""
    )
    return {name for (name,) in rows}


def _is_asked_for(db: sqlite3.Connection, name: str) -> bool:
    query = """SELECT 1 FROM tasks, json_each(classes)
        WHERE state IN ('sending', 'waiting', 'skipped') AND value = ?"""
    return bool(db.execute(query, [name]).fetchone())


def _command(old: str, new: str) -> str:
    return shlex.join(["heal-label", "rename-class", old, new])

"""`backup` and `restore`. A backup for elsewhere is a database with the workspace's files in it."""

import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats.files import replacing
from heal_label.workspace import backups, settings
from heal_label.workspace.backups import Occasion
from heal_label.workspace.store import (
    DATABASE_NAME,
    FORMAT_VERSION,
    FRAMES,
    IDENTITY,
    MODEL_YAML,
    PROJECT_LINK,
    Store,
    lock_of,
    locked,
)

_OWN_FILES = settings.FILE_NAME, MODEL_YAML, PROJECT_LINK, IDENTITY
"""They may have been changed since the backup, so they are restored only where they are lacking."""
_DATA_FILE = re.compile(rf"{FRAMES}/\w+\.npy|models/round-[\w-]+\.(safetensors|json)")


def back_up(store: Store, out: Path | None) -> Path:
    if out is None:
        return backups.make(store.db, store.root, Occasion.MANUAL)
    if (out := backups.new_path(out, Occasion.MANUAL) if out.is_dir() else out).exists():
        raise HealLabelError(f"{out} exists already. Name a new file, or a folder.")
    with backups.copy_of(store.db, out) as copy:
        backups.require_sound(copy)
        copy.execute("DROP TABLE IF EXISTS files")  # if the database itself is such a backup
        copy.execute("CREATE TABLE files (name TEXT PRIMARY KEY, content BLOB NOT NULL)")
        for path in (*store.root.glob("*"), *store.root.glob("*/*")):
            name = path.relative_to(store.root).as_posix()
            if name in _OWN_FILES or _DATA_FILE.fullmatch(name):
                copy.execute("INSERT INTO files VALUES (?, ?)", [name, path.read_bytes()])
    return out


def newest_sound_backup(root: Path) -> Path:
    for path in backups.newest_first(root):
        with suppress(HealLabelError):
            _require_restorable(path)
            return path
    raise HealLabelError(f"There is no backup in {root / backups.FOLDER}. Name a backup's file.")


def _require_restorable(path: Path) -> None:
    if not path.is_file():
        raise HealLabelError(f"There is no file {path}. Check the path.")
    try:
        with backups.reading(path) as db:
            backups.require_sound(db)
            backups.label_count(db)
            (version,) = db.execute("PRAGMA user_version").fetchone()
    except (sqlite3.DatabaseError, HealLabelError) as error:
        raise HealLabelError(
            f"{path} is damaged, or is not a backup of heal-label. Name another."
        ) from error
    if version > FORMAT_VERSION:
        raise HealLabelError(f"{path} is from a newer heal-label. Upgrade to restore it.")


def restore(root: Path, path: Path) -> Path | None:
    """Returns where the database that it replaces is kept, if there was one."""
    _require_restorable(path)
    with (
        locked(root, lock_of(root)) as scratch,
        backups.reading(path) as source,
        closing(sqlite3.connect(scratch / "staged.db")) as staged,
    ):
        source.backup(staged)
        _move_files_out(staged, root)
        if not (root / settings.FILE_NAME).exists():
            raise HealLabelError(
                f"{root} has no {settings.FILE_NAME}, and {path} holds only a database. Name its "
                "workspace with -w, or restore a file that `heal-label backup OUT` has written."
            )
        replaced = _set_aside(root)
        try:
            _write_database(staged, root)  # through SQLite, so that open connections follow
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):  # a full disk is no damage
                raise
            for suffix in ("-wal", "-shm", ""):
                (root / f"{DATABASE_NAME}{suffix}").unlink(missing_ok=True)
            _write_database(staged, root)
    return replaced


def _move_files_out(db: sqlite3.Connection, root: Path) -> None:
    if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'files'").fetchone():
        return
    for name, content in db.execute("SELECT name, content FROM files"):
        if _DATA_FILE.fullmatch(name) or (name in _OWN_FILES and not (root / name).exists()):
            with replacing(root / name) as file:
                file.write_bytes(content)
    db.executescript("DROP TABLE files; VACUUM")


def _set_aside(root: Path) -> Path | None:
    """As plain files, since SQLite may not be able to read it."""
    if not (root / DATABASE_NAME).exists():
        return None
    kept = backups.new_path(root / backups.FOLDER, Occasion.REPLACED)
    kept.parent.mkdir(exist_ok=True)
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(root / f"{DATABASE_NAME}{suffix}", f"{kept}{suffix}")
    return kept


def _write_database(source: sqlite3.Connection, root: Path) -> None:
    with closing(sqlite3.connect(root / DATABASE_NAME)) as db:
        source.backup(db)
        db.execute("PRAGMA journal_mode = WAL")

"""`backup` and `restore`. A backup for elsewhere is a database with the workspace's files in it."""

import os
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


def back_up(store: Store, place: Path | str | None) -> Path:
    if not place:
        return backups.make(store._db, store.root, Occasion.MANUAL)
    is_folder = Path(place).is_dir() or str(place).endswith(("/", os.sep))
    out = backups.new_path(Path(place), Occasion.MANUAL) if is_folder else Path(place)
    if out.exists():
        raise HealLabelError(f"{out} exists already. Name a new file, or a folder.")
    try:
        _write_with_files(store, out)
    except (OSError, sqlite3.OperationalError) as error:
        raise HealLabelError(f"Cannot write {out}: {error}. Check that disk.") from error
    return out


def _write_with_files(store: Store, out: Path) -> None:
    with backups.copy_of(store._db, out) as copy:
        backups.require_sound(copy)
        copy.execute("DROP TABLE IF EXISTS files")  # if the database itself is such a backup
        copy.execute("CREATE TABLE files (name TEXT PRIMARY KEY, content BLOB NOT NULL)")
        for path in (*store.root.glob("*"), *store.root.glob("*/*")):
            name = path.relative_to(store.root).as_posix()
            if name in _OWN_FILES or _DATA_FILE.fullmatch(name):
                copy.execute("INSERT INTO files VALUES (?, ?)", [name, path.read_bytes()])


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
            backups.label_count(path)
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
        has_files = staged.execute("SELECT 1 FROM sqlite_schema WHERE name = 'files'").fetchone()
        if not (has_files or (root / settings.FILE_NAME).exists()):
            raise HealLabelError(
                f"{root} has no {settings.FILE_NAME}, and {path} holds only a database. Name its "
                "workspace with -w, or restore a file that `heal-label backup OUT` has written."
            )
        replaced = _set_aside(root)
        if has_files:
            _move_files_out(staged, root)
        if not (replaced and _could_overwrite(root, staged)):
            for suffix in ("-wal", "-shm", ""):
                (root / f"{DATABASE_NAME}{suffix}").unlink(missing_ok=True)
            _write_database(staged, root)
    return replaced


def _could_overwrite(root: Path, source: sqlite3.Connection) -> bool:
    """Through SQLite, so that open connections follow. It refuses some kinds of damage."""
    try:
        _write_database(source, root)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_BUSY"):
            raise
        return False
    return True


def _move_files_out(db: sqlite3.Connection, root: Path) -> None:
    for name, content in db.execute("SELECT name, content FROM files"):
        if _DATA_FILE.fullmatch(name) or (name in _OWN_FILES and not (root / name).exists()):
            with replacing(root / name) as file:
                file.write_bytes(content)
    db.executescript("DROP TABLE files; VACUUM")


def _set_aside(root: Path) -> Path | None:
    """As plain files, since SQLite may not be able to read it. Its models go with it."""
    if not (root / DATABASE_NAME).exists():
        return None
    kept = backups.new_path(root / backups.FOLDER, Occasion.REPLACED)
    kept.parent.mkdir(exist_ok=True)
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(root / f"{DATABASE_NAME}{suffix}", f"{kept}{suffix}")
    with suppress(FileNotFoundError):  # the backup, or a later training, may take their names
        shutil.copytree(root / "models", kept.with_suffix(".models"))
    return kept


def _write_database(source: sqlite3.Connection, root: Path) -> None:
    with closing(sqlite3.connect(root / DATABASE_NAME)) as db:
        source.backup(db)
        db.execute("PRAGMA journal_mode = WAL")

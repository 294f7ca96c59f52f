"""A workspace with another's training frames as its pool, and none of its labels."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from heal_label.loop.detectors import REACH_FACT
from heal_label.workspace import models
from heal_label.workspace.settings import Settings
from heal_label.workspace.store import DATABASE_NAME, Store


def make(source: Store, folder: Path, settings: Settings) -> Store:
    """It gets only the first model, since later ones have seen the labels."""
    if not folder.exists():
        staging = _staged(folder)
        store = Store(staging, settings)
        with closing(store.db) as db:
            db.execute("ATTACH ? AS source", [str(source.root / DATABASE_NAME)])
            with db:
                db.execute("INSERT INTO sources SELECT * FROM source.sources")
                db.execute("INSERT INTO classes SELECT * FROM source.classes")
                db.execute("INSERT INTO models SELECT * FROM source.models WHERE round = 0")
                db.execute("UPDATE models SET is_current = TRUE, metrics = NULL")
                db.execute(
                    """INSERT INTO frames SELECT * FROM source.frames
                    WHERE split = 'train' AND id IN (SELECT frame FROM source.labels)
                    AND id NOT IN (SELECT frame FROM source.partial_labels)"""
                )
                db.execute(
                    """INSERT INTO cameras SELECT * FROM source.cameras
                    WHERE frame IN (SELECT id FROM frames)"""
                )
                store.set_fact(REACH_FACT, source.fact(REACH_FACT))
        _copy_first_model(source, staging)
        staging.rename(folder)
    return _opened(source, folder, settings)


def copy(source: Store, original: Store, folder: Path, settings: Settings) -> Store:
    """With the scores that it has so far."""
    if not folder.exists():
        staging = _staged(folder)
        with closing(sqlite3.connect(staging / DATABASE_NAME)) as db:
            original.db.backup(db)
        _copy_first_model(original, staging)
        staging.rename(folder)
    return _opened(source, folder, settings)


def _staged(folder: Path) -> Path:
    staging = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    return staging


def _copy_first_model(original: Store, folder: Path) -> None:
    if first := models.first(original):
        (folder / first.path).parent.mkdir()
        shutil.copyfile(original.root / first.path, folder / first.path)


def _opened(source: Store, folder: Path, settings: Settings) -> Store:
    store = Store(folder, settings)
    store.copies = source.copies
    return store

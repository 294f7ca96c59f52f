"""Databases for a simulation's runs, made from another workspace's."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from heal_label.workspace.store import DATABASE_NAME, Store


def fill_with_pool(store: Store, source: Store) -> None:
    """The source's wholly labelled training frames, without labels, and its first model."""
    store._db.execute("ATTACH ? AS source", [str(source.root / DATABASE_NAME)])
    with store._db as db:  # not `transaction`, which would lock the source too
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
        store.state.reach_m = source.state.reach_m


def copy_database(original: Store, folder: Path) -> None:
    with closing(sqlite3.connect(folder / DATABASE_NAME)) as db:
        original._db.backup(db)


def readings_of(store: Store, revision_ids: Sequence[int]) -> list[tuple[object, ...]]:
    """For each revision, all that decides how its frame's points are read."""
    rows = store._db.execute(
        """SELECT placement, camera_view, darkest, brightest FROM json_each(?)
        JOIN revisions ON revisions.id = value JOIN frames ON frames.id = frame
        JOIN sources ON sources.name = frames.source ORDER BY value""",
        [json.dumps(revision_ids)],
    )
    return list(map(tuple, rows))

"""Which frames are for training, for validation, and in the gaps between the two."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from heal_label.workspace.store import Store


class Member(NamedTuple):
    """A frame of a sequence."""

    id: str
    sequence: str
    path: str
    name: str
    split: str
    is_missing: bool
    is_used: bool
    """It has been labelled, sent or decided on."""


def last_row(store: Store) -> int:
    return int(store._db.execute("SELECT COALESCE(MAX(rowid), 0) FROM frames").fetchone()[0])


def added_after(store: Store, row: int) -> dict[str, bool]:
    """In the order in which they came: whether each has been labelled."""
    query = (
        "SELECT id, id IN (SELECT frame FROM revisions) FROM frames WHERE rowid > ? ORDER BY rowid"
    )
    return dict(store._db.execute(query, [row]))


def in_sequences_of(store: Store, frame_ids: Sequence[str]) -> list[Member]:
    rows = store._db.execute(
        """SELECT id, sequence, path, name, split, is_missing, id IN (
            SELECT frame FROM revisions UNION SELECT frame FROM tasks
            UNION SELECT frame FROM decisions
        ) FROM frames WHERE sequence IN (
            SELECT sequence FROM frames WHERE id IN (SELECT value FROM json_each(?))
        )""",
        [json.dumps(frame_ids)],
    )
    return [Member(*row) for row in rows]


def validation_beside_gaps(store: Store) -> list[str]:
    rows = store._db.execute(
        """SELECT id FROM frames WHERE split = 'val'
        AND sequence IN (SELECT sequence FROM frames WHERE split = 'gap')"""
    )
    return [frame for (frame,) in rows]


def save(store: Store, frame_id: str, split: str) -> None:
    store._db.execute("UPDATE frames SET split = ? WHERE id = ?", [split, frame_id])


def held_out(store: Store) -> set[str]:
    """The frames that no strategy may choose."""
    return {id_ for (id_,) in store._db.execute("SELECT id FROM frames WHERE split != 'train'")}


def labelled_in_gaps(store: Store) -> int:
    query = "SELECT COUNT(*) FROM labels JOIN frames ON id = frame WHERE split = 'gap'"
    return int(store._db.execute(query).fetchone()[0])


def sent_counts(store: Store) -> tuple[int, int]:
    """How many frames annotators have been given, and how many of those are for validation."""
    sent, of_validation = store._db.execute(
        """SELECT COUNT(*), COUNT(*) FILTER (WHERE split = 'val') FROM frames
        WHERE id IN (SELECT frame FROM tasks WHERE state != 'gone' UNION
            SELECT frame FROM revisions WHERE task IS NOT NULL)"""
    ).fetchone()
    return sent, of_validation


def left_for_training(store: Store, limit: int) -> int:
    """How many training frames the pool has, counting no further than the limit."""
    query = "SELECT 1 FROM frame_states WHERE split = 'train' AND state = 'pool' LIMIT ?"
    return len(store._db.execute(query, [limit]).fetchall())

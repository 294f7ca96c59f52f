"""Scores, and the detections behind them."""

import json
from collections.abc import Mapping

from heal_label.geometry.boxes import Boxes
from heal_label.workspace.columns import boxes_from, boxes_text
from heal_label.workspace.records.score_versions import current_scorer
from heal_label.workspace.store import Store


def unscored(store: Store, state: str) -> list[str]:
    """Frames that need a current score, those that have gone longest without one first.

    Before them come those that a reviewer wants sent.
    Content hashes break ties, which spreads any first few evenly over the recordings.
    """
    rows = store._db.execute(
        """SELECT id FROM frame_states LEFT JOIN scores ON frame = id
        WHERE state = ? AND split = 'train' AND COALESCE(scorer != ?, TRUE)
        ORDER BY id NOT IN (SELECT frame FROM decisions), scorer NULLS FIRST, id""",
        [state, current_scorer(store)],
    )
    return [row["id"] for row in rows]


def unscored_labels(store: Store) -> list[str]:
    query = "SELECT frame FROM labels LEFT JOIN scores USING (frame) WHERE COALESCE(scorer != ?, 1)"
    return [frame for (frame,) in store._db.execute(query, [current_scorer(store)])]


def current(store: Store, state: str) -> dict[str, float]:
    """The current scores by frame, highest first."""
    rows = store._db.execute(
        """SELECT id, value FROM frame_states JOIN scores ON frame = id
        WHERE state = ? AND scorer = ? ORDER BY value DESC, id""",
        [state, current_scorer(store)],
    )
    return {row["id"]: row["value"] for row in rows}


def value_of(store: Store, frame_id: str) -> float | None:
    query = "SELECT value FROM scores WHERE frame = ? AND scorer = ?"
    row = store._db.execute(query, [frame_id, current_scorer(store)]).fetchone()
    return None if row is None else float(row["value"])


def valued_otherwise(store: Store, strategy: str) -> list[str]:
    query = "SELECT frame FROM scores WHERE scorer = ? AND strategy != ?"
    return [frame for (frame,) in store._db.execute(query, [current_scorer(store), strategy])]


def set_values(store: Store, values: Mapping[str, float], strategy: str) -> None:
    with store._db:
        query = "UPDATE scores SET value = ?, strategy = ? WHERE frame = ?"
        store._db.executemany(query, ((value, strategy, x) for x, value in values.items()))


def save(
    store: Store,
    frame_id: str,
    scorer: int,
    strategy: str,
    value: float,
    cause: str | None,
    views: tuple[Boxes, Boxes],
) -> None:
    classes = json.dumps(sorted({x for view in views for x in view.labels.tolist()}))
    row = [frame_id, scorer, value, cause, strategy, classes]
    store._db.execute("REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?)", row)
    row = [frame_id, *map(boxes_text, views)]
    store._db.execute("REPLACE INTO detections VALUES (?, ?, ?)", row)


def forget(store: Store, frame_id: str) -> None:
    """For a frame that is new, or that no longer looks as it did."""
    for table in ("scores", "screenings", "signatures"):
        store._db.execute(f"DELETE FROM {table} WHERE frame = ?", [frame_id])
    mark_pool_changed(store)


def mark_pool_changed(store: Store) -> None:
    store.state.scored_by = None


def is_current(store: Store, frame_id: str) -> bool:
    return value_of(store, frame_id) is not None


def detections(store: Store, frame_id: str) -> tuple[Boxes, Boxes]:
    both = find_detections(store, frame_id)
    assert both is not None, "every score has its detections"
    return both


def find_detections(store: Store, frame_id: str) -> tuple[Boxes, Boxes] | None:
    """Those behind its score, even if that is an earlier model's."""
    query = "SELECT * FROM detections JOIN scores USING (frame) WHERE frame = ?"
    row = store._db.execute(query, [frame_id]).fetchone()
    return row and (boxes_from(row["first_view"]), boxes_from(row["second_view"]))

"""Our record of each task that was sent to the annotators."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.rendering.view import BevView
from heal_label.workspace.columns import (
    boxes_from,
    boxes_text,
    class_counts,
    region_from,
    region_text,
)
from heal_label.workspace.store import Store


class State(StrEnum):
    SENDING = "sending"  # recorded before the request, so it may or may not have arrived
    WAITING = "waiting"
    SKIPPED = "skipped"  # still open to other annotators
    GIVEN_UP = "given up"  # skipped too often; it stays at the very end of the queue
    DONE = "done"
    GONE = "gone"


@dataclass(frozen=True)
class Task:
    """What the annotator is shown. None of it changes once it is sent."""

    key: str
    frame: str
    boxes: Boxes
    view: BevView
    region: Region
    classes: tuple[str, ...]
    round: int | None = None
    based_on: int | None = None
    """The revision that it shows, if it takes a label back to the annotators."""
    is_partial: bool = False
    """It asks only for the boxes that it shows."""
    frame_split: str | None = None


@dataclass(frozen=True)
class Standing:
    """Where a task stood at our last look."""

    key: str
    frame: str
    state: State
    remote_id: int | None
    remote_stamp: str | None
    rank: float | None


def record(store: Store, task: Task) -> None:
    texts = {
        "boxes": boxes_text(task.boxes),
        "view": json.dumps(asdict(task.view)),
        "region": region_text(task.region),
        "classes": json.dumps(task.classes),
    }
    store._insert("tasks", vars(task) | texts | {"state": State.SENDING})


def get(store: Store, key: str) -> Task:
    task = find(store, key)
    assert task is not None, "keys come from the database"
    return task


def find(store: Store, key: str) -> Task | None:
    row = store._db.execute("SELECT * FROM tasks WHERE key = ?", [key]).fetchone()
    if row is None:
        return None
    return Task(
        key,
        row["frame"],
        boxes_from(row["boxes"]),
        BevView(**json.loads(row["view"])),
        region_from(row["region"]),
        tuple(json.loads(row["classes"])),
        row["round"],
        row["based_on"],
        bool(row["is_partial"]),
        row["frame_split"],
    )


def standings(store: Store) -> list[Standing]:
    """Every task, in the order of the last ranking."""
    rows = store._db.execute(
        """SELECT key, frame, state, remote_id, remote_stamp, rank FROM tasks
        ORDER BY rank NULLS LAST, rowid"""
    )
    return [Standing(key, frame, State(state), *rest) for key, frame, state, *rest in rows]


def behind_their_reviews(store: Store) -> list[tuple[str, int, str, int]]:
    """The key, remote id, stamp and label of each frame's last task that lacks a reviewer's.

    A task whose submission could not be pulled is left alone.
    """
    rows = store._db.execute(
        """SELECT key, remote_id, remote_stamp, revisions.id
        FROM revisions JOIN tasks ON tasks.rowid = (
            SELECT MAX(rowid) FROM tasks WHERE frame = revisions.frame AND state != 'gone'
        )
        WHERE is_reviewed AND remote_stamp IS NOT NULL
        AND revisions.id NOT IN (COALESCE(written, 0), COALESCE(tasks.based_on, 0))
        AND revisions.id = (SELECT revision FROM labels WHERE frame = revisions.frame)"""
    )
    return list(map(tuple, rows))


def set_written(store: Store, key: str, revision_id: int | None) -> None:
    store._db.execute("UPDATE tasks SET written = ? WHERE key = ?", [revision_id, key])


def waiting_box_counts(store: Store) -> Floats:
    """For each of the workspace's classes, the pre-annotations of the queued frames."""
    return class_counts(
        store, "tasks", "state = 'waiting' AND frame NOT IN (SELECT frame FROM labels)"
    )


def keys(store: Store) -> set[str]:
    return {row["key"] for row in store._db.execute("SELECT key FROM tasks")}


def sent_back(store: Store, frame_id: str) -> dict[str, int]:
    """For each task that took a label of this frame back to the annotators: that label's id."""
    query = "SELECT key, based_on FROM tasks WHERE frame = ? AND based_on IS NOT NULL"
    return dict(store._db.execute(query, [frame_id]))


def was_ever_sent(store: Store, frame_id: str) -> bool:
    return bool(store._db.execute("SELECT 1 FROM tasks WHERE frame = ?", [frame_id]).fetchone())


def set_state(store: Store, key: str, state: State, remote_stamp: str | None = None) -> None:
    """A stamp says that everything up to then has been pulled."""
    store._db.execute(
        "UPDATE tasks SET state = ?, remote_stamp = ? WHERE key = ?", [state, remote_stamp, key]
    )


def set_unpulled(store: Store, keys: Iterable[str]) -> None:
    store._db.executemany("UPDATE tasks SET remote_stamp = NULL WHERE key = ?", zip(keys))


def set_arrived(store: Store, key: str, remote_id: int) -> None:
    store._db.execute(
        "UPDATE tasks SET state = ?, remote_id = ? WHERE key = ?", [State.WAITING, remote_id, key]
    )


def set_ranking(store: Store, ranks: Mapping[str, float]) -> None:
    store._db.execute("UPDATE tasks SET rank = NULL WHERE rank IS NOT NULL")
    store._db.executemany(
        "UPDATE tasks SET rank = ? WHERE key = ?", zip(ranks.values(), ranks, strict=True)
    )


def forget_project(store: Store) -> None:
    """Cut every task loose from the project that it was in."""
    store._db.execute("UPDATE tasks SET state = ?, remote_id = NULL", [State.GONE])

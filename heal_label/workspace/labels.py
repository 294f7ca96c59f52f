"""Labels, as revisions that are only ever added to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from heal_label.detection.example import Example
from heal_label.formats.camera import ImageNotes
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.workspace import cameras, frames
from heal_label.workspace.columns import boxes_from, boxes_text, region_from, region_text
from heal_label.workspace.store import Store


@dataclass(frozen=True)
class Revision:
    frame: str
    boxes: Boxes
    region: Region
    """What was shown. Nothing is known about the rest."""
    classes: tuple[str, ...]
    """What was asked for."""
    source: str
    based_on: int | None = None
    task: str | None = None
    """The key of the task that it answers."""
    doubtful: Sequence[int] = ()
    """Rows of `boxes` whose height was fitted to hardly any points."""
    image_notes: ImageNotes | None = None
    is_retraction: bool = False
    """Then the frame has no label again, and `boxes` is empty."""


def append(store: Store, revision: Revision) -> None:
    frames.keep_copy(store, frames.get(store, revision.frame))
    store.db.execute(
        """INSERT INTO revisions (
            frame, based_on, task, source, boxes, doubtful, region, classes, image_notes,
            is_retraction
        ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        [
            revision.frame,
            revision.based_on,
            revision.task,
            revision.source,
            boxes_text(revision.boxes),
            json.dumps(revision.doubtful),
            region_text(revision.region),
            json.dumps(revision.classes),
            json.dumps(revision.image_notes),
            revision.is_retraction,
        ],
    )


def get(store: Store, revision_id: int) -> Revision:
    row = store.db.execute("SELECT * FROM revisions WHERE id = ?", [revision_id]).fetchone()
    return Revision(
        row["frame"],
        boxes_from(row["boxes"]),
        region_from(row["region"]),
        tuple(json.loads(row["classes"])),
        row["source"],
        row["based_on"],
        row["task"],
        tuple(json.loads(row["doubtful"])),
        json.loads(row["image_notes"]),
        bool(row["is_retraction"]),
    )


def history(store: Store, frame_id: str) -> dict[int, Revision]:
    """A frame's revisions by id, oldest first."""
    rows = store.db.execute("SELECT id FROM revisions WHERE frame = ? ORDER BY id", [frame_id])
    return {row["id"]: get(store, row["id"]) for row in rows}


def current(store: Store, frame_id: str) -> Revision | None:
    row = store.db.execute("SELECT revision FROM labels WHERE frame = ?", [frame_id]).fetchone()
    return None if row is None else get(store, row["revision"])


def current_ids(store: Store, split: str) -> list[int]:
    """The label of each labelled frame of a split, ascending."""
    rows = store.db.execute(
        "SELECT revision FROM labels JOIN frames ON id = frame WHERE split = ? ORDER BY 1", [split]
    )
    return [revision_id for (revision_id,) in rows]


def example(store: Store, revision_id: int) -> Example:
    """The revision with its frame's points, of which it keeps those that were shown."""
    revision = get(store, revision_id)
    frame, passed_over = frames.get(store, revision.frame), list[Region]()
    if revision.image_notes and (camera := cameras.find(store, frame.id)):
        # They have no depth, so each stands for all that lies in its direction.
        camera, rectangles_px = camera.moved(frame.placement), revision.image_notes["dont_care"]
        passed_over = [camera.between_columns(left, right) for left, _, right, _ in rectangles_px]
    points = frames.load_points_within(store, frame, revision.region)
    return Example(points, revision.boxes, revision.region, revision.classes, tuple(passed_over))

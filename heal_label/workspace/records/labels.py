"""Labels, as revisions that are only ever added to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from heal_label.arrays import Floats, Points
from heal_label.detection.sample import Sample
from heal_label.formats.camera import ImageNotes
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.region import Region
from heal_label.workspace.columns import (
    boxes_from,
    boxes_text,
    class_counts,
    region_from,
    region_text,
)
from heal_label.workspace.records import cameras, frames
from heal_label.workspace.store import Store

_STILL_ITS_OBJECT_IOU = 0.25


class Origin(StrEnum):
    ANNOTATOR = "annotator"
    REVIEWER = "reviewer"
    MODEL = "model"
    """A model's boxes, which a reviewer has accepted as they were."""
    IMPORT = "import"


@dataclass(frozen=True)
class Revision:
    frame: str
    boxes: Boxes
    region: Region
    """What was shown. Nothing is known about the rest."""
    classes: tuple[str, ...]
    """What was asked for."""
    origin: Origin
    source: str
    """For people: which task, file or reviewer's act it came from."""
    based_on: int | None = None
    task: str | None = None
    """The key of the task that it answers."""
    doubtful: Sequence[int] = ()
    """Rows of `boxes` whose height was fitted to hardly any points."""
    image_notes: ImageNotes | None = None
    is_retraction: bool = False
    """Then the frame has no label again, and `boxes` is empty."""
    is_overruled: bool = False
    """Never the label: it began from older boxes than a reviewer's, or would undo a whole one."""
    seconds: float | None = None
    """For which the annotator had its task open."""
    is_partial: bool = False
    rejected: Boxes = field(default_factory=Boxes)
    """See `Sample` for both."""

    @property
    def is_reviewed(self) -> bool:
        return self.origin in (Origin.REVIEWER, Origin.MODEL) and not self.is_retraction

    def notes_for(self, boxes: Boxes) -> ImageNotes | None:
        """For a revision based on this one. An object keeps its own, and its alpha turns along."""
        if not self.image_notes:
            return None
        from heal_label.geometry.overlap import iou_bev  # numba would slow down every `add`

        noted, objects = self.image_notes["objects"], []
        overlaps = iou_bev(boxes.geometry, self.boxes.geometry[: len(noted)])
        for box, row in zip(boxes.geometry, overlaps, strict=True):
            notes = [0.0] * 7
            if row.max(initial=0) > _STILL_ITS_OBJECT_IOU:
                notes = list(noted[same := int(row.argmax())])
                notes[2] = float(wrap_angle(notes[2] + self.boxes.geometry[same, 6] - box[6]))
            objects.append(notes)
        return ImageNotes(objects=objects, dont_care=self.image_notes["dont_care"])


def append(store: Store, revision: Revision) -> int:
    """Returns its id."""
    frames.keep_copy(store, frames.get(store, revision.frame))
    new_names = store.renamed_classes()  # a viewer may have been open since before a rename
    revision = replace(
        revision,
        boxes=revision.boxes.renamed(new_names),
        rejected=revision.rejected.renamed(new_names),
        classes=tuple(dict.fromkeys(new_names.get(x, x) for x in revision.classes)),
    )
    row = vars(revision) | {
        "is_reviewed": revision.is_reviewed,
        "boxes": boxes_text(revision.boxes),
        "rejected": boxes_text(revision.rejected),
        "region": region_text(revision.region),
        **{x: json.dumps(getattr(revision, x)) for x in ("doubtful", "classes", "image_notes")},
    }
    return store._insert("revisions", row)


def get(store: Store, revision_id: int) -> Revision:
    row = store._db.execute("SELECT * FROM revisions WHERE id = ?", [revision_id]).fetchone()
    return Revision(
        row["frame"],
        boxes_from(row["boxes"]),
        region_from(row["region"]),
        tuple(json.loads(row["classes"])),
        Origin(row["origin"]),
        row["source"],
        row["based_on"],
        row["task"],
        tuple(json.loads(row["doubtful"])),
        json.loads(row["image_notes"]),
        bool(row["is_retraction"]),
        bool(row["is_overruled"]),
        row["seconds"],
        bool(row["is_partial"]),
        boxes_from(row["rejected"]),
    )


def history(store: Store, frame_id: str, with_overruled: bool = False) -> dict[int, Revision]:
    """A frame's revisions by id, oldest first."""
    query = "SELECT id FROM revisions WHERE frame = ? AND is_overruled <= ? ORDER BY id"
    return {id_: get(store, id_) for (id_,) in store._db.execute(query, [frame_id, with_overruled])}


def current_id(store: Store, frame_id: str) -> int | None:
    row = store._db.execute("SELECT revision FROM labels WHERE frame = ?", [frame_id]).fetchone()
    return None if row is None else int(row["revision"])


def current(store: Store, frame_id: str) -> Revision | None:
    return None if (id_ := current_id(store, frame_id)) is None else get(store, id_)


def current_ids(store: Store, split: str, with_partial: bool | None = None) -> list[int]:
    """The labels of a split's frames, ascending. By default, none of "val" is partial."""
    rows = store._db.execute(
        """SELECT revision FROM labels JOIN frames ON id = frame WHERE split = ?
        AND (? OR revision NOT IN (SELECT revision FROM partial_labels)) ORDER BY 1""",
        [split, split != "val" if with_partial is None else with_partial],
    )
    return [revision_id for (revision_id,) in rows]


def some_current(store: Store, count: int) -> list[Revision]:
    """A fair sample of the labels, since frames are taken in the order of their hashes."""
    rows = store._db.execute("SELECT revision FROM labels ORDER BY frame LIMIT ?", [count])
    return [get(store, id_) for (id_,) in rows]


def first_answers(store: Store) -> list[Revision]:
    """Each task's last submission, by round. Tasks that took a label back are left out."""
    rows = store._db.execute(
        """SELECT MAX(id) FROM revisions JOIN tasks ON key = task
        WHERE tasks.based_on IS NULL GROUP BY task HAVING NOT is_retraction ORDER BY round"""
    )
    return [get(store, id_) for (id_,) in rows]


def partial_ids(store: Store) -> set[int]:
    """Of all revisions, current or not."""
    return {id_ for (id_,) in store._db.execute("SELECT id FROM revisions WHERE is_partial")}


def frames_after_and_up_to(store: Store, revision_id: int) -> tuple[list[str], list[str]]:
    """The training frames whose label is newer than a revision, and the rest. Oldest first."""
    rows = store._db.execute(
        """SELECT revision, frame FROM labels JOIN frames ON id = frame WHERE split = 'train'
        ORDER BY revision"""
    ).fetchall()
    return [x for id_, x in rows if id_ > revision_id], [x for id_, x in rows if id_ <= revision_id]


def box_counts(store: Store, revision_ids: Sequence[int]) -> Floats:
    """For each of the workspace's classes."""
    return class_counts(
        store,
        "revisions",
        "revisions.id IN (SELECT value FROM json_each(?))",
        json.dumps(revision_ids),
    )


def sample(store: Store, revision_id: int) -> Sample:
    """The revision with its frame's points, of which it keeps those that were shown."""
    revision = get(store, revision_id)
    points = frames.load_points_within(store, frames.get(store, revision.frame), revision.region)
    return sample_of(store, revision, points)


def sample_of(store: Store, revision: Revision, points: Points) -> Sample:
    return Sample(
        points,
        revision.boxes,
        revision.region,
        revision.classes,
        _passed_over(store, revision),
        revision.is_partial,
        revision.rejected,
        store.usual_class_names(),
    )


def _passed_over(store: Store, revision: Revision) -> tuple[Region, ...]:
    """KITTI's DontCare. They have no depth, so each stands for all that lies in its direction."""
    if not revision.image_notes:
        return ()
    if not (camera := cameras.placed(store, frames.get(store, revision.frame))):
        return ()
    rectangles_px = revision.image_notes["dont_care"]
    return tuple(camera.between_columns(left, right) for left, _, right, _ in rectangles_px)

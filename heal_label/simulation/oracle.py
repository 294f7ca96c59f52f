"""An annotator who knows every label."""

from dataclasses import replace

from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import TOUCHING_IOU, iou_bev
from heal_label.loop.scoring.frame_scoring import compare_views
from heal_label.selection.questions import boxes_for, rejected
from heal_label.workspace.records import frames, scores
from heal_label.workspace.records.labels import Revision
from heal_label.workspace.store import Store


def answer(store: Store, label: Revision, sparse: int) -> Revision:
    """To the task that the label's frame would get."""
    if not (sparse and scores.is_current(store, label.frame)):
        return label
    points = frames.load_points_within(store, frames.get(store, label.frame), label.region)
    heal = compare_views(*scores.detections(store, label.frame), points, store.settings)
    return answer_about(boxes_for(heal.conflicts[:sparse]), label) if heal.conflicts else label


def answer_about(asked: Boxes, label: Revision) -> Revision:
    """Each box becomes that of the object which it touches, or is rejected."""
    overlaps = iou_bev(asked.geometry, label.boxes.geometry)
    rows = {int(x.argmax()) for x in overlaps if x.max(initial=0) >= TOUCHING_IOU}
    boxes = label.boxes[sorted(rows)]
    return replace(
        label,
        boxes=boxes,
        doubtful=(),
        image_notes=label.notes_for(boxes),
        is_partial=True,
        rejected=rejected(asked, boxes),
    )

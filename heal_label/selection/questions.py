"""What a sparse task asks about, and what the answers say."""

from collections.abc import Sequence

from heal_label.arrays import Mask
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import TOUCHING_IOU, iou_bev
from heal_label.selection.explanation import Conflict
from heal_label.selection.pairing import merged


def boxes_for(conflicts: Sequence[Conflict]) -> Boxes:
    """One for each, however unsure the model is of it."""
    return Boxes.concatenate(merged(x.boxes, [list(range(len(x.boxes)))]) for x in conflicts)


def rejected(shown: Boxes, kept: Boxes) -> Boxes:
    """Those of which nothing is left. One that was replaced by a better box is not among them."""
    return shown[iou_bev(shown.geometry, kept.geometry).max(1, initial=0) < TOUCHING_IOU]


def untouched(boxes: Boxes, shown: Boxes) -> Mask:
    """Which of the boxes are exactly as they were shown."""
    is_same = (boxes.geometry[:, None] == shown.geometry).all(2)
    is_untouched: Mask = (is_same & (boxes.labels[:, None] == shown.labels)).any(1)
    return is_untouched

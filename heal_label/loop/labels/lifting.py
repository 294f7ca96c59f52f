"""From rectangles edited from above to 3D boxes."""

import math
from collections.abc import Sequence

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import FOOTPRINT, NO_ID, Boxes, wrap_angle
from heal_label.geometry.fitting import fit_height
from heal_label.geometry.overlap import points_in_boxes
from heal_label.geometry.sizes import known_size_of
from heal_label.loop.annotation_tool import DrawnBox

_UNTOUCHED = 1e-6  # metres and radians: far above the editor's rounding, far below a pixel
_MIN_NUDGE_M = 0.5
_ELONGATED = 1.5
_NEW_YAW_RAD = math.pi / 2
_MIN_POINTS_FOR_A_FIT = 5


def lift(drawn: Sequence[DrawnBox], frozen: Boxes, points: Points) -> tuple[Boxes, list[int]]:
    """The 3D boxes, and the rows whose height was fitted to too few points to be sure of."""
    geometry, doubtful = [], []
    for row, box in enumerate(drawn):
        source = None if box.source_row is None else frozen.geometry[box.source_row]
        x, y, length, width, yaw = footprint = _footprint(box, source)
        if source is not None and math.dist((x, y), source[:2]) <= max(source[3] / 2, _MIN_NUDGE_M):
            z, height, fitted = source[2], source[5], False
        else:
            (z, height), fitted = fit_height(points, footprint, box.label), box.z_m is None
        if box.height_m is not None:
            z += (box.height_m - height) / 2 if fitted else 0  # it stays on the ground
            height = box.height_m
        z = z if box.z_m is None else box.z_m
        geometry.append(
            [x, y, z, length, width, height, wrap_angle(yaw + math.pi) if box.flipped else yaw]
        )
        if (
            fitted
            and points_in_boxes(points, np.array(geometry[-1:])).sum() < _MIN_POINTS_FOR_A_FIT
        ):
            doubtful.append(row)
    ids = [NO_ID if box.source_row is None else frozen.ids[box.source_row] for box in drawn]
    return Boxes(geometry, [box.label for box in drawn], ids=ids), doubtful


def _footprint(box: DrawnBox, source: Floats | None) -> Sequence[float]:
    x, y, length, width, yaw = box.footprint
    if source is not None:
        change = box.footprint - source[FOOTPRINT]
        if max(*np.abs(change[:4]), abs(wrap_angle(change[4]))) < _UNTOUCHED:
            return list(source[FOOTPRINT])
    if box.is_new and _was_drawn_sideways(box):
        return x, y, width, length, wrap_angle(yaw - _NEW_YAW_RAD)
    return box.footprint


def _was_drawn_sideways(box: DrawnBox) -> bool:
    """A new rectangle points up the picture, even if it was dragged out along a car's length."""
    _, _, length, width, yaw = box.footprint
    if width <= _ELONGATED * length:
        return False
    if usual := known_size_of(box.label):
        return usual.usual_m[0] > _ELONGATED * usual.usual_m[1]
    # A barrier really is wider than long, so for other classes any turn of the handle decides.
    return math.isclose(yaw, _NEW_YAW_RAD)

"""Giving a footprint drawn from above its third dimension."""

from collections.abc import Sequence

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.overlap import points_in_boxes

_TYPICAL_HEIGHT_M = {"car": 1.53, "van": 2.2, "truck": 3.2, "pedestrian": 1.76, "cyclist": 1.74}
_OTHER_HEIGHT_M = 1.6
_SENSOR_HEIGHT_M = 1.73
_GROUND_MARGINS_M = 1, 2, 4, 8, 16
_MIN_GROUND_POINTS = 30
_ABOVE_GROUND_M = 0.3


def fit_height(points: Floats, footprint: Sequence[float], label: str) -> tuple[float, float]:
    """Centre z and height, in metres, of the object on a footprint (x, y, length, width, yaw).

    It stands on the local ground and reaches to its highest point. Where the points are too few or
    too low to show the top, it has its class's typical height.
    """
    x, y, length, width, yaw = footprint

    def heights_within(margin_m: float) -> Floats:
        column = np.array([[x, y, 0, length + 2 * margin_m, width + 2 * margin_m, np.inf, yaw]])
        return points[:, 2].compress(points_in_boxes(points, column)[0])

    ground_m = -_SENSOR_HEIGHT_M
    for margin_m in _GROUND_MARGINS_M:
        if len(around := heights_within(margin_m)):
            ground_m = float(np.percentile(around, 5))
        if np.count_nonzero(around < ground_m + _ABOVE_GROUND_M) >= _MIN_GROUND_POINTS / margin_m:
            break

    typical_m = _TYPICAL_HEIGHT_M.get(label.casefold())
    rises_m = heights_within(0) - ground_m
    ceiling_m = 1.3 * typical_m if typical_m else 4.5  # anything higher hangs over the object
    rises_m = rises_m[(rises_m > _ABOVE_GROUND_M) & (rises_m < ceiling_m)]
    height_m = float(rises_m.max()) + 0.05 if len(rises_m) else _OTHER_HEIGHT_M
    if typical_m and (len(rises_m) < 30 or height_m < 0.85 * typical_m):
        height_m = max(height_m, typical_m) if len(rises_m) else typical_m
    return ground_m + height_m / 2, height_m

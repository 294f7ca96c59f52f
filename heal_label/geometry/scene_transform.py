"""Mirroring, turning and scaling a whole scene about the sensor."""

import math
from dataclasses import dataclass

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.region import Region


@dataclass(frozen=True)
class SceneTransform:
    """Swap left and right if `mirror`, then turn about the vertical axis, then scale."""

    mirror: bool = False
    turn_rad: float = 0.0
    scale: float = 1.0

    def points(self, points: Points) -> Points:
        moved = points.copy()
        moved[:, 0], moved[:, 1] = self._xy(points)
        moved[:, 2] *= self.scale
        return moved

    def boxes(self, boxes: Boxes) -> Boxes:
        moved = boxes.geometry * self.scale
        moved[:, 0], moved[:, 1] = self._xy(boxes.geometry)
        yaw = -boxes.geometry[:, 6] if self.mirror else boxes.geometry[:, 6]
        moved[:, 6] = wrap_angle(yaw + self.turn_rad)
        return boxes.with_geometry(moved)

    def region(self, region: Region) -> Region:
        corners = np.column_stack(self._xy(region.corners))
        return Region.of(corners[::-1] if self.mirror else corners)

    def _xy(self, rows: Floats) -> tuple[Floats, Floats]:
        cos, sin = self.scale * math.cos(self.turn_rad), self.scale * math.sin(self.turn_rad)
        x, y = rows[:, 0], -rows[:, 1] if self.mirror else rows[:, 1]
        return x * cos - y * sin, x * sin + y * cos

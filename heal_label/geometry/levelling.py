"""How a sensor sits above the ground, told from its scans alone."""

import math
from dataclasses import dataclass

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.ground import GROUND_M

_NEAR_M, _CELL_M = 30, 0.5
_ON_PLANE_M, _BENEATH_M = 0.1, 0.3
_TRIES, _MAX_POINTS, _MIN_POINTS = 1000, 4000, 50
_MIN_SHARE = 0.1
_LEVEL_DEG = 1  # less may be the road's camber


@dataclass(frozen=True)
class GroundPlane:
    up: Floats
    """The ground's unit normal."""
    origin_height_m: float

    @property
    def tilt_deg(self) -> float:
        return math.degrees(math.acos(np.clip(self.up[2], -1, 1)))

    @property
    def mount(self) -> tuple[float, ...]:
        """What puts the ground where the presets expect it."""
        x, y, z = self.up
        angles_deg = np.degrees([math.atan2(y, z), -math.atan2(x, math.hypot(y, z)), 0])
        turn = angles_deg.round(1).tolist() if self.tilt_deg > _LEVEL_DEG else []
        return 0, 0, round(GROUND_M + self.origin_height_m, 2), *turn


def find_ground_plane(xyz_m: Floats) -> GroundPlane | None:
    """By the largest plane near the sensor that has next to nothing beneath it, if there is one."""
    random, near_m = np.random.default_rng(0), xyz_m[np.linalg.norm(xyz_m, axis=1) < _NEAR_M]
    # One point a cell, so that area counts, and not how near a surface is.
    cells = np.unique(near_m // _CELL_M @ [1, 1e3, 1e6], return_index=True)[1]
    points_m = near_m[random.permutation(cells)[:_MAX_POINTS]].astype(np.float64)
    if len(points_m) < _MIN_POINTS:
        return None

    first, second, third = points_m[random.integers(len(points_m), size=(3, _TRIES))]
    normals = np.cross(second - first, third - first)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    heights_m = normals @ points_m.T - (normals * first).sum(1, keepdims=True)
    below, above = (heights_m < -_BENEATH_M).sum(1), (heights_m > _BENEATH_M).sum(1)
    normals[below > above] *= -1
    support = (np.abs(heights_m) < _ON_PLANE_M).sum(1) - np.minimum(below, above) / 2
    # A wall or a ceiling can be as large, so z is taken to point up unless much speaks against it.
    support *= normals.any(1) * np.where(normals[:, 2] > 0.7, 1, 0.5)
    on_plane_m = points_m[np.abs(heights_m[best := support.argmax()]) < _ON_PLANE_M]
    if support[best] <= 0 or len(on_plane_m) < _MIN_SHARE * len(points_m):
        return None

    up = np.linalg.eigh(np.cov(on_plane_m.T))[1][:, 0]
    # On bare ground, nothing stands to show which side is up.
    side = normals[best] if max(below[best], above[best]) else np.array([0, 0, 1])
    up = up if up @ side >= 0 else -up
    return GroundPlane(up, float(-on_plane_m.mean(0) @ up))

"""The ground around one object, or under a whole scan."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from heal_label.arrays import Floats

GROUND_M = -1.73
"""Where the presets expect the ground: KITTI's sensor is that far above it."""

_CELL_M, _COARSE_CELL_M = 0.7, 1.5
_ROUGHNESS_M = 0.05
_USUAL_SLOPE = 0.05
_BEND_PER_M = 0.02  # how fast the ground may leave a plane
_ON_TOP_M = 0.1


@dataclass(frozen=True)
class Plane:
    height_m: float
    """At the origin."""
    slope: Floats
    doubt_m: float
    """The standard deviation of `height_m`."""


def lowest_points(xyz_m: Floats) -> Floats:
    """One for each occupied cell of a coarse grid."""
    cells = np.floor(xyz_m[:, :2] / _CELL_M) @ [1, 10_000]
    order = np.lexsort((xyz_m[:, 2], cells))
    lowest_m: Floats = xyz_m[order[np.diff(cells[order], prepend=np.inf) != 0]]
    return lowest_m


def fit_ground(xyz_m: Floats) -> Plane:
    """A plane under the points, truest near the origin. There must be at least one point."""
    lowest_m = lowest_points(xyz_m)
    terms, z_m = np.column_stack([np.ones(len(lowest_m)), lowest_m[:, :2]]), lowest_m[:, 2]
    trust = 1 / (_ROUGHNESS_M**2 + (_BEND_PER_M * np.hypot(*lowest_m[:, :2].T)) ** 2)
    levelling = np.diag([1e-6, *[_USUAL_SLOPE**-2] * 2])

    # From below: a cell's lowest point is often an object's, and seldom a stray reflection.
    plane = np.array([np.quantile(z_m, 0.25), 0, 0])
    for tolerance_m in _ON_TOP_M * np.array([6, 4, 3, 2, 1.5, 1, 1]):
        rises = (z_m - terms @ plane) / tolerance_m
        weights = trust / (1 + np.where(rises > 0, rises, rises / 4) ** 2) ** 2
        certainty = terms.T * weights @ terms + levelling
        plane = np.linalg.solve(certainty, terms.T @ (weights * z_m))
    return Plane(float(plane[0]), plane[1:], float(np.sqrt(np.linalg.inv(certainty)[0, 0])))


def rise_above_ground(points: Floats) -> Floats:
    """The ground is the second lowest of the 3×3 cells around, since stray returns lie below it."""
    x, y = (((v - v.min(initial=0)) / _COARSE_CELL_M).astype(int) for v in points.T[:2])
    lowest = np.full((x.max(initial=0) + 3, y.max(initial=0) + 3), np.inf, np.float32)
    np.minimum.at(lowest.reshape(-1), (x + 1) * lowest.shape[1] + y + 1, points[:, 2])
    around = sliding_window_view(lowest, (3, 3))
    ranked = np.sort(around.reshape(*around.shape[:2], 9))
    ground_m = ranked[..., 1]
    np.copyto(ground_m, ranked[..., 0], where=np.isinf(ground_m))  # a cell with no neighbours
    rise_m: Floats = points[:, 2] - ground_m[x, y]
    return rise_m

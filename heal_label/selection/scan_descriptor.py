"""How alike two scans are, with no timestamps and no model.

A scan's signature says how its structure is spread from left to right and in height, and how bright
that is. Driving on changes it slowly, since nothing in it depends on how far ahead things are.
"""

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.geometry.ground import rise_above_ground

# Distances between signatures, from 0 to 1.41. Chosen on KITTI's train frames.
SAME_MOMENT = 0.12
"""About half a second of town driving."""
SAME_PLACE = 0.35
"""About 25 m of one street. A hundredth of the pairs from different drives are as near."""

_MAX_POINTS = 30_000
_VOXEL_M = 0.5
_SIDEWAYS_M, _RISES_M = np.arange(-24, 25, 2), [-np.inf, 0.3, 1.2, 2.2, np.inf]
_BRIGHTNESS = np.linspace(0, 1, 9)


def signature(points: Points) -> Floats:
    points = points[:: len(points) // _MAX_POINTS + 1]
    # One point a voxel, or the few metres around the sensor would be all that counts.
    _, rows = np.unique((points[:, :3] // _VOXEL_M) @ [1, 1e4, 1e8], return_index=True)
    rises_m, points = rise_above_ground(points)[rows], points[rows]
    layout = np.histogram2d(points[:, 1], rises_m, [_SIDEWAYS_M, _RISES_M])[0]
    surfaces = np.histogram2d(
        np.sqrt(points[:, 3]), rises_m > _RISES_M[1], [_BRIGHTNESS, [0, 0.5, 1]]
    )[0]
    shares = np.concatenate([x.ravel() / max(2 * x.sum(), 1) for x in (layout, surfaces)])
    return np.asarray(np.sqrt(shares), np.float32)


def nearest(one: Floats, others: Floats) -> float:
    """The distance to the nearest of (N, D) signatures, which all have a length of 1."""
    return float(np.sqrt(max(2 - 2 * (others @ one).max(initial=-1), 0)))

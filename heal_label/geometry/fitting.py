"""Giving a footprint drawn from above its third dimension."""

import math
from collections.abc import Sequence

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.ground import GROUND_M, Plane, fit_ground
from heal_label.geometry.sizes import size_of

# Chosen on KITTI's train frames, as they are and with slopes and tree crowns added.
_MARGINS_M = 3, 8, 20
_SURE_GROUND_M = 0.015
_GROUND_DOUBT_M = 0.02
_ABOVE_GROUND_M = 0.25
_MISSED_PER_M = 0.003  # of an object's top, which falls between two beams
_GROUND_DOUBT_PER_M = 0.001  # and as much too high, since far off, bumpers pass as ground
_ROOF_M, _TOP_DOUBT_M = 0.01, 0.03
_GAP_M = 0.15
_NARROW_SPREAD_M = 0.14
_OVERHUNG, _TOP_HIDDEN, _ANYTHING = 0.45, 0.1, 0.01
"""How likely each is, against the top being the highest point."""


def fit_height(points: Floats, footprint: Sequence[float], label: str) -> tuple[float, float]:
    """Centre z and height, in metres, of the object on a footprint (x, y, length, width, yaw).

    It weighs three things, each by how sure it is: the ground around the object, the top of its
    points, and its class's usual height.
    """
    x, y, length, width, _ = footprint
    usual_m, spread_m = size_of(label).usual_m[2], size_of(label).spread_m[2]
    around_m, ground = ground_around(points, footprint)
    if ground is None:
        return GROUND_M + usual_m / 2, usual_m

    range_m, own_m = math.hypot(x, y), _around(around_m, 0, 0, 0, length / 2, width / 2)
    rises_m = own_m[:, 2] - own_m[:, :2] @ ground.slope - ground.height_m
    doubt_m = math.hypot(ground.doubt_m, _GROUND_DOUBT_M + _GROUND_DOUBT_PER_M * range_m)
    deviations = np.linspace(-4, 4, 33)[:, None]
    bottoms_m = ground.height_m - _GROUND_DOUBT_PER_M * range_m + doubt_m * deviations
    tops_m = ground.height_m + np.arange(0.1, usual_m + 6 * spread_m, 0.02)
    heights_m = tops_m - bottoms_m
    # The less a class's height is known, the less it can overrule the points.
    scepticism = min(_NARROW_SPREAD_M / spread_m, 1) ** 2
    own_z_m, missed_m = own_m[rises_m > _ABOVE_GROUND_M, 2], _MISSED_PER_M * range_m
    chances = _bell(deviations) * _bell((heights_m - usual_m) / spread_m) * (heights_m > 0)
    chances *= _chances_of(tops_m, own_z_m, missed_m, scepticism)
    height_m = float(np.average(heights_m, weights=chances))
    return float(np.average(bottoms_m + heights_m / 2, weights=chances)), height_m


def ground_around(points: Floats, footprint: Sequence[float]) -> tuple[Floats, Plane | None]:
    """As many points as it takes to be sure of the ground, and that, in the footprint's frame."""
    x, y, length, width, yaw = footprint
    ground = None
    for margin_m in _MARGINS_M:
        around_m = _around(points, x, y, yaw, length / 2 + margin_m, width / 2 + margin_m)
        if len(around_m) and (ground := fit_ground(around_m)).doubt_m < _SURE_GROUND_M:
            break
    return around_m, ground


def _chances_of(tops_m: Floats, z_m: Floats, missed_m: float, scepticism: float) -> Floats:
    """Any gap in the points may be the one between the object and what hangs over it."""
    z_m = np.sort(z_m)
    ends_m = z_m[np.diff(z_m, append=np.inf) > _GAP_M + missed_m]
    overshoots = (tops_m[:, None] - (ends_m + _ROOF_M + missed_m)) / (_TOP_DOUBT_M + missed_m / 2)
    fits = np.maximum(_bell(overshoots), scepticism * _TOP_HIDDEN * (overshoots > 0))
    fits[:, :-1] = _OVERHUNG * _bell(overshoots[:, :-1])
    chances: Floats = scepticism * _ANYTHING + fits.max(1, initial=0)
    return chances


def _around(
    points: Floats, x: float, y: float, yaw: float, ahead_m: float, aside_m: float
) -> Floats:
    """(N, 3): those within a rectangle, in its own frame."""
    near = points[np.abs(points[:, 0] - x) < math.hypot(ahead_m, aside_m), :3] - np.array([x, y, 0])
    cos, sin = math.cos(yaw), math.sin(yaw)
    local: Floats = near @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
    return local[(np.abs(local[:, 0]) < ahead_m) & (np.abs(local[:, 1]) < aside_m)]


def _bell(deviations: Floats) -> Floats:
    """Like a Gaussian's, with room for the odd case."""
    return (1 + deviations**2 / 4) ** -2.5

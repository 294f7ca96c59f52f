"""Fitting a footprint to the outline of an object's points."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.ground import fit_ground
from heal_label.geometry.overlap import points_in_boxes
from heal_label.geometry.sizes import size_of

# Chosen on KITTI's train frames.
_BODY_M = 0.3, 2.2  # above the ground; what is higher may be a tree
_CELL_M, _CELL_M_PER_M = 0.15, 0.004
_SNAP_M = 1.5
_EDGE_M = 0.08
_YAWS_RAD = np.radians(np.arange(90))
_MIN_POINTS, _MAX_POINTS = 5, 1000
_STICKING_OUT_M, _CLEARANCE_M = 0.2, 0.05


def fit_outline(points: Floats, xy_m: Floats, classes: Sequence[str]) -> Boxes:
    """The box of what stands at a spot, if anything does, with the class that suits its size.

    The points are those within a few metres. The box's z and its confidence are left at 0.
    """
    if not len(points) or not len(body := _body_at(points, xy_m)):
        return Boxes()
    top_m, body = body[:, 2].max(), body[:: len(body) // _MAX_POINTS + 1, :2]
    edge_rad = _direction_of_edges(body)

    def fitted(label: str, yaw: float) -> tuple[float, list[float], str]:
        size, (axes, low_m, high_m) = size_of(label), _extent(body, yaw)
        seen_m = np.append(high_m - low_m, top_m)
        excess = (seen_m - size.usual_m) / size.spread_m
        # None of an object sticks out. But some may be hidden, most of all along the line of sight.
        across = np.sin(math.atan2(xy_m[1], xy_m[0]) - yaw + np.array([0, np.pi / 2]))
        shortfall = (0.5 + 1.5 * np.append(across**2, 1)) * np.log1p(excess**2 / 2)
        misfit = np.where(excess > 0, excess**2 / 2, shortfall)
        sides_m = np.maximum(seen_m, size.usual_m)
        # What is hidden lies on the side away from the sensor.
        nearest_m = np.clip(0, high_m - sides_m[:2] / 2, low_m + sides_m[:2] / 2)
        x, y = (low_m + high_m - nearest_m) @ axes
        return misfit.sum() + np.log(size.spread_m).sum(), [x, y, 0, *sides_m, yaw], label

    _, box, label = min(fitted(x, y) for x in classes for y in (edge_rad, edge_rad - math.pi / 2))
    return Boxes([box], [label], [0])


def made_to_cover(box: Floats, points: Floats) -> Floats:
    """Shifted, and if need be grown, by the least that takes in the points that just stick out."""
    off_the_ground = box + np.array([0, 0, _BODY_M[0], *[2 * _STICKING_OUT_M] * 2, 0, 0])
    body = points[points_in_boxes(points, off_the_ground[None])[0], :2]
    if len(body) < _MIN_POINTS:
        return box
    axes, low_m, high_m = _extent(body, box[6])
    low_m, high_m = low_m - _CLEARANCE_M, high_m + _CLEARANCE_M
    sides_m = np.maximum(box[3:5], high_m - low_m)
    centre_m = np.clip(box[:2] @ axes.T, high_m - sides_m / 2, low_m + sides_m / 2) @ axes
    return np.array([*centre_m, box[2], *sides_m, *box[5:]])


def _extent(xy_m: Floats, yaw: float) -> tuple[Floats, Floats, Floats]:
    """The axes along and across a heading, and where on each the points begin and end."""
    axes = np.array([[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]])
    low_m, high_m = np.quantile(xy_m @ axes.T, [0.01, 0.99], axis=0)
    return axes, low_m, high_m


def _body_at(points: Floats, xy_m: Floats) -> Floats:
    """x, y and the height above the ground of the connected points nearest to the spot."""
    around_m = points[:, :3] - np.append(xy_m, 0)
    ground = fit_ground(around_m)
    around_m[:, 2] -= around_m[:, :2] @ ground.slope + ground.height_m
    around_m = around_m[(around_m[:, 2] > _BODY_M[0]) & (around_m[:, 2] < _BODY_M[1])]
    distances_m = np.hypot(*around_m[:, :2].T)
    if distances_m.min(initial=np.inf) > _SNAP_M:
        return np.empty((0, 3))
    cells = (around_m[:, :2] // (_CELL_M + _CELL_M_PER_M * math.hypot(*xy_m))).astype(int)
    cells -= cells.min(0)
    occupied = np.zeros(cells.max(0) + 1, bool)
    occupied[*cells.T] = True
    groups = ndimage.label(ndimage.binary_dilation(occupied, np.ones((2, 2))), np.ones((3, 3)))[0]
    of_points = groups[*cells.T]
    body: Floats = around_m[of_points == of_points[distances_m.argmin()]] + np.append(xy_m, 0)
    return body


def _direction_of_edges(xy_m: Floats) -> float:
    """That of the enclosing rectangle whose edges most points lie on."""
    turned = (xy_m @ [1, 1j])[:, None] * np.exp(-1j * _YAWS_RAD)
    along_m = np.stack([turned.real, turned.imag])
    low_m, high_m = along_m.min(1, keepdims=True), along_m.max(1, keepdims=True)
    to_edge_m = np.minimum(along_m - low_m, high_m - along_m).min(0)
    return float(_YAWS_RAD[(1 / (to_edge_m + _EDGE_M)).sum(0).argmax()])

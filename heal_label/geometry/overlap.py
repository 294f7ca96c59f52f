"""What rotated boxes share with each other and with points."""

import math

import numpy as np

from heal_label.arrays import Floats, Ints, Mask
from heal_label.jit import kernel

SAME_OBJECT_IOU, TOUCHING_IOU = 0.5, 0.1


def iou_bev(first: Floats, second: Floats) -> Floats:
    """(K, M) intersection over union of the footprints of (K, 7) and (M, 7) boxes."""
    shared = _shared_areas(_dense(first), _dense(second))
    return _over_union(shared, first[:, 3:5].prod(1), second[:, 3:5].prod(1))


def iou_3d(first: Floats, second: Floats) -> Floats:
    """(K, M) intersection over union of the volumes."""
    a, b = first[:, None], second[None]
    top = np.minimum(a[..., 2] + a[..., 5] / 2, b[..., 2] + b[..., 5] / 2)
    bottom = np.maximum(a[..., 2] - a[..., 5] / 2, b[..., 2] - b[..., 5] / 2)
    shared = _shared_areas(_dense(first), _dense(second)) * np.maximum(top - bottom, 0)
    return _over_union(shared, first[:, 3:6].prod(1), second[:, 3:6].prod(1))


def suppress(geometry: Floats, scores: Floats, max_iou: float, limit: int) -> Ints:
    """Greedy non-maximum suppression by BEV IoU: the rows kept, best first."""
    order = np.argsort(-scores, kind="stable")
    return order[_suppress_sorted(_dense(geometry[order]), max_iou, limit)]


def points_in_boxes(points: Floats, geometry: Floats) -> Mask:
    """(K, N): whether each box holds each point."""
    return _points_in_boxes(np.ascontiguousarray(points[:, :3], np.float32), _dense(geometry))


def _dense(geometry: Floats) -> Floats:
    # One array type, so that each kernel is compiled once.
    return np.array(geometry, np.float64, order="C")


def _over_union(shared: Floats, first_size: Floats, second_size: Floats) -> Floats:
    iou: Floats = shared / np.maximum(first_size[:, None] + second_size - shared, 1e-12)
    return iou


@kernel
def _shared_area(a: Floats, b: Floats, scratch: Floats) -> float:
    """Clip b's footprint against each side of a's, in a's own frame."""
    dx, dy = b[0] - a[0], b[1] - a[1]
    if (
        4 * (dx * dx + dy * dy)
        >= (math.sqrt(a[3] ** 2 + a[4] ** 2) + math.sqrt(b[3] ** 2 + b[4] ** 2)) ** 2
    ):
        return 0.0
    cos, sin = math.cos(a[6]), math.sin(a[6])
    x, y = dx * cos + dy * sin, dy * cos - dx * sin
    cos, sin = math.cos(b[6] - a[6]), math.sin(b[6] - a[6])
    polygon, clipped = scratch[0], scratch[1]
    for corner, (ahead, left) in enumerate(((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))):
        polygon[corner, 0] = x + ahead * b[3] * cos - left * b[4] * sin
        polygon[corner, 1] = y + ahead * b[3] * sin + left * b[4] * cos

    count = 4
    for axis, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
        kept = 0
        for i in range(count):
            j = i + 1 if i + 1 < count else 0
            depth_i = a[3 + axis] / 2 - sign * polygon[i, axis]
            depth_j = a[3 + axis] / 2 - sign * polygon[j, axis]
            if depth_i >= 0:
                clipped[kept, 0], clipped[kept, 1] = polygon[i, 0], polygon[i, 1]
                kept += 1
            if depth_i * depth_j < 0:
                share = depth_i / (depth_i - depth_j)
                for k in range(2):
                    clipped[kept, k] = polygon[i, k] + share * (polygon[j, k] - polygon[i, k])
                kept += 1
        polygon, clipped, count = clipped, polygon, kept

    twice_area = 0.0
    for i in range(count):
        j = i + 1 if i + 1 < count else 0
        twice_area += polygon[i, 0] * polygon[j, 1] - polygon[j, 0] * polygon[i, 1]
    return abs(twice_area) / 2


@kernel
def _shared_areas(first: Floats, second: Floats) -> Floats:
    areas, scratch = np.empty((len(first), len(second))), np.empty((2, 24, 2))
    for i in range(len(first)):
        for j in range(len(second)):
            areas[i, j] = _shared_area(first[i], second[j], scratch)
    return areas


@kernel
def _suppress_sorted(boxes: Floats, max_iou: float, limit: int) -> Ints:
    kept, count, scratch = np.empty(limit, np.int64), 0, np.empty((2, 24, 2))
    for i in range(len(boxes)):
        if count == limit:
            break
        for j in kept[:count]:
            shared = _shared_area(boxes[i], boxes[j], scratch)
            if shared > max_iou * (boxes[i, 3] * boxes[i, 4] + boxes[j, 3] * boxes[j, 4] - shared):
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]


@kernel
def _points_in_boxes(xyz: Floats, boxes: Floats) -> Mask:
    inside = np.empty((len(boxes), len(xyz)), np.bool_)
    for k in range(len(boxes)):
        x, y, z, length, width, height, yaw = boxes[k]
        cos, sin = math.cos(yaw), math.sin(yaw)
        for i in range(len(xyz)):
            dx, dy = xyz[i, 0] - x, xyz[i, 1] - y
            inside[k, i] = (
                (abs(dx * cos + dy * sin) <= length / 2)
                & (abs(dy * cos - dx * sin) <= width / 2)
                & (abs(xyz[i, 2] - z) <= height / 2)
            )
    return inside

"""Which box of one view is the same object as which of the other, and the two made one."""

import numpy as np

from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.overlap import TOUCHING_IOU, iou_bev

_NEAR_M = 0.5  # small boxes this close are one object even if they do not touch


def pair_up(first: Boxes, second: Boxes) -> list[list[int]]:
    """Each object's one or two rows, counting through the first view and on into the second."""
    distances_m = np.linalg.norm(first.geometry[:, None, :2] - second.geometry[:, :2], axis=2)
    possible = (iou_bev(first.geometry, second.geometry) > TOUCHING_IOU) | (distances_m < _NEAR_M)
    costs = distances_m + _NEAR_M * (first.labels[:, None] != second.labels)
    candidates = np.argwhere(possible)[np.argsort(costs[possible], kind="stable")]

    single, pairs = set(range(len(first) + len(second))), []
    for pair in (candidates + np.array([0, len(first)])).tolist():
        if single.issuperset(pair):
            single.difference_update(pair)
            pairs.append(pair)
    return pairs + [[row] for row in sorted(single)]


def fuse(first: Boxes, second: Boxes) -> Boxes:
    """One box for each object, surest first."""
    boxes = merged(Boxes.concatenate([first, second]), pair_up(first, second))
    return boxes[np.argsort(-boxes.scores, kind="stable")]


def merged(both: Boxes, objects: list[list[int]]) -> Boxes:
    """One box for each list of rows. Its score is the mean, with 0 for a view's miss."""
    surest_rows, geometry, scores = [], [], []
    for rows in objects:
        surest = max(rows, key=lambda row: both.scores[row])
        offsets = both.geometry[rows] - both.geometry[surest]
        offsets[:, 6] = wrap_angle(offsets[:, 6], np.pi)
        # Views that differ in class or in axis have no meaningful mean.
        alike = (both.labels[rows] == both.labels[surest]) & (np.abs(offsets[:, 6]) < np.pi / 6)
        box = both.geometry[surest] + np.average(offsets, 0, (both.scores[rows] + 1e-9) * alike)
        geometry.append([*box[:6], wrap_angle(box[6])])
        surest_rows.append(surest)
        scores.append(both.scores[rows].sum() / 2)
    return both[surest_rows].with_geometry(np.array(geometry)).with_scores(scores)

"""Each object's share of the conflict between two views, and its cause.

The score's own terms would blame boxes that agree, since one extra box lowers every weight. So
the conflict is (f - g) ln(f / g) with weights of 1: never negative, and zero where views agree.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import SAME_OBJECT_IOU, iou_bev
from heal_label.selection.mixtures import NODE_WEIGHTS, Mixtures, log_ratio
from heal_label.selection.pairing import pair_up

_NEGLIGIBLE = 1e-9


class Cause(StrEnum):
    ONE_VIEW = "seen in one view only"
    CLASS = "class disagreement"
    SHIFTED = "shifted"
    RESIZED = "resized"


@dataclass(frozen=True)
class Conflict:
    boxes: Boxes
    """The object as each view that saw it has it."""
    views: list[int]
    """For each of those, 0 or 1."""
    share: float
    """Of the whole frame's conflict, from 0 to 1."""
    cause: Cause
    description: str

    def row_among(self, boxes: Boxes) -> int | None:
        """That of its object, if they have it."""
        overlaps = iou_bev(self.boxes.geometry, boxes.geometry).max(0)
        return int(np.argmax(overlaps)) if overlaps.max(initial=0) > SAME_OBJECT_IOU else None


def conflict_density(first: Floats, second: Floats) -> Floats:
    return (first - second) * log_ratio(first, second)


def conflict_at(mixtures: Mixtures, points: Floats) -> Floats:
    """At each point, summed over the classes."""
    conflict = np.zeros(len(points))
    for group in np.unique(mixtures.groups).tolist():
        conflict += conflict_density(*mixtures.at_points(group, points))
    return conflict


def explain(mixtures: Mixtures) -> list[Conflict]:
    both = Boxes.concatenate([mixtures.first, mixtures.second])
    first, second = mixtures.at_nodes(len(both), np.ones(len(both)))
    # Each point's conflict is split between the Gaussians in proportion to their density there.
    blame = conflict_density(first, second) / (first + second) @ NODE_WEIGHTS
    conflicts = [
        Conflict(
            both[rows],
            mixtures.views[rows].tolist(),
            float(blame[rows].sum() / blame.sum()),
            *_cause(both[rows], mixtures, rows),
        )
        for rows in pair_up(mixtures.first, mixtures.second)
        if blame[rows].sum() > _NEGLIGIBLE * max(blame.sum(), 1)
    ]
    return sorted(conflicts, key=lambda conflict: -conflict.share)


def _cause(boxes: Boxes, mixtures: Mixtures, rows: list[int]) -> tuple[Cause, str]:
    if len(rows) == 1:
        return (
            Cause.ONE_VIEW,
            f"seen only in the {('first', 'second')[mixtures.views[rows[0]]]} view",
        )
    if mixtures.groups[rows[0]] != mixtures.groups[rows[1]]:
        return Cause.CLASS, " or ".join(boxes.labels)
    # The two terms of the symmetric divergence between one Gaussian and another.
    change, variances = boxes.geometry[1] - boxes.geometry[0], mixtures.variances_m2[rows]
    of_centre = (change[:3] ** 2 / variances).sum()
    of_size = (change[3:6] ** 2 / boxes.geometry[:, 3:6].prod(0)).sum()
    if of_centre >= of_size:
        return Cause.SHIFTED, f"shifted by {np.linalg.norm(change[:3]):.2f} m"
    return Cause.RESIZED, f"resized by {np.abs(change[3:6]).max():.2f} m"

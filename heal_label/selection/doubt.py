"""How much each object has to teach, as `heal+` measures it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import iou_3d
from heal_label.selection.pairing import merged, pair_up


@dataclass(frozen=True)
class MatchedDetections:
    """What the two views make of each object."""

    boxes: Boxes
    """The two as one."""
    overlaps: Floats
    """In 3D. 0 unless both views have it, and as one class."""
    facings: Floats
    """The cosine between the headings."""

    @staticmethod
    def of(first: Boxes, second: Boxes) -> MatchedDetections:
        both, objects = Boxes.concatenate([first, second]), pair_up(first, second)
        one, other = (np.array([rows[end] for rows in objects], int) for end in (0, -1))
        is_agreed = (one != other) & (both.labels[one] == both.labels[other])
        return MatchedDetections(
            merged(both, objects),
            overlaps=iou_3d(both.geometry[one], both.geometry[other]).diagonal() * is_agreed,
            facings=np.cos(both.geometry[one, 6] - both.geometry[other, 6]),
        )

    @property
    def doubts(self) -> Floats:
        """High for what is surely there, and yet not agreed on. A half turn halves the overlap."""
        return self.boxes.scores**2 * (1 - self.overlaps * (3 + self.facings) / 4)

    def doubts_by_class(self, classes: Sequence[str]) -> Floats:
        sums: Floats = self.doubts @ (self.boxes.labels[:, None] == np.array(classes))
        return sums

"""A frame as training and evaluation see it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from heal_label.arrays import Points
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.motion import Motion
from heal_label.geometry.overlap import points_in_boxes
from heal_label.geometry.region import Region

MIN_POINTS = 5
"""A box with fewer is not pasted, and counts neither when it is found nor when it is missed."""

LOOKALIKES = {"Car": "Van", "Pedestrian": "Person_sitting"}
"""KITTI's classes that are neither a right nor a wrong answer for the class they resemble."""


@dataclass(frozen=True)
class Example:
    """A labelled cloud. Absence of a box means background only in `region`, for `classes`."""

    points: Points
    boxes: Boxes
    region: Region
    classes: tuple[str, ...]
    passed_over: tuple[Region, ...] = ()
    """Parts of the region in which some objects were left without a box: KITTI's DontCare."""

    def moved(self, motion: Motion) -> Example:
        return Example(
            motion.points(self.points),
            motion.boxes(self.boxes),
            motion.region(self.region),
            self.classes,
            tuple(map(motion.region, self.passed_over)),
        )

    def lookalikes(self, classes: Sequence[str]) -> Boxes:
        return self.boxes.of_classes({LOOKALIKES.get(x, x) for x in classes} - set(classes))

    def erased(self, classes: Sequence[str]) -> Example:
        """Without the points that may be of an unlabelled object: for a loss that ignores none."""
        is_doubtful = points_in_boxes(self.points, self.lookalikes(classes).geometry).any(0)
        for region in self.passed_over:
            is_doubtful |= region.contains(self.points)
        is_labelled = points_in_boxes(self.points, self.boxes.of_classes(classes).geometry)
        return replace(self, points=self.points[~is_doubtful | is_labelled.any(0)])

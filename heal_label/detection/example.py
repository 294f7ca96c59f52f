"""A frame as training and evaluation see it."""

from __future__ import annotations

from dataclasses import dataclass

from heal_label.arrays import Points
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.motion import Motion
from heal_label.geometry.region import Region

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

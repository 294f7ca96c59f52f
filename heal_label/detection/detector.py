"""What the loop needs from a detector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from heal_label.arrays import Points
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.motion import Motion
from heal_label.geometry.region import Region
from heal_label.progress import Progress

TRAINING = "Training"
"""What a detector calls its progress while it learns."""

LOOKALIKES = {"Car": "Van", "Pedestrian": "Person_sitting"}
"""KITTI's classes that are neither a right nor a wrong answer for the class they resemble."""


class SecondView(StrEnum):
    """How a cloud is changed for HeAL's second look at it."""

    HALF_TURN = "half turn"
    MIRROR = "mirror"  # for a model that sees only ahead, where a half turn would leave no points

    @property
    def motion(self) -> Motion:
        """Each of these is its own inverse."""
        return Motion(mirror=True) if self is SecondView.MIRROR else Motion(turn_rad=math.pi)


@dataclass(frozen=True)
class Example:
    """A labelled cloud. Absence of a box means background only in `region`, for `classes`."""

    points: Points
    boxes: Boxes
    region: Region
    classes: tuple[str, ...]

    def moved(self, motion: Motion) -> Example:
        return Example(
            motion.points(self.points),
            motion.boxes(self.boxes),
            motion.region(self.region),
            self.classes,
        )


@dataclass(frozen=True)
class Recipe:
    """How to train: Adam on a one-cycle schedule that peaks at `learning_rate`."""

    epochs: int
    learning_rate: float
    batch_size: int = 2
    seed: int = 0


class Detector(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def region(self) -> Region:
        """Where it can find objects."""

    @property
    def second_view(self) -> SecondView: ...

    def detect(self, points: Points) -> Boxes:
        """The objects in a cloud, most confident first. The same cloud gives the same boxes."""

    def trained(self, examples: Sequence[Example], recipe: Recipe, progress: Progress) -> Detector:
        """A copy that has learnt from the examples. This detector is left as it is."""

    def save(self, path: Path) -> None: ...


def detect_both_views(detector: Detector, points: Points) -> tuple[Boxes, Boxes]:
    """The boxes of the cloud and of its second view, both in the cloud's own frame."""
    motion = detector.second_view.motion
    return detector.detect(points), motion.boxes(detector.detect(motion.points(points)))

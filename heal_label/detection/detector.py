"""What the loop needs from a detector."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.geometry.scene_transform import SceneTransform

if TYPE_CHECKING:
    from torch import Tensor


class SecondView(StrEnum):
    """How a cloud is changed for HeAL's second look at it."""

    HALF_TURN = "half turn"
    MIRROR = "mirror"  # for a model that sees only ahead, where a half turn would leave no points

    @property
    def motion(self) -> SceneTransform:
        """Each of these is its own inverse."""
        return (
            SceneTransform(mirror=True)
            if self is SecondView.MIRROR
            else SceneTransform(turn_rad=math.pi)
        )


@dataclass(frozen=True)
class ModelFeatures:
    """What a detector shows of a frame besides its boxes."""

    entropy: float
    """Of the first stage's classes, as the mean over the boxes."""
    variance: float
    """Of the second stage's confidences and boxes, under dropout."""
    embedding: Floats
    gradient: Floats
    """A random projection of the second stage's, with its own mean answers as the labels."""


type Views = tuple[Boxes, Boxes]
"""The boxes of a cloud and of its second view, both in the cloud's own frame."""

type Inspection = tuple[Views, ModelFeatures | None]


class Detector(Protocol):
    """A model that finds boxes in a cloud. `load_detector` returns one."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def region(self) -> Region:
        """Where it can find objects."""

    @property
    def second_view(self) -> SecondView: ...

    def detect(self, points: Points) -> Boxes:
        """The objects in a cloud, most confident first. The same cloud gives the same boxes."""

    def with_classes(self, classes: Sequence[str]) -> Detector:
        """One for these classes, which keeps what it has learnt about those that it knows."""

    def with_weights(self, weights: Mapping[str, Tensor]) -> Detector:
        """A copy with another state of the same network."""

    def save(self, path: Path) -> None: ...


@runtime_checkable
class Inspectable(Protocol):
    """What our own detector offers beyond that."""

    def inspect(self, clouds: Sequence[Points]) -> list[Inspection]:
        """For ranking them. A GPU does much of it in half precision."""

    def glance(self, clouds: Sequence[Points]) -> list[Boxes]:
        """Rough boxes, for a fifth of the work: by the first stage, of one view without ground."""

    def maker(self) -> Callable[[str], Detector]:
        """It can be pickled, and makes a copy on the device that it is given."""


def detect_both_views(detector: Detector, points: Points) -> Views:
    motion = detector.second_view.motion
    return detector.detect(points), motion.boxes(detector.detect(motion.points(points)))

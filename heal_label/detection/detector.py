"""What the loop needs from a detector."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.motion import Motion
from heal_label.geometry.region import Region
from heal_label.progress import Progress

if TYPE_CHECKING:
    from torch import Tensor

    from heal_label.detection.lessons import Lessons

TRAINING = "Training"
"""What a detector calls its progress while it learns."""


class SecondView(StrEnum):
    """How a cloud is changed for HeAL's second look at it."""

    HALF_TURN = "half turn"
    MIRROR = "mirror"  # for a model that sees only ahead, where a half turn would leave no points

    @property
    def motion(self) -> Motion:
        """Each of these is its own inverse."""
        return Motion(mirror=True) if self is SecondView.MIRROR else Motion(turn_rad=math.pi)


@dataclass(frozen=True)
class Recipe:
    """How to train: Adam on a one-cycle schedule that peaks at `learning_rate`."""

    epochs: int
    learning_rate: float
    batch_size: int = 2
    seed: int = 0
    minutes: float = 0
    """Unless it is 0, this takes the place of `epochs`."""
    steps: int = 0
    """And so does this, which costs the same however many frames there are."""
    student: bool = False
    """Learn each frame a second time, with its near points thinned."""
    fusion: bool = False
    """And a third time, from a mixture of the two's features."""
    processes: int = 1
    """Each has a GPU of its own or a share of the cores, and takes `batch_size` frames a step."""


@dataclass(frozen=True)
class Insight:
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

type Inspection = tuple[Views, Insight | None]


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

    def trained(
        self, lessons: Lessons, recipe: Recipe, progress: Progress, snapshot: Path | None = None
    ) -> Detector:
        """A copy that has learnt the lessons. This detector is left as it is.

        `snapshot` is a file for its progress, from which the same call goes on after a kill.
        """

    def with_classes(self, classes: Sequence[str]) -> Detector:
        """One for these classes, which keeps what it has learnt about those that it knows."""

    def with_anchors_for(self, boxes: Boxes) -> Detector:
        """One that is ready to learn objects of these sizes."""

    def with_weights(self, weights: Mapping[str, Tensor]) -> Detector:
        """Those of the network that `trained` shows to its lessons."""

    def save(self, path: Path) -> None: ...

    def openpcdet_state(self) -> dict[str, Tensor]:
        """Its weights by OpenPCDet's names, and in its shapes."""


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

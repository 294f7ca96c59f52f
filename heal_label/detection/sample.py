"""A frame as training and evaluation see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from heal_label.arrays import Floats, Mask, Points
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.ground import rise_above_ground
from heal_label.geometry.overlap import points_in_boxes
from heal_label.geometry.region import Region
from heal_label.geometry.scene_transform import SceneTransform

MIN_POINTS = 5
"""A box with fewer is not pasted, and counts neither when it is found nor when it is missed."""

LOOKALIKES = {"Car": "Van", "Pedestrian": "Person_sitting"}
"""KITTI's classes that are neither a right nor a wrong answer for the class they resemble."""

_BARE_GROUND_M = 0.2


@dataclass(frozen=True)
class Sample:
    """A labelled cloud. Absence of a box means background only in `region`, for `classes`."""

    points: Points
    boxes: Boxes
    region: Region
    classes: tuple[str, ...]
    passed_over: tuple[Region, ...] = ()
    """Parts of the region in which some objects were left without a box: KITTI's DontCare."""
    is_partial: bool = False
    """Then any number of objects may lack a box."""
    rejected: Boxes = field(default_factory=Boxes)
    """Of a partial label: places where a person has looked, and found no object."""
    usual_names: Mapping[str, str] = field(default_factory=dict)
    """For a class that was renamed: the name by which its size and its lookalike are known."""

    @property
    def answered(self) -> Boxes:
        return Boxes.concatenate([self.boxes, self.rejected])

    def knows(self, rows: Floats) -> Mask:
        """Where a partial label leaves no room for an unlabelled object."""
        return over(rows, self.answered) if self.is_partial else np.ones(len(rows), bool)

    def moved(self, motion: SceneTransform) -> Sample:
        return replace(
            self,
            points=motion.points(self.points),
            boxes=motion.boxes(self.boxes),
            region=motion.region(self.region),
            passed_over=tuple(map(motion.region, self.passed_over)),
            rejected=motion.boxes(self.rejected),
        )

    def usual_name(self, label: str) -> str:
        return self.usual_names.get(label, label)

    def lookalike_of(self, label: str) -> str:
        return LOOKALIKES.get(self.usual_name(label), label)

    def lookalikes(self, classes: Sequence[str]) -> Boxes:
        return self.boxes.of_classes(set(map(self.lookalike_of, classes)) - set(classes))

    def erased(self, classes: Sequence[str]) -> Sample:
        """Without the points that may be of an unlabelled object: for a loss that ignores none."""
        is_doubtful = points_in_boxes(self.points, self.lookalikes(classes).geometry).any(0)
        for region in self.passed_over:
            is_doubtful |= region.contains(self.points)
        if self.is_partial:
            is_standing = rise_above_ground(self.points) > _BARE_GROUND_M
            is_doubtful |= is_standing & ~self.knows(self.points)
        is_labelled = points_in_boxes(self.points, self.boxes.of_classes(classes).geometry)
        return replace(self, points=self.points[~is_doubtful | is_labelled.any(0)])


def over(rows: Floats, boxes: Boxes) -> Mask:
    """Which rows lie within a box's footprint, at any height."""
    columns = boxes.geometry.copy()
    columns[:, 5] = np.inf
    return np.asarray(points_in_boxes(rows, columns).any(0))

"""Labelled objects set down in other scenes, so that each step of training meets many."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.detection.sample import MIN_POINTS, Sample
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.ground import fit_ground, lowest_points
from heal_label.geometry.overlap import iou_bev, points_in_boxes
from heal_label.geometry.scene_transform import SceneTransform

_PER_CLASS = 8
_TRIES = 3
_USUAL_TURN_RAD = 0.3
_GROUND_REACH_M, _SURE_GROUND_M, _MAX_LIFT_M = 8, 0.1, 1
_CLEARANCE_M = np.array([0, 0, 0, 0.2, 0.2, 0, 0])
_KERB_M = 0.3


@dataclass(frozen=True)
class GtDatabase:
    """Objects, each with its points, where the sensor saw them."""

    boxes: Boxes
    points: Sequence[Points]

    @staticmethod
    def of(samples: Iterable[Sample]) -> GtDatabase:
        boxes, points = [], list[Points]()
        for sample in samples:
            inside = points_in_boxes(sample.points, sample.boxes.geometry)
            usable = inside.sum(1) >= MIN_POINTS
            boxes.append(sample.boxes[usable])
            points += [sample.points[x] for x in inside[usable]]
        return GtDatabase(Boxes.concatenate(boxes), points)

    def __add__(self, other: GtDatabase) -> GtDatabase:
        return GtDatabase(
            Boxes.concatenate([self.boxes, other.boxes]), [*self.points, *other.points]
        )

    def pasted_into(
        self, sample: Sample, classes: Sequence[str], random: np.random.Generator
    ) -> Sample:
        """With more of each of these classes that it was labelled for, on free ground."""
        if not len(sample.points):
            return sample
        ground_m = lowest_points(sample.points[:, :3])
        geometry, labels = sample.boxes.geometry, sample.boxes.labels.tolist()
        pasted_rows, added = [], []
        is_left = np.ones(len(sample.points), bool)
        for row, motion in self._candidates(sample, classes, random):
            if labels.count(label := self.boxes.labels[row]) >= _PER_CLASS:
                continue
            (box,) = motion.boxes(self.boxes[[row]]).geometry
            if iou_bev(box[None] + _CLEARANCE_M, geometry).any():
                continue
            if (lift_m := _lift_to_ground(box, ground_m)) is None:
                continue
            box = box + np.array([0, 0, lift_m, 0, 0, 0, 0])
            (covered,) = points_in_boxes(sample.points, box[None] + _CLEARANCE_M)
            if (sample.points[covered, 2] > box[2] - box[5] / 2 + _KERB_M).any():
                continue  # a wall, a bush or a pole stands there
            is_left &= ~covered
            added.append(motion.points(self.points[row]) + np.array([0, 0, lift_m, 0], "f4"))
            geometry, labels = np.vstack([geometry, box]), [*labels, label]
            pasted_rows.append(row)
        points = np.concatenate([sample.points[is_left], *added])
        boxes = Boxes.concatenate([sample.boxes, self.boxes[pasted_rows]])
        return replace(sample, points=points, boxes=boxes.with_geometry(geometry).as_certain())

    def _candidates(
        self, sample: Sample, classes: Sequence[str], random: np.random.Generator
    ) -> Iterator[tuple[int, SceneTransform]]:
        """They are turned about the sensor, which keeps their density and the side that it saw."""
        members = (np.flatnonzero(self.boxes.labels == x) for x in classes if x in sample.classes)
        drawn = [row for x in members if len(x) for row in random.choice(x, _TRIES * _PER_CLASS)]
        for row in random.permutation(drawn):
            for turn_rad in (random.normal(0, _USUAL_TURN_RAD), random.uniform(-np.pi, np.pi)):
                motion = SceneTransform(mirror=random.random() < 0.5, turn_rad=turn_rad)
                if sample.region.contains(motion.points(self.points[row][:1]))[0]:
                    yield row, motion
                    break


def _lift_to_ground(box: Floats, ground_m: Floats) -> float | None:
    """None where no ground can be made out, as behind a wall."""
    around_m = ground_m - [box[0], box[1], 0]
    around_m = around_m[np.abs(around_m[:, :2]).max(1) < _GROUND_REACH_M]
    if not len(around_m) or (ground := fit_ground(around_m)).doubt_m > _SURE_GROUND_M:
        return None
    lift_m = float(ground.height_m - (box[2] - box[5] / 2))
    return lift_m if abs(lift_m) < _MAX_LIFT_M else None

"""Which of a teacher's detections stand in for the labels that a frame lacks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from heal_label.arrays import Floats, Mask
from heal_label.detection.sample import MIN_POINTS, Sample
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import SAME_OBJECT_IOU, TOUCHING_IOU, iou_bev, points_in_boxes
from heal_label.selection.doubt import MatchedDetections

_MIN_FOUND = 4
_MIN_SUSPICION = 0.3  # HINTED's 0.1 would erase every mistake that there is to learn from


@dataclass(frozen=True)
class Thresholds:
    """One class's. Each is a confidence and an overlap between the views."""

    likely: Floats
    sure: Floats

    @staticmethod
    def of(measures: Floats) -> Thresholds:
        lower, upper = np.transpose([two_means(x) for x in measures.T])
        # At the lower centre, as in HINTED, a fifth of the mined boxes are wrong.
        return Thresholds(np.array([(lower[0] + upper[0]) / 2, lower[1]]), upper)


def thresholds_from(frames: Iterable[tuple[Sample, MatchedDetections]]) -> dict[str, Thresholds]:
    """From how the teacher sees the labelled boxes. A class of which it finds few has none."""
    found: dict[str, list[Floats]] = {}
    for sample, seen in frames:
        is_right = iou_bev(seen.boxes.geometry, sample.boxes.geometry) >= SAME_OBJECT_IOU
        is_right &= seen.boxes.labels[:, None] == sample.boxes.labels
        for row in np.flatnonzero(is_right.any(1) & (seen.overlaps > 0)):
            found.setdefault(str(seen.boxes.labels[row]), []).append(_measures(seen)[row])
    return {x: Thresholds.of(np.array(y)) for x, y in found.items() if len(y) >= _MIN_FOUND}


def two_means(values: Floats) -> tuple[float, float]:
    """The centres of the best split of two or more numbers into a lower and an upper cluster."""
    sums, below = np.sort(values).cumsum(), np.arange(1, len(values))
    lower, upper = sums[:-1] / below, (sums[-1] - sums[:-1]) / below[::-1]
    best = np.argmax(below * below[::-1] * (upper - lower) ** 2)
    return float(lower[best]), float(upper[best])


@dataclass(frozen=True)
class PseudoLabels:
    """A model's boxes, where no person has said anything."""

    likely: Boxes
    """They are learnt as objects."""
    sure: Boxes
    """Those of them that are also pasted into other frames."""
    ambiguous: Boxes
    """They are learnt neither as objects nor as background."""

    @staticmethod
    def of(
        sample: Sample, seen: MatchedDetections, thresholds: Mapping[str, Thresholds]
    ) -> PseudoLabels:
        boxes, measures = seen.boxes, _measures(seen)
        is_open = iou_bev(boxes.geometry, sample.answered.geometry).max(1, initial=0) < TOUCHING_IOU
        is_fit = is_open & sample.region.contains(boxes.geometry)
        is_fit &= points_in_boxes(sample.points, boxes.geometry).sum(1) >= MIN_POINTS

        def passes(level: str) -> Mask:
            least = np.full_like(measures, np.inf)
            for label, own in thresholds.items():
                least[boxes.labels == label] = getattr(own, level)
            is_passed: Mask = is_fit & (measures >= least).all(1)
            return is_passed

        is_likely = passes("likely")
        is_ambiguous = is_open & ~is_likely & (boxes.scores >= _MIN_SUSPICION)
        return PseudoLabels(boxes[is_likely], boxes[passes("sure")], boxes[is_ambiguous])

    def completing(self, sample: Sample) -> Sample:
        """What is left of its points without a box can be learnt as background."""
        whole = replace(sample, boxes=Boxes.concatenate([sample.boxes, self.likely]))
        is_gone = points_in_boxes(sample.points, self.ambiguous.geometry).any(0)
        is_gone &= ~points_in_boxes(sample.points, whole.answered.geometry).any(0)
        return replace(whole, points=sample.points[~is_gone], is_partial=False, rejected=Boxes())


def _measures(seen: MatchedDetections) -> Floats:
    return np.column_stack([seen.boxes.scores, seen.overlaps])

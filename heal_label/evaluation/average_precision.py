"""All-point average precision, and what else follows from judging each detection."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from heal_label.arrays import Floats, Ints, Mask
from heal_label.detection.sample import MIN_POINTS, Sample
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import iou_3d, iou_bev, points_in_boxes

SPACES = {"bev": iou_bev, "3d": iou_3d}
IOU_THRESHOLDS = 0.25, 0.5, 0.7

type AveragePrecisions = dict[str, dict[str, Any]]
"""Percent, by class, then "bev" or "3d", then IoU threshold. None for a class with no boxes.

Each class also has its number of "boxes", a 95% "interval" for each figure, and the figures
"by_range".
"""

_CRITERIA = list(itertools.product(SPACES, IOU_THRESHOLDS))
_IN_3D = [i for i, (space, _) in enumerate(_CRITERIA) if space == "3d"]
_RANGES_M = {"0-20": (0, 20), "20-40": (20, 40), "40+": (40, math.inf)}
_WRONG, _UNCOUNTED = -1, -2
_RESAMPLES = 400
_DRAWING_PER_DELETING = 3
MIN_BOXES_FOR_A_THRESHOLD, _MIN_BOXES_FOR_THE_MEAN = 20, 5


@dataclass(frozen=True)
class _Tally:
    """One class's N detections and M true boxes."""

    scores: Floats
    matches: Ints
    """(N, criteria): the row of the true box, or `_WRONG` or `_UNCOUNTED`."""
    frames: Ints
    ranges_m: Floats
    true_frames: Ints
    true_ranges_m: Floats

    def precision(
        self, criterion: int, frame_weights: Ints, band_m: tuple[float, float] = (0, math.inf)
    ) -> float:
        """The area under the precision envelope, in percent. NaN if there is no true box."""
        is_true_in, is_in = ((band_m[0] <= x) & (x < band_m[1]) for x in self._ranges_m(criterion))
        if not (box_count := frame_weights[self.true_frames[is_true_in]].sum()):
            return math.nan
        matches = self.matches[:, criterion]
        order = np.lexsort((matches >= 0, -self.scores))  # of a tie, the wrong ones first
        weights = (frame_weights[self.frames] * is_in * (matches != _UNCOUNTED))[order]
        right = weights * (matches[order] >= 0)
        envelope = np.maximum.accumulate((right.cumsum() / weights.cumsum().clip(1))[::-1])[::-1]
        return float(100 * envelope @ right / box_count)

    def _ranges_m(self, criterion: int) -> tuple[Floats, Floats]:
        """A right detection counts where its true box does."""
        matches, ranges_m = self.matches[:, criterion], self.ranges_m.copy()
        ranges_m[matches >= 0] = self.true_ranges_m[matches[matches >= 0]]
        return self.true_ranges_m, ranges_m


class Evaluation:
    """Each frame's detections, judged within the region and classes that were labelled."""

    def __init__(self, frames: Iterable[tuple[Sample, Boxes]], classes: Sequence[str]) -> None:
        parts: dict[str, list[_Tally]] = {label: [] for label in classes}
        box_counts, self.frame_count = dict.fromkeys(classes, 0), 0
        for sample, found in frames:
            for label, tallies in parts.items():
                first_row = box_counts[label]
                tallies.append(_judged(sample, found, label, classes, self.frame_count, first_row))
                box_counts[label] += len(tallies[-1].true_frames)
            self.frame_count += 1
        self._tallies = {
            label: _Tally(
                *map(np.concatenate, zip(*(vars(x).values() for x in tallies), strict=True))
            )
            for label, tallies in parts.items()
        }
        self._each_once = np.ones(self.frame_count, int)

    def average_precisions(self) -> AveragePrecisions:
        resamples = self.resamples()

        def of_class(tally: _Tally) -> dict[str, Any]:
            def within(band_m: tuple[float, float]) -> dict[str, Any]:
                values = (
                    tally.precision(i, self._each_once, band_m) for i in range(len(_CRITERIA))
                )
                return _by_criterion(None if math.isnan(x) else x for x in values)

            intervals = (
                interval([tally.precision(i, x) for x in resamples]) for i in range(len(_CRITERIA))
            )
            return within((0, math.inf)) | {
                "boxes": len(tally.true_frames),
                "interval": _by_criterion(intervals),
                "by_range": {name: within(band_m) for name, band_m in _RANGES_M.items()},
            }

        return {label: of_class(tally) for label, tally in self._tallies.items()}

    def mean_ap(self, frame_weights: Ints | None = None) -> float:
        """In 3D, over the thresholds and the classes that have boxes. NaN if none has."""
        weights = self._each_once if frame_weights is None else frame_weights
        # One box found or missed must not outweigh a whole class.
        tallies = [
            x for x in self._tallies.values() if len(x.true_frames) >= _MIN_BOXES_FOR_THE_MEAN
        ]
        values = [
            x.precision(i, weights) for x in tallies or self._tallies.values() for i in _IN_3D
        ]
        return float(np.mean([x for x in values if not math.isnan(x)] or math.nan))

    def resamples(self) -> Ints:
        """How often each frame is drawn in each bootstrap sample. As many frames, the same."""
        chances = self._each_once / self.frame_count
        return np.random.default_rng(0).multinomial(self.frame_count, chances, _RESAMPLES)

    def least_work_confidences(self) -> dict[str, float]:
        """For each class with enough boxes: from what score on a box saves an annotator time."""
        thresholds = {}
        for label, tally in self._tallies.items():
            if len(tally.true_frames) >= MIN_BOXES_FOR_A_THRESHOLD and len(tally.scores):
                order = np.argsort(-tally.scores)
                matches = tally.matches[order, _CRITERIA.index(("bev", 0.25))]
                savings = _DRAWING_PER_DELETING * (matches >= 0) - (matches == _WRONG)
                shown = np.argmax([0, *savings.cumsum()])
                # Midway between the last that is shown and the first that is not.
                scores = np.r_[1, tally.scores[order], tally.scores.min()]
                thresholds[label] = float(np.mean(scores[shown : shown + 2]))
        return thresholds


def in_3d_by_class_and_range(aps: AveragePrecisions) -> dict[str, dict[str, float | None]]:
    """The mean over the thresholds: for "all" of a class, and for each range."""

    def mean(table: dict[str, Any]) -> float | None:
        values = list(table["3d"].values())
        return None if None in values else float(np.mean(values))

    return {
        label: {band: mean(table) for band, table in ({"all": x} | x["by_range"]).items()}
        for label, x in aps.items()
    }


def interval(samples: Sequence[float]) -> list[float] | None:
    """The middle 95% of those that are numbers."""
    numbers = [x for x in samples if not math.isnan(x)]
    return np.quantile(numbers, [0.025, 0.975]).tolist() if numbers else None


def _by_criterion(values: Iterable[object]) -> dict[str, Any]:
    table: dict[str, Any] = {space: {} for space in SPACES}
    for (space, threshold), value in zip(_CRITERIA, values, strict=True):
        table[space][str(threshold)] = value
    return table


def _judged(
    sample: Sample, found: Boxes, label: str, classes: Sequence[str], frame: int, first_row: int
) -> _Tally:
    asked = {label} & set(sample.classes)
    truth = sample.boxes.of_classes(asked | {sample.lookalike_of(label)} - set(classes))
    counted = (
        (truth.labels == label)
        & sample.region.contains(truth.geometry)
        & (points_in_boxes(sample.points, truth.geometry).sum(1) >= MIN_POINTS)
    )
    found = found.of_classes(asked)
    found = found[np.argsort(-found.scores, kind="stable")]
    shown = sample.region.contains(found.geometry) & sample.knows(found.geometry)
    ious = {space: iou(found.geometry, truth.geometry) for space, iou in SPACES.items()}
    matches = np.column_stack([_match(ious[x], least, shown, counted) for x, least in _CRITERIA])
    matches[matches >= 0] += first_row
    columns: list[Any] = []
    for boxes in (found, truth[counted]):
        columns += [np.full(len(boxes), frame), np.hypot(*boxes.geometry[:, :2].T)]
    return _Tally(found.scores, matches, *columns)


def _match(iou: Floats, threshold: float, shown: Mask, counted: Mask) -> Ints:
    """For each detection, taking the surest first: its row among the boxes that count."""
    is_excused = ~shown | (iou[:, ~counted] >= threshold).any(1)
    matches, left = np.where(is_excused, _UNCOUNTED, _WRONG), iou[:, counted]
    for row in np.flatnonzero((left >= threshold).any(1)):
        if left[row].max() >= threshold:
            matches[row] = left[row].argmax()
            left[:, matches[row]] = 0
    return matches

"""All-point average precision."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from heal_label.arrays import Floats, Mask
from heal_label.detection.detector import LOOKALIKES, Example
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import iou_3d, iou_bev, points_in_boxes

IOU_THRESHOLDS = 0.25, 0.5, 0.7
MIN_POINTS = 5
"""A box with fewer points counts neither when it is found nor when it is missed."""

AveragePrecisions = dict[str, dict[str, dict[str, float | None]]]
"""Percent, by class, then "bev" or "3d", then IoU threshold. None for a class with no boxes."""

_OVERLAPS = {"bev": iou_bev, "3d": iou_3d}


def average_precisions(
    frames: Iterable[tuple[Example, Boxes]], classes: Sequence[str]
) -> AveragePrecisions:
    """Judge each frame's detections, within the region and classes that were labelled."""
    outcomes: dict[tuple[str, str, float], list[tuple[float, bool]]] = defaultdict(list)
    box_counts = dict.fromkeys(classes, 0)
    for example, detections in frames:
        for label in set(classes) & set(example.classes):
            truth = example.boxes.of_classes(
                {label} | {LOOKALIKES.get(label, label)} - set(classes)
            )
            counted = (
                (truth.labels == label)
                & example.region.contains(truth.geometry)
                & (points_in_boxes(example.points, truth.geometry).sum(1) >= MIN_POINTS)
            )
            box_counts[label] += int(counted.sum())
            found = detections.of_classes([label])
            found = found[np.argsort(-found.scores, kind="stable")]
            shown = example.region.contains(found.geometry)
            for space, overlap in _OVERLAPS.items():
                iou = overlap(found.geometry, truth.geometry)
                for threshold in IOU_THRESHOLDS:
                    outcomes[label, space, threshold] += _match(
                        iou, threshold, found.scores, shown, counted
                    )
    return {
        label: {
            space: {
                str(threshold): _area(outcomes[label, space, threshold], box_counts[label])
                for threshold in IOU_THRESHOLDS
            }
            for space in _OVERLAPS
        }
        for label in classes
    }


def _match(
    iou: Floats, threshold: float, scores: Floats, shown: Mask, counted: Mask
) -> list[tuple[float, bool]]:
    """(score, whether it is right) for each detection that counts, taking the surest first."""
    outcomes, free = [], counted.copy()
    for overlaps, score, was_shown in zip(iou, scores, shown, strict=True):
        touches = overlaps >= threshold
        if (touches & free).any():
            free[(overlaps * free).argmax()] = False
            outcomes.append((score, True))
        elif was_shown and not (touches & ~counted).any():
            outcomes.append((score, False))
    return outcomes


def _area(outcomes: list[tuple[float, bool]], box_count: int) -> float | None:
    """The area under the precision envelope."""
    if not box_count:
        return None
    right = np.array([hit for _, hit in sorted(outcomes, key=lambda x: (-x[0], x[1]))], bool)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(100 * envelope[right].sum() / box_count)

"""What looks wrong about a frame's boxes. Each check gives the log odds of a mistake."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.detection.sample import MIN_POINTS, Sample
from heal_label.geometry.boxes import FOOTPRINT, Boxes
from heal_label.geometry.fitting import ground_around
from heal_label.geometry.overlap import iou_bev, points_in_boxes
from heal_label.geometry.sizes import size_of
from heal_label.selection.pairing import fuse

# Chosen on KITTI's train frames and objects.
_WORTH_TELLING = 0.1
_ANY_MISTAKE = math.log(0.01)
_TOUCHING_IOU, _MATCHING_IOU = 0.05, 0.4
_ABOVE_GROUND_M = 0.15
_USUAL_GAP_M, _USUAL_GAP_PER_M = 0.07, 0.001
_MIN_BOXES_FOR_A_NORM = 30
_LEAST_SPREADS = np.array(
    [0.09, 0.07, 0.09]
)  # of a size: the cars of one car park vary less than cars do
_SPREAD_PER_DEVIATION = 1.48
_HALF_A_LANE_M, _MOST_BY_LANE = 1.5, 2
_BONNET_SLOPE = 1.1
_BONNETS = {"car": (0.98, 35), "van": (1.1, 22)}
"""How near the top front edge points come when the odds are even, and how fast those rise."""


class Mistake(StrEnum):
    UNLABELLED = "no box"
    EMPTY = "no points"
    FLOATING = "floats"
    SUNK = "sunk"
    SIZE = "odd size"
    REVERSED = "reversed"


@dataclass(frozen=True)
class Finding:
    mistake: Mistake
    chance: float
    """From 0 to 1. It orders findings, and is no measured frequency."""
    box: Boxes
    row: int | None
    """None for an object that has no box."""
    description: str


@dataclass(frozen=True)
class Norms:
    """What a workspace's labels are usually like."""

    sizes_m: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)
    """By class: the median length, width and height, and their spread."""
    trust_in_heading: float = 0.0
    """The log odds that the model agrees with a label on which end is the front."""
    traffic: Floats = field(default_factory=lambda: np.empty((0, 7)))
    """Their boxes, which show what way things face in each lane."""

    @staticmethod
    def of(frames: Sequence[tuple[Boxes, Sequence[Boxes]]]) -> Norms:
        """From each frame's label and its views."""
        boxes, sizes_m = Boxes.concatenate(label for label, _ in frames), {}
        for name in set(boxes.labels.tolist()):
            if len(rows := boxes.geometry[boxes.labels == name, 3:6]) >= _MIN_BOXES_FOR_A_NORM:
                usual_m = np.median(rows, 0)
                spread_m = _SPREAD_PER_DEVIATION * np.median(np.abs(rows - usual_m), 0)
                sizes_m[name] = usual_m, spread_m
        votes = [x for label, views in frames for x in _votes_on_heading(label.geometry, views)]
        trust = max(math.log((votes.count(1) + 1) / (votes.count(-1) + 1)), 0)
        return Norms(sizes_m, trust, boxes.geometry)

    def against_traffic(self, box: Floats) -> float:
        lane = self.traffic[np.abs(self.traffic[:, 1] - box[1]) < _HALF_A_LANE_M]
        alike = np.cos(lane[:, 6] - box[6])
        odds = math.log(((alike < -0.9).sum() + 3) / ((alike > 0.9).sum() + 3))
        return min(max(odds, -_MOST_BY_LANE), _MOST_BY_LANE)

    def size_of(self, label: str, usual_name: str) -> tuple[Floats, Floats]:
        size = size_of(usual_name)
        usual_m, spread_m = self.sizes_m.get(label, (np.array(size.usual_m), size.spread_m))
        return usual_m, np.maximum(spread_m, _LEAST_SPREADS * usual_m)


type _Doubt = tuple[Mistake, float, str]


class Inspector:
    """For one frame. It remembers each box, so that an edit costs only the box that changed."""

    def __init__(self, shown: Sample, views: Sequence[Boxes], norms: Norms) -> None:
        self._shown, self._views, self._norms = shown, views, norms
        self._doubts: dict[tuple[bytes, str], list[_Doubt]] = {}
        found = fuse(*views).of_classes(shown.classes) if views else Boxes()
        self._found = found[shown.region.contains(found.geometry) & (not shown.is_partial)]
        self._found_points = points_in_boxes(shown.points, self._found.geometry).sum(1)

    def findings(self, boxes: Boxes) -> list[Finding]:
        """Likeliest first."""
        found = list(self.without_a_box(boxes))
        for row in np.flatnonzero(self._shown.region.contains(boxes.geometry)).tolist():
            box, label = boxes.geometry[row], str(boxes.labels[row])
            if (key := (box.tobytes(), label)) not in self._doubts:
                self._doubts[key] = list(self._doubts_about(box, label))
            found += [
                Finding(mistake, _chance(odds), boxes[[row]], row, description)
                for mistake, odds, description in self._doubts[key]
            ]
        return sorted((x for x in found if x.chance >= _WORTH_TELLING), key=lambda x: -x.chance)

    def without_a_box(self, boxes: Boxes) -> Iterator[Finding]:
        overlaps = iou_bev(self._found.geometry, boxes.geometry).max(1, initial=0)
        for row in np.flatnonzero(overlaps < _TOUCHING_IOU).tolist():
            box, count = self._found[[row]], self._found_points[row]
            is_passed_over = any(x.contains(box.geometry)[0] for x in self._shown.passed_over)
            odds = (
                8 * (box.scores[0] - 0.65) + 1.3 * math.log((count + 1) / 50) - 1.5 * is_passed_over
            )
            description = f"has no box; the model is {box.scores[0]:.0%} sure"
            if _chance(odds) >= _WORTH_TELLING:
                yield Finding(Mistake.UNLABELLED, _chance(odds), box, None, description)

    def _doubts_about(self, box: Floats, label: str) -> Iterator[_Doubt]:
        around_m, ground = ground_around(self._shown.points, box[FOOTPRINT].tolist())
        range_m, local = math.hypot(*box[:2]), np.array([[0, 0, *box[2:6], 0]])
        own_m = around_m[points_in_boxes(around_m, local)[0]]
        if ground:
            own_m = own_m[own_m[:, 2] > ground.height_m + _ABOVE_GROUND_M]
            gap_m = box[2] - box[5] / 2 - ground.height_m
            usual_m = math.hypot(_USUAL_GAP_M + _USUAL_GAP_PER_M * range_m, 2 * ground.doubt_m)
            odds = min(2 * (abs(gap_m) / usual_m - 3), 5)
            if gap_m > 0:
                yield Mistake.FLOATING, odds, f"floats {gap_m:.2f} m above the ground"
            else:
                yield Mistake.SUNK, odds, f"is sunk {-gap_m:.2f} m into the ground"
        if len(own_m) < MIN_POINTS:  # which is usual enough far away
            odds = 2.5 - 1.2 * len(own_m) - range_m / 30
            yield (
                Mistake.EMPTY,
                odds,
                f"holds {len(own_m) or 'no'} point{'' if len(own_m) == 1 else 's'}",
            )
        yield self._about_size(box, label)
        odds = (
            _ANY_MISTAKE
            + _against_bonnet(own_m, box, self._shown.usual_name(label))
            + self._norms.against_traffic(box)
        )
        odds -= self._norms.trust_in_heading * _votes_on_heading(box[None], self._views)[0]
        yield Mistake.REVERSED, odds, "seems to face backwards"

    def _about_size(self, box: Floats, label: str) -> _Doubt:
        usual_m, spread_m = self._norms.size_of(label, self._shown.usual_name(label))
        deviations = np.abs(np.log(box[3:6] / usual_m)) * usual_m / spread_m
        worst = int(deviations.argmax())
        side = f"{box[3 + worst]:.2f} m {('long', 'wide', 'high')[worst]}"
        odds = min(2 * (float(deviations[worst]) - 4.2), 5)
        return Mistake.SIZE, odds, f"is {side}, where {usual_m[worst]:.2f} is usual"


def suspicion(findings: Sequence[Finding]) -> float:
    """The chance that at least one of them is a mistake."""
    return 1 - math.prod(1 - x.chance for x in findings)


def _against_bonnet(own_m: Points | Floats, box: Floats, label: str) -> float:
    """There is air above a bonnet, and less above a boot."""
    if label.casefold() not in _BONNETS or len(own_m) < MIN_POINTS:
        return 0
    ahead, up = own_m[:, 0] / box[3], (own_m[:, 2] - box[2]) / box[5] + 0.5
    front, rear = (np.quantile(up + x * _BONNET_SLOPE * ahead, 0.995) for x in (1, -1))
    even, steepness = _BONNETS[label.casefold()]
    return float(np.clip(steepness * (front - 0.1 * rear - even), -2.5, 6.5))


def _votes_on_heading(geometry: Floats, views: Sequence[Boxes]) -> list[int]:
    """For each box: 1 if both views face its way, -1 if both face the other, or else 0."""
    votes = np.zeros(len(geometry))
    for view in filter(len, views):
        overlaps = iou_bev(geometry, view.geometry)
        alike = np.cos(view.geometry[overlaps.argmax(1), 6] - geometry[:, 6])
        votes += np.round(alike) * (overlaps.max(1) > _MATCHING_IOU)
    return [int(x / 2) for x in votes]


def _chance(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)

"""From a frame's points to all that is stored of it. It needs no workspace, so it runs anywhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from heal_label.arrays import Floats, Points
from heal_label.detection.detector import (
    Detector,
    Inspectable,
    Inspection,
    Views,
    detect_both_views,
)
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import points_in_boxes
from heal_label.selection.evidence import Evidence
from heal_label.selection.heal import HealScore, heal_score
from heal_label.selection.scan_descriptor import signature
from heal_label.workspace.settings import Settings

type FramePoints = tuple[str, Points]
"""A frame's id, and its points within the model's region."""


@dataclass(frozen=True)
class FrameScore:
    evidence: Evidence
    cause: str | None = None
    """Of its worst conflict."""
    signature: Floats | None = None


ScoreOrError = FrameScore | HealLabelError


@dataclass(frozen=True)
class FrameScorer:
    detector: Detector
    settings: Settings

    @staticmethod
    def on(make: Callable[[str], Detector], settings: Settings, device: str) -> FrameScorer:
        return FrameScorer(make(device), settings)

    def score(self, scans: Sequence[FramePoints], is_screening: bool) -> list[ScoreOrError]:
        try:
            seen = self._inspect([points for _, points in scans], is_screening)
        except HealLabelError as problem:  # one frame's need not cost the others
            if len(scans) == 1:
                return [problem]
            return [x for scan in scans for x in self.score([scan], is_screening)]
        pairs = zip(scans, seen, strict=True)
        return [score_of(*pair, self.settings, is_screening) for pair in pairs]

    def _inspect(self, clouds: Sequence[Points], is_screening: bool) -> list[Inspection]:
        if not isinstance(self.detector, Inspectable):
            return [(detect_both_views(self.detector, x), None) for x in clouds]
        if is_screening:
            return [((boxes, Boxes()), None) for boxes in self.detector.glance(clouds)]
        return self.detector.inspect(clouds)


def score_of(
    scan: FramePoints, seen: Inspection, settings: Settings, evidence_only: bool = False
) -> FrameScore:
    (frame_id, points), (both, insight) = scan, seen
    both = confident(both, settings)
    heal = compare_views(*both, points, settings)
    found = Evidence.of(frame_id, both, heal.value, points, settings.classes, insight)
    if evidence_only:
        return FrameScore(found)
    return FrameScore(found, heal.conflicts[0].cause if heal.conflicts else None, signature(points))


def confident(views: Views, settings: Settings) -> Views:
    first, second = (x[x.scores >= settings.scoring.min_confidence] for x in views)
    return first, second


def compare_views(first: Boxes, second: Boxes, points: Points, settings: Settings) -> HealScore:
    scoring, counts = settings.scoring, None
    if scoring.correction == "points":
        in_first, in_second = (points_in_boxes(points, x.geometry).sum(1) for x in (first, second))
        counts = in_first, in_second
    return heal_score(
        first, second, settings.classes, scoring.correction, scoring.classwise, counts
    )

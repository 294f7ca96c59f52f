"""Scoring the frames that the current model has not scored yet."""

import math
import time
from collections.abc import Iterator, Sequence

from heal_label.arrays import Points
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import points_in_boxes
from heal_label.loop import confidences, detectors, views
from heal_label.loop.attempts import successes
from heal_label.loop.reports import Scored
from heal_label.progress import Progress, silent
from heal_label.selection.evidence import Evidence
from heal_label.selection.heal import HealScore, heal_score
from heal_label.selection.likeness import signature
from heal_label.selection.strategies import named
from heal_label.workspace import evidence, frames, labels, models, overview, scores
from heal_label.workspace.settings import FILE_NAME, Settings, schedule_of
from heal_label.workspace.store import Store

RESCORING = "Rescoring"


def score(
    store: Store,
    progress: Progress,
    max_frames: int | None = None,
    max_seconds: float | None = None,
) -> Scored:
    """Every queued frame, so that the queue can be re-ranked, then the pool within the budget."""
    scorer, settings = Scorer(store), store.settings.scoring
    max_frames = settings.max_frames if max_frames is None else max_frames
    max_seconds = settings.max_seconds if max_seconds is None else max_seconds
    frames.look_for_missing(store)
    report, ranking = Scored(scorer.source.second_view), overview.ranking_key(store)
    scorer.revalue(progress)
    queued = scores.unscored(store, "queued")
    pool = scores.unscored(store, "pool") if scorer.strategy.needs_scores else []

    try:
        confidences.measure_if_due(store, progress)
    except HealLabelError as problem:  # a damaged validation frame need not stop the scoring
        report.problems.append(str(problem))

    report.scored += len(list(scorer.over(queued, report.problems, progress, RESCORING)))
    deadline = time.monotonic() + (max_seconds or math.inf)
    for _ in scorer.over(pool, report.problems, progress, "Scoring", max_frames):
        report.scored += 1
        if time.monotonic() > deadline:
            break
    with store.db:
        store.set_fact(overview.SCORED_BY_FACT, ranking)
    status = overview.status(store)
    report.remaining = (status.to_score - status.scored) * scorer.strategy.needs_scores
    report.missing = status.missing_frames
    report.unknown_classes = dict(scorer.source.unknown_classes)
    return report


def unscored_in_pool(store: Store) -> int:
    """How many frames the strategy cannot consider."""
    return len(scores.unscored(store, "pool")) * named(overview.strategy_name(store)).needs_scores


class Scorer:
    """One pass of the detector leaves the evidence for every strategy."""

    def __init__(self, store: Store) -> None:
        self._store, self._name = store, overview.strategy_name(store)
        for _, name in schedule_of(store.settings.selection.strategy):
            named(name)  # a misspelt one shows now, and not when its turn has come
        self.source, self.strategy = views.current(store), named(self._name)
        if self.strategy.needs_insight and not self.source.has_insight:
            raise HealLabelError(
                f"The strategy {self._name} looks inside heal-label's own PV-RCNN. With another "
                f"detector, set selection.strategy in {FILE_NAME} to heal+, heal or random."
            )
        self._id = scores.register_scorer(store)
        learnt = models.revisions_of(store, models.current(store))
        self._box_counts = labels.box_counts(store, learnt)

    def over(
        self,
        frame_ids: Sequence[str],
        problems: list[str],
        progress: Progress,
        description: str,
        limit: int = 0,
    ) -> Iterator[None]:
        """Yields after each frame that it has scored."""
        ready = self.source.ready_for(frame_ids) if frame_ids else []
        count = limit or len(ready)
        return successes(self._store, self._score, ready, count, problems, progress, description)

    def catch_up(self, frame_ids: Sequence[str], progress: Progress = silent) -> list[str]:
        """Score those that have no current score, whatever their state. Returns the problems."""
        due, problems = [x for x in frame_ids if not scores.is_current(self._store, x)], list[str]()
        list(self.over(due, problems, progress, "Detecting"))
        return problems

    def revalue(self, progress: Progress) -> None:
        """The frames that were scored for another strategy."""
        due = scores.valued_otherwise(self._store, self._name)
        values = {x: self._value(evidence.get(self._store, x)) for x in progress(due, "Ranking")}
        scores.set_values(self._store, values, self._name)

    def _score(self, frame_id: str) -> None:
        store, frame = self._store, frames.get(self._store, frame_id)
        region = frame.region_within(detectors.region(store))
        points = frames.load_points_within(store, frame, region)
        both, insight = self.source.detect(frame, points)
        both = views.confident(store, both)
        result = compare_views(*both, points, store.settings)
        found = Evidence.of(frame_id, both, result.value, points, store.settings.classes, insight)
        cause = result.conflicts[0].cause if result.conflicts else None
        value, look = self._value(found), signature(points)
        with store.db:
            scores.save(store, frame_id, self._id, self._name, value, cause, both)
            evidence.save(store, found)
            evidence.save_signature(store, frame_id, look)

    def _value(self, found: Evidence) -> float:
        if not math.isfinite(value := float(self.strategy.value(found, self._box_counts))):
            raise HealLabelError(
                f"The strategy {self._name} gives {found.frame} the value {value}."
            )
        return value


def compare_views(first: Boxes, second: Boxes, points: Points, settings: Settings) -> HealScore:
    scoring, counts = settings.scoring, None
    if scoring.correction == "points":
        in_first, in_second = (points_in_boxes(points, x.geometry).sum(1) for x in (first, second))
        counts = in_first, in_second
    return heal_score(
        first, second, settings.classes, scoring.correction, scoring.classwise, counts
    )

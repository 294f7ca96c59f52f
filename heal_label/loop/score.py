"""Scoring the frames that the current model has not scored yet."""

import math
import time
from collections.abc import Sequence
from functools import partial

from heal_label.arrays import Points
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import points_in_boxes
from heal_label.loop import confidences, detectors, views
from heal_label.loop.attempts import successes
from heal_label.loop.reports import Scored
from heal_label.progress import Progress
from heal_label.selection.heal import HealScore, heal_score
from heal_label.workspace import frames, overview, scores
from heal_label.workspace.settings import Settings
from heal_label.workspace.store import Store

RESCORING = "Rescoring"


def score(
    store: Store,
    progress: Progress,
    max_frames: int | None = None,
    max_seconds: float | None = None,
) -> Scored:
    """Every queued frame, so that the queue can be re-ranked, then the pool within the budget."""
    source, settings = views.current(store), store.settings.scoring
    max_frames = settings.max_frames if max_frames is None else max_frames
    max_seconds = settings.max_seconds if max_seconds is None else max_seconds
    frames.look_for_missing(store)
    scorer, report = scores.register_scorer(store), Scored(source.second_view)
    queued, pool = (source.ready_for(scores.unscored(store, x)) for x in ("queued", "pool"))

    try:
        confidences.measure_if_due(store, progress)
    except HealLabelError as problem:  # a damaged validation frame need not stop the scoring
        report.problems.append(str(problem))

    attempts = partial(successes, store, partial(_score_frame, store, source, scorer))
    for _ in attempts(queued, len(queued), report.problems, progress, RESCORING):
        report.scored += 1
    deadline = time.monotonic() + (max_seconds or math.inf)
    for _ in attempts(pool, max_frames or len(pool), report.problems, progress, "Scoring"):
        report.scored += 1
        if time.monotonic() > deadline:
            break
    with store.db:
        store.set_fact(overview.SCORED_BY_FACT, scorer)
    status = overview.status(store)
    report.remaining = status.to_score - status.scored
    report.missing, report.unknown_classes = status.missing_frames, dict(source.unknown_classes)
    return report


def score_these(store: Store, frame_ids: Sequence[str], progress: Progress) -> list[str]:
    """Whatever their state. Returns the problems."""
    source, problems = views.current(store), list[str]()
    ready = source.ready_for(frame_ids)
    attempt = partial(_score_frame, store, source, scores.register_scorer(store))
    list(successes(store, attempt, ready, len(ready), problems, progress, "Detecting"))
    return problems


def _score_frame(store: Store, source: views.Source, scorer: int, frame_id: str) -> None:
    frame = frames.get(store, frame_id)
    points = frames.load_points_within(store, frame, frame.region_within(detectors.region(store)))
    first, second = views.confident(store, source.detect(frame, points))
    result = compare_views(first, second, points, store.settings)
    cause = result.conflicts[0].cause if result.conflicts else None
    scores.save(store, frame_id, scorer, result.value, cause, (first, second))


def compare_views(first: Boxes, second: Boxes, points: Points, settings: Settings) -> HealScore:
    scoring, counts = settings.scoring, None
    if scoring.correction == "points":
        in_first, in_second = (points_in_boxes(points, x.geometry).sum(1) for x in (first, second))
        counts = in_first, in_second
    return heal_score(
        first, second, settings.classes, scoring.correction, scoring.classwise, counts
    )

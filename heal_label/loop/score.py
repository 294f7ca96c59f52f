"""Scoring the frames that the current model has not scored yet."""

import time

from heal_label.arrays import Points
from heal_label.detection.detector import detect_both_views
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import points_in_boxes
from heal_label.loop import detectors
from heal_label.loop.reports import Scored
from heal_label.progress import Progress
from heal_label.selection.heal import HealScore, heal_score
from heal_label.workspace import frames, scores
from heal_label.workspace.settings import Settings
from heal_label.workspace.store import Store


def score(
    store: Store,
    progress: Progress,
    max_frames: int | None = None,
    max_seconds: float | None = None,
    include_pool: bool = True,
) -> Scored:
    """Every queued frame, so that the queue can be re-ranked, then the pool within the budget."""
    model, settings = detectors.require_model(store), store.settings.scoring
    max_frames = settings.max_frames if max_frames is None else max_frames
    max_seconds = settings.max_seconds if max_seconds is None else max_seconds
    queued = scores.unscored(store, "queued")
    pool = scores.unscored(store, "pool") if include_pool else []
    report = Scored(model.second_view, remaining=len(queued) + len(pool))
    if not report.remaining:
        return report

    detector, scorer = detectors.load_current(store), scores.register_scorer(store, model.id)
    pool_scored, started = 0, time.monotonic()
    for index, frame_id in enumerate(progress(queued + pool[: max_frames or None], "Scoring")):
        if pool_scored and max_seconds and time.monotonic() - started > max_seconds:
            break
        frame = frames.get(store, frame_id)
        try:
            points = frames.load_points(store, frame)
        except HealLabelError as problem:
            report.problems.append(str(problem))
            continue
        points = points[frame.region_within(detector.region).contains(points)]
        first, second = (
            view[view.scores >= settings.min_confidence]
            for view in detect_both_views(detector, points)
        )
        result = compare_views(first, second, points, store.settings)
        cause = result.conflicts[0].cause if result.conflicts else None
        scores.save(store, frame_id, scorer, result.value, cause, (first, second))
        pool_scored += index >= len(queued)
        report.scored += 1
    report.remaining -= report.scored
    return report


def compare_views(first: Boxes, second: Boxes, points: Points, settings: Settings) -> HealScore:
    scoring, counts = settings.scoring, None
    if scoring.correction == "points":
        in_first, in_second = (points_in_boxes(points, x.geometry).sum(1) for x in (first, second))
        counts = in_first, in_second
    return heal_score(
        first, second, settings.classes, scoring.correction, scoring.classwise, counts
    )

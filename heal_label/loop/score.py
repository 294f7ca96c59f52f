"""Scoring the frames that the current model has not scored yet."""

import math
import time
from functools import partial

from heal_label.arrays import Points
from heal_label.detection.detector import Detector, detect_both_views
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import points_in_boxes
from heal_label.loop import detectors
from heal_label.loop.attempts import successes
from heal_label.loop.reports import Scored
from heal_label.progress import Progress
from heal_label.selection.heal import HealScore, heal_score
from heal_label.workspace import frames, scores
from heal_label.workspace.overview import SCORED_BY_FACT
from heal_label.workspace.settings import Settings
from heal_label.workspace.store import Store


def score(
    store: Store,
    progress: Progress,
    max_frames: int | None = None,
    max_seconds: float | None = None,
) -> Scored:
    """Every queued frame, so that the queue can be re-ranked, then the pool within the budget."""
    model, settings = detectors.require_model(store), store.settings.scoring
    max_frames = settings.max_frames if max_frames is None else max_frames
    max_seconds = settings.max_seconds if max_seconds is None else max_seconds
    queued, pool = scores.unscored(store, "queued"), scores.unscored(store, "pool")
    scorer, report = scores.register_scorer(store, model.id), Scored(model.second_view)

    if queued or pool:
        one = partial(_score_frame, store, detectors.load_current(store), scorer)
        for _ in successes(one, queued, len(queued), report.problems, progress, "Rescoring"):
            report.scored += 1
        deadline = time.monotonic() + (max_seconds or math.inf)
        for _ in successes(
            one, pool, max_frames or len(pool), report.problems, progress, "Scoring"
        ):
            report.scored += 1
            if time.monotonic() > deadline:
                break
    report.remaining = len(queued) + len(pool) - report.scored
    with store.db:
        store.set_fact(SCORED_BY_FACT, scorer)
    return report


def _score_frame(store: Store, detector: Detector, scorer: int, frame_id: str) -> None:
    frame = frames.get(store, frame_id)
    points = frames.load_points_within(store, frame, frame.region_within(detector.region))
    first, second = (
        view[view.scores >= store.settings.scoring.min_confidence]
        for view in detect_both_views(detector, points)
    )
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

"""Scoring the frames that the current model has not scored yet."""

import math
import time

from heal_label.errors import HealLabelError
from heal_label.loop.reports import Scored
from heal_label.loop.scoring import thresholds
from heal_label.loop.scoring.pipeline import ScoringPipeline
from heal_label.progress import Activity, Progress
from heal_label.selection.strategies import named
from heal_label.workspace import overview
from heal_label.workspace.records import frames, score_versions, scores, screenings
from heal_label.workspace.store import Store

_UNDER_WAY = "under way"


def score(
    store: Store,
    progress: Progress,
    max_frames: int | None = None,
    max_seconds: float | None = None,
) -> Scored:
    """Every queued frame, so that the queue can be re-ranked, then the pool within the budget."""
    pipeline, settings = ScoringPipeline(store), store.settings.scoring
    # Only in the settings, which cannot say None, does 0 stand for no limit.
    limit = (settings.max_frames or None) if max_frames is None else max_frames
    seconds = (settings.max_seconds or math.inf) if max_seconds is None else max_seconds
    limit = limit if seconds else 0
    frames.look_for_missing(store)
    report, ranking = Scored(pipeline.source.second_view), score_versions.ranking_key(store)
    with store.transaction():
        store.state.scored_by = store.state.scored_by or _UNDER_WAY
    pipeline.revalue(progress)
    try:
        thresholds.measure_if_due(store, progress)
    except HealLabelError as problem:  # a damaged validation frame need not stop the scoring
        report.problems.append(str(problem))

    queued, problems = scores.unscored(store, "queued"), report.problems
    report.scored = pipeline.run(queued, problems, progress, Activity.RESCORING)
    started_s, (to_screen, to_score) = time.monotonic(), _due_in_pool(store)
    if to_screen:
        halfway_s = started_s + seconds / 2
        report.screened = pipeline.run(
            to_screen, problems, progress, "Screening", limit, halfway_s, is_screening=True
        )
        _, to_score = _due_in_pool(store)
    deadline_s = started_s + seconds
    report.scored += pipeline.run(to_score, problems, progress, "Scoring", limit, deadline_s)
    with store.transaction():
        if store.state.scored_by:  # a reviewer who changes the pool meanwhile clears it
            store.state.scored_by = ranking
    report.remaining = unscored_in_pool(store) + len(scores.unscored(store, "queued"))
    report.missing = overview.of(store).missing_frames
    report.unknown_classes = dict(pipeline.source.unknown_classes)
    return report


def unscored_in_pool(store: Store) -> int:
    """How many frames the strategy has not been able to consider."""
    return sum(map(len, _due_in_pool(store)))


def _due_in_pool(store: Store) -> tuple[list[str], list[str]]:
    """The frames for the first stage alone, and those for the whole model."""
    if not (strategy := named(score_versions.strategy_name(store))).needs_scores:
        return [], []
    if store.settings.scoring.cascade and strategy.can_be_screened:
        return screenings.due(store)
    return [], scores.unscored(store, "pool")

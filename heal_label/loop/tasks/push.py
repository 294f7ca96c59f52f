"""Topping up the annotators' queue, and keeping it in order of urgency."""

import math
import uuid
from collections.abc import Sequence
from itertools import batched

import numpy as np

from heal_label.loop.annotation_tool import AnnotationTool, PreparedTask
from heal_label.loop.reports import Pulled, Pushed
from heal_label.loop.scoring.choosing import Budget
from heal_label.loop.scoring.score import score, unscored_in_pool
from heal_label.loop.tasks import project
from heal_label.loop.tasks.deliveries import await_arrivals
from heal_label.loop.tasks.preparation import remove_unsent_pictures
from heal_label.loop.tasks.pull import pull
from heal_label.loop.tasks.top_up import top_up
from heal_label.progress import Progress
from heal_label.workspace.records import (
    decisions,
    frames,
    labels,
    score_versions,
    scores,
    splits,
    tasks,
)
from heal_label.workspace.records.decisions import Decision, Kind
from heal_label.workspace.records.tasks import Standing, State
from heal_label.workspace.store import Store

_TASKS_PER_REQUEST = 100
_OPEN = State.WAITING, State.SKIPPED, State.GIVEN_UP
_MIN_RANK_GAP = 1e-12


def push(
    store: Store,
    tool: AnnotationTool,
    budget: Budget,
    new_project: bool,
    progress: Progress,
    may_score: bool = True,
) -> Pushed:
    """Make so many tasks or boxes wait, as far as the pool allows."""
    project.follow_link(store, tool, pulled := Pulled())
    if new_project:
        project.take_last_labels(store, tool, pulled)
    address, can_score = (
        project.open_for_push(store, tool, new_project),
        score_versions.can_score(store),
    )
    await_arrivals(store, tool)
    report = Pushed(address, without_model=not can_score, pulled=pull(store, tool, pulled))
    if not report.pulled.problems:  # or a task that could not be adopted would lose its own
        remove_unsent_pictures(store)
    still_open = [x for x in tasks.standings(store) if x.state in _OPEN]
    with store.transaction():
        decided = decisions.standing(store)
        store.state.has_new_decisions = False
    # No longer wanted. But someone may have the task open, so it only goes to the back.
    stale = {x.key for x in still_open if _is_stale(store, x, decided.get(x.frame))}
    waiting = [x.key for x in still_open if x.state is State.WAITING and x.key not in stale]
    urgent = {frame: x for frame, x in decided.items() if x.kind is not Kind.NEVER}
    called_for = [frame for frame, x in urgent.items() if _needs_task(store, frame, x, still_open)]

    if not can_score:
        frames.look_for_missing(store)
    elif may_score:
        # In a cascade, the next best frames move up for those that have left the pool.
        if score_versions.needs_scoring(store) or store.settings.scoring.cascade:
            report.problems += score(store, progress).problems
        report.unscored = unscored_in_pool(store)
    new = top_up(store, budget, waiting, called_for, report.problems, progress)

    frame_of = {x.key: x.frame for x in still_open} | {x.task.key: x.task.frame for x in new}
    value = {
        x: known for x in frame_of.values() if (known := scores.value_of(store, x)) is not None
    }
    # By their scores, the easy validation frames would never have their turn.
    value |= dict.fromkeys(splits.held_out(store), math.inf)

    def turn(key: str) -> tuple[bool, bool, float]:
        frame = frame_of[key]
        return (
            (True, True, 0)
            if key in stale
            else (False, frame not in urgent, -value.get(frame, -math.inf))
        )

    ranking = sorted(frame_of, key=turn)
    report.reranked = _publish(store, tool, ranking, still_open, new)
    with store.transaction():
        store.state.ranked_by = score_versions.ranking_key(store)
    report.pushed, report.waiting = len(new), len(waiting) + len(new)
    return report


def _is_stale(store: Store, task: Standing, decision: Decision | None) -> bool:
    if task.state is State.GIVEN_UP or (decision and decision.kind is Kind.NEVER):
        return True
    is_sent_back = decision is not None and decision.task == task.key
    return not is_sent_back and labels.current_id(store, task.frame) is not None


def _needs_task(
    store: Store, frame: str, decision: Decision, still_open: Sequence[Standing]
) -> bool:
    if decision.kind is Kind.FIRST:
        return frames.state_of(store, frame) == "pool"
    return all(x.key != decision.task for x in still_open)


def _publish(
    store: Store,
    tool: AnnotationTool,
    ranking: Sequence[str],
    still_open: Sequence[Standing],
    new: Sequence[PreparedTask],
) -> int:
    """Returns how many open tasks it ranked anew. Their old order holds until the new is whole."""
    name = store.state.prediction_version or ""
    is_served = name and tool.served_by() == name  # someone may have chosen another
    ranks = _slotted_in(ranking, still_open) if is_served else None
    if not ranking or (ranks and not new):
        return 0
    outranked = [] if ranks else still_open
    if not ranks:
        name = f"ranking-{uuid.uuid4().hex[:8]}"
        ranks = {key: (index + 1) / (len(ranking) + 1) for index, key in enumerate(ranking)}
    with store.transaction():
        tasks.set_ranking(store, {})  # if this push is cut short, the next one ranks again
    for batch in batched(new, _TASKS_PER_REQUEST):
        with store.transaction():
            for prepared in batch:
                tasks.record(store, task := prepared.task)
                if prepared.note:
                    decisions.set_task(store, task.frame, prepared.note, task.key)
        remote_ids = tool.send(batch, ranks, name)
        with store.transaction():
            for prepared, remote_id in zip(batch, remote_ids, strict=True):
                tasks.set_arrived(store, prepared.task.key, remote_id)
    tool.rerank(
        {x.remote_id: tasks.get(store, x.key) for x in outranked if x.remote_id}, ranks, name
    )
    tool.serve_by(name)
    with store.transaction():
        tasks.set_ranking(store, ranks)
        store.state.prediction_version = name
    return len(outranked)


def _slotted_in(ranking: Sequence[str], still_open: Sequence[Standing]) -> dict[str, float] | None:
    """Ranks for new tasks between those of the open ones, if these can stay as they are.

    That spares each top-up a copy of every open task's pre-annotations.
    """
    places = {key: place for place, key in enumerate(ranking)}
    fixed = sorted((places[x.key], math.nan if x.rank is None else x.rank) for x in still_open)
    at, known = zip((-1, 0), *fixed, (len(ranking), 1), strict=True)
    ranks = np.interp(range(-1, len(ranking) + 1), at, known)
    has_room = (np.diff(ranks) > _MIN_RANK_GAP).all()
    return dict(zip(ranking, ranks[1:-1].tolist(), strict=True)) if has_room else None

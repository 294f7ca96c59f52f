"""Topping up the annotators' queue, and keeping it in order of urgency."""

import math
import uuid
from collections.abc import Sequence
from functools import partial

from heal_label.batches import batched
from heal_label.loop import project
from heal_label.loop.annotation_tool import AnnotationTool, Assignment
from heal_label.loop.assignment import prepare, remove_unsent_pictures
from heal_label.loop.attempts import successes
from heal_label.loop.deliveries import await_arrivals
from heal_label.loop.pull import pull
from heal_label.loop.reports import Pushed
from heal_label.loop.score import score
from heal_label.progress import Progress
from heal_label.selection.first_batch import spread_out
from heal_label.workspace import frames, labels, overview, scores, tasks
from heal_label.workspace.store import Store
from heal_label.workspace.tasks import Standing, State

_TASKS_PER_REQUEST = 100
_OPEN = State.WAITING, State.SKIPPED, State.GIVEN_UP
_RANKING_FACT = "ranking"


def push(
    store: Store, tool: AnnotationTool, size: int, new_project: bool, progress: Progress
) -> Pushed:
    """Make `size` tasks wait, as far as the pool allows."""
    left_behind = project.take_last_labels(store, tool) if new_project else None
    address, can_score = project.open_for_push(store, tool, new_project), overview.can_score(store)
    await_arrivals(store, tool)
    remove_unsent_pictures(store)
    report = Pushed(address, without_model=not can_score, pulled=left_behind or pull(store, tool))
    still_open = [x for x in tasks.standings(store) if x.state in _OPEN]
    # No longer wanted. But someone may have the task open, so it only goes to the back.
    stale = {
        x.frame for x in still_open if x.state is State.GIVEN_UP or labels.current(store, x.frame)
    }
    waiting = sum(x.state is State.WAITING and x.frame not in stale for x in still_open)
    wanted = max(size - waiting, 0)

    if can_score:
        if overview.needs_scoring(store):
            report.problems += score(store, progress).problems
        candidates = list(scores.current(store, "pool"))
        report.unscored = len(scores.unscored(store, "pool"))
    else:
        frames.look_for_missing(store)
        states = frames.states_in_recording_order(store)
        candidates = [frame for frame in spread_out(list(states)) if states[frame] == "pool"]
    draw = partial(prepare, store)
    new = list(successes(store, draw, candidates, wanted, report.problems, progress, "Drawing"))

    urgency = scores.current(store, "queued") | dict.fromkeys(stale, -math.inf)
    urgency |= {x.task.frame: x.score for x in new if x.score is not None}
    frame_of = {x.key: x.frame for x in still_open} | {x.task.key: x.task.frame for x in new}
    ranking = sorted(frame_of, key=lambda key: -urgency.get(frame_of[key], -1))
    is_served = tool.served_by() == store.fact(_RANKING_FACT)  # someone may have chosen another
    if ranking != [x.key for x in still_open if x.rank is not None] or (ranking and not is_served):
        _publish(store, tool, ranking, still_open, new)
        report.reranked = len(still_open)
    with store.db:
        store.set_fact(overview.RANKED_BY_FACT, overview.current_scorer(store))
    report.pushed, report.waiting = len(new), waiting + len(new)
    return report


def _publish(
    store: Store,
    tool: AnnotationTool,
    ranking: Sequence[str],
    still_open: Sequence[Standing],
    new: Sequence[Assignment],
) -> None:
    """Annotators see the old order until the new one is whole."""
    name = f"ranking-{uuid.uuid4().hex[:8]}"
    ranks = {key: (index + 1) / (len(ranking) + 1) for index, key in enumerate(ranking)}
    with store.db:
        tasks.set_ranking(store, [])  # if this push is cut short, the next one ranks again
    for batch in batched(new, _TASKS_PER_REQUEST):
        with store.db:
            for assignment in batch:
                tasks.record(store, assignment.task)
        remote_ids = tool.send(batch, ranks, name)
        with store.db:
            for assignment, remote_id in zip(batch, remote_ids, strict=True):
                tasks.set_arrived(store, assignment.task.key, remote_id)
    tool.rerank(
        {x.remote_id: tasks.get(store, x.key) for x in still_open if x.remote_id}, ranks, name
    )
    tool.serve_by(name)
    with store.db:
        tasks.set_ranking(store, ranking)
        store.set_fact(_RANKING_FACT, name)

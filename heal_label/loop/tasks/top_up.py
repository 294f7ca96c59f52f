"""The tasks that a push adds to the queue."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from heal_label.loop import validation
from heal_label.loop.annotation_tool import PreparedTask
from heal_label.loop.failures import successes
from heal_label.loop.scoring.choosing import Budget, choose, usual_boxes
from heal_label.loop.scoring.pipeline import ScoringPipeline
from heal_label.loop.tasks.preparation import prepare
from heal_label.progress import Progress
from heal_label.workspace.records import frames, labels, score_versions, scores, tasks
from heal_label.workspace.records.tasks import Task
from heal_label.workspace.store import Store


def top_up(
    store: Store,
    budget: Budget,
    waiting: Sequence[str],
    called_for: Sequence[str],
    problems: list[str],
    progress: Progress,
) -> list[PreparedTask]:
    """What reviewers have called for, then validation frames, then the strategy's choice."""
    new, tried = list[PreparedTask](), set(called_for)
    usual = usual_boxes(store) if budget.is_in_boxes else 1

    def cost_of(task: Task) -> float:
        was_seen = task.based_on or scores.is_current(store, task.frame)
        return max(len(task.boxes), 1) if budget.is_in_boxes and was_seen else usual

    spent = (
        sum(cost_of(tasks.get(store, x)) for x in waiting) if budget.is_in_boxes else len(waiting)
    )

    def left() -> float:
        return max(budget.amount - spent - sum(cost_of(x.task) for x in new), 0)

    def draw(frame_ids: Sequence[str], count: int) -> None:
        unseen = [x for x in frame_ids[:count] if _gets_pre_annotations(store, x)]
        if unseen and score_versions.can_score(store):
            problems.extend(ScoringPipeline(store).catch_up(unseen, progress))
        attempt = partial(prepare, store, sparse=budget.sparse)
        new.extend(successes(store, attempt, frame_ids, count, problems, progress, "Drawing"))

    draw(called_for, len(called_for))
    reserved, owed = validation.due(store, int(left() / usual))
    draw([x for x in reserved if x not in tried], owed)
    while left():  # again only if a frame could not be read
        before, besides = len(new), [x.task.frame for x in new]
        chosen = choose(store, replace(budget, amount=left()), problems, progress, besides, tried)
        tried.update(chosen)
        draw(chosen, len(chosen))
        if len(new) - before == len(chosen):
            break
    return new


def _gets_pre_annotations(store: Store, frame_id: str) -> bool:
    is_unlabelled = labels.current_id(store, frame_id) is None
    return is_unlabelled and frames.get(store, frame_id).split == "train"

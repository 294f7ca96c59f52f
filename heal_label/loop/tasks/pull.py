"""Bringing finished work back as labels."""

import time
from functools import partial

from heal_label.errors import HealLabelError
from heal_label.loop.annotation_tool import AnnotationTool, TaskOutcome
from heal_label.loop.labels import submissions
from heal_label.loop.reports import Pulled
from heal_label.loop.tasks.adoption import adopt_tasks
from heal_label.loop.tasks.deliveries import recognise_arrivals
from heal_label.loop.tasks.write_back import write_back
from heal_label.workspace.records import frames, labels, scores, tasks
from heal_label.workspace.records.tasks import Standing, State, Task
from heal_label.workspace.store import Store

_LIST_ALL_EVERY_S = 3600


def pull(store: Store, tool: AnnotationTool, report: Pulled, is_thorough: bool = False) -> Pulled:
    """Adds to the report. The tool's project must be open.

    A thorough pull looks at all tasks, and not only at the recent ones.
    """
    # Now and then, since a change made while the tool's clock was behind does not look recent.
    is_thorough |= abs(time.time() - store.state.listed_all_at_s) > _LIST_ALL_EVERY_S
    known = _by_remote_id(store)
    live = {id_: x.remote_stamp for id_, x in known.items() if x.state is not State.GONE}
    stamps = tool.stamps({} if is_thorough else live)
    if stamps.keys() - known.keys():
        recognise_arrivals(store, tool, stamps)
        adopt_tasks(store, tool, stamps, report)
        known = _by_remote_id(store)

    # A listing that changes between two of its pages passes tasks over.
    unlisted = live.keys() - stamps.keys()
    deleted = set(filter(tool.is_deleted, unlisted))
    changed = {
        id_: tasks.get(store, x.key)
        for id_, x in known.items()
        if (id_ in stamps or id_ in unlisted) and id_ not in deleted
        if x.remote_stamp is None or x.remote_stamp != stamps.get(id_)
    }
    with store.transaction():
        # First, as the next listing may not show them again if this pull is cut short.
        tasks.set_unpulled(store, (task.key for task in changed.values()))
        for gone in (known[id_] for id_ in deleted):
            tasks.set_state(store, gone.key, State.GONE)
            if not labels.current(store, gone.frame):
                scores.mark_pool_changed(store)
                report.deleted += 1
        if is_thorough:
            store.state.listed_all_at_s = time.time()

    for outcome in tool.outcomes(changed, partial(submissions.reviews_of, store)):
        task, before = changed[outcome.task_id], known[outcome.task_id].state
        try:
            with store.transaction():
                state = _take(store, task, outcome, before, report)
                tasks.set_state(
                    store, task.key, state, stamps.get(outcome.task_id) or outcome.stamp
                )
        except HealLabelError as problem:  # the task stays unpulled, and is tried again next time
            report.problems.append(str(problem))
    write_back(store, tool, report)
    return report


def _by_remote_id(store: Store) -> dict[int, Standing]:
    return {x.remote_id: x for x in tasks.standings(store) if x.remote_id is not None}


def _take(store: Store, task: Task, outcome: TaskOutcome, before: State, report: Pulled) -> State:
    if outcome.problem:
        raise HealLabelError(outcome.problem)
    if outcome.submissions:
        submissions.take(store, task, outcome, report)
        return State.DONE
    if before is State.DONE:
        submissions.retract(store, task, f"Deleted from task {outcome.task_id}", report)
    if outcome.skips < store.settings.queue.max_skips:
        report.skipped += outcome.skips > 0
        return State.SKIPPED if outcome.skips else State.WAITING
    if before is not State.GIVEN_UP:
        report.given_up.append(f"{frames.get(store, task.frame).name} (task {outcome.task_id})")
    return State.GIVEN_UP

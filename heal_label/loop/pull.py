"""Bringing finished work back as labels."""

from collections.abc import Collection

from heal_label.errors import HealLabelError
from heal_label.loop.annotation_tool import AnnotationTool, Outcome
from heal_label.loop.lifting import lift
from heal_label.loop.reports import Pulled
from heal_label.workspace import frames, labels, tasks
from heal_label.workspace.store import Store
from heal_label.workspace.tasks import State


def pull(store: Store, tool: AnnotationTool) -> Pulled:
    """The tool's project must be open."""
    stamps, report = tool.stamps(), Pulled()
    _recognise_arrivals(store, tool, stamps)

    changed = {}
    with store.db:
        for known in tasks.standings(store):
            if known.remote_id in stamps:
                if known.remote_stamp != stamps[known.remote_id]:
                    changed[known.remote_id] = tasks.get(store, known.key)
            elif known.state is not State.GONE:
                report.deleted += known.state in (State.WAITING, State.SKIPPED)
                tasks.set_state(store, known.key, State.GONE)

    for outcome in tool.outcomes(changed):
        try:
            with store.db:
                _take(store, outcome, report)
        except HealLabelError as problem:  # the task stays unpulled, and is tried again next time
            report.problems.append(str(problem))
    return report


def _recognise_arrivals(store: Store, tool: AnnotationTool, remote_ids: Collection[int]) -> None:
    """Find the tasks of a push that ended before it heard their ids."""
    standings = tasks.standings(store)
    if unconfirmed := {known.key for known in standings if known.remote_id is None}:
        strangers = set(remote_ids) - {known.remote_id for known in standings}
        with store.db:
            for remote_id, key in tool.keys(strangers).items():
                if key in unconfirmed:
                    tasks.set_arrived(store, key, remote_id)


def _take(store: Store, outcome: Outcome, report: Pulled) -> None:
    task = outcome.task
    if outcome.problem:
        raise HealLabelError(outcome.problem)
    if outcome.boxes is None:
        tasks.set_state(
            store, task.key, State.SKIPPED if outcome.skipped else State.WAITING, outcome.stamp
        )
        report.skipped += outcome.skipped
        return

    points = frames.load_points(store, frames.get(store, task.frame))
    boxes, doubtful = lift(outcome.boxes, task.boxes, points)
    history = labels.history(store, task.frame)
    based_on = max((id_ for id_, x in history.items() if x.task == task.key), default=None)
    # A task's stamp also moves when someone else skips it, and that is no new label.
    if based_on is None or history[based_on].boxes != boxes:
        # A class that was added after the push has its button in every task.
        classes = tuple(dict.fromkeys([*task.classes, *boxes.labels.tolist()]))
        revision = labels.Revision(
            task.frame,
            boxes,
            task.region,
            classes,
            outcome.source,
            based_on,
            task.key,
            doubtful,
        )
        labels.append(store, revision)
        report.labels += 1
        report.boxes += len(boxes)
        report.doubtful_boxes += len(doubtful)
    tasks.set_state(store, task.key, State.DONE, outcome.stamp)

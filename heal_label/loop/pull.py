"""Bringing finished work back as labels."""

from heal_label.errors import HealLabelError
from heal_label.loop.annotation_tool import AnnotationTool, Outcome
from heal_label.loop.deliveries import recognise_arrivals
from heal_label.loop.lifting import lift
from heal_label.loop.reports import Pulled
from heal_label.workspace import frames, labels, tasks
from heal_label.workspace.store import Store
from heal_label.workspace.tasks import State


def pull(store: Store, tool: AnnotationTool) -> Pulled:
    """The tool's project must be open."""
    stamps, report = tool.stamps(), Pulled()
    recognise_arrivals(store, tool, stamps)

    known_tasks = {x.remote_id: x for x in tasks.standings(store) if x.remote_id is not None}
    unlisted = {id_ for id_, x in known_tasks.items() if x.state is not State.GONE} - stamps.keys()
    # Asked after by id, since a listing that changes between two of its pages passes tasks over.
    deleted = unlisted - tool.keys(unlisted).keys()
    passed_over = unlisted - deleted
    with store.db:
        for known in (known_tasks[id_] for id_ in deleted):
            report.deleted += known.state in (State.WAITING, State.SKIPPED)
            tasks.set_state(store, known.key, State.GONE)

    changed = {
        id_: tasks.get(store, known.key)
        for id_, known in known_tasks.items()
        if id_ in passed_over or stamps.get(id_, known.remote_stamp) != known.remote_stamp
    }
    for outcome in tool.outcomes(changed):
        try:
            with store.db:
                _take(store, outcome, report)
        except HealLabelError as problem:  # the task stays unpulled, and is tried again next time
            report.problems.append(str(problem))
    return report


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

"""What an annotator's submission, or its deletion, does to a frame's label."""

from dataclasses import replace

import numpy as np

from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import SAME_OBJECT_IOU, iou_bev
from heal_label.loop.annotation_tool import Submission, TaskOutcome
from heal_label.loop.labels.lifting import lift
from heal_label.loop.labels.precedence import Proposal
from heal_label.loop.labels.revising import history_of, revise
from heal_label.loop.reports import Pulled
from heal_label.selection.questions import rejected, untouched
from heal_label.workspace.records import frames, labels, tasks
from heal_label.workspace.records.labels import Origin, Revision
from heal_label.workspace.records.tasks import Task
from heal_label.workspace.store import Store


def reviews_of(store: Store, task: Task) -> dict[int, Boxes]:
    """The reviewers' revisions of its frame, as each is written into the task."""
    history = labels.history(store, task.frame)
    return {id_: x.boxes.of_classes(task.classes) for id_, x in history.items() if x.is_reviewed}


def take(store: Store, task: Task, outcome: TaskOutcome, report: Pulled) -> None:
    frame, history = frames.get(store, task.frame), history_of(store, task.frame)
    points, reviews = frames.load_points(store, frame), reviews_of(store, task)
    new_names, usual_names = store.renamed_classes(), store.usual_class_names()

    def is_partly_done(submission: Submission) -> bool:
        began_from = history.revisions.get(submission.review or 0, task)
        return began_from.is_partial if submission.is_partial is None else submission.is_partial

    def lifted(submission: Submission) -> tuple[Boxes, list[int]]:
        shown = reviews.get(submission.review, Boxes()) if submission.review else task.boxes
        drawn = [replace(x, label=usual_names.get(x.label, x.label)) for x in submission.boxes]
        boxes, doubtful = lift(drawn, shown, points)
        return boxes.renamed(new_names), doubtful

    # Of several annotators, one who has finished goes before one who has not.
    latest, *rivals = sorted(outcome.submissions, key=lambda x: not reviews and is_partly_done(x))
    (boxes, doubtful), is_partial = lifted(latest), is_partly_done(latest)
    own = (id_ for id_, x in history.standing.items() if x.task == task.key)
    base = max([task.based_on or 0, *own])
    echoes = [
        id_
        for id_, reviewed in reviews.items()
        if id_ > base and (reviewed, history.revisions[id_].is_partial) == (boxes, is_partial)
    ]
    # A review that a restored database lacks is newer than all that it has.
    up_to_review = [x for x in history.standing if x <= (latest.review or 0)]
    began_from = max(echoes or up_to_review or [task.based_on or 0])
    if history.is_corrected_since(began_from, task.key):
        tasks.set_written(store, task.key, None)  # so that the correction is written again
    if echoes:  # it is what we wrote
        return
    place = f"{frame.name} (task {outcome.task_id})"
    if not reviews and (count := max((_unmatched(boxes, lifted(x)[0]) for x in rivals), default=0)):
        report.disagreements[place] = count

    revision = Revision(
        task.frame,
        boxes,
        task.region,
        # A class that was added after the push has its button in every task.
        tuple(dict.fromkeys([*task.classes, *boxes.labels.tolist()])),
        Origin.ANNOTATOR,
        latest.source,
        based_on=max(base, began_from) or None,
        task=task.key,
        doubtful=doubtful,
        seconds=latest.seconds,
    )
    if is_partial:
        revision = _as_partial(revision, task, latest, history.revisions.get(began_from))
    kept = len(revision.boxes)
    if began_from:
        revision = _with_what_was_not_shown(revision, history.revisions[began_from], task)
    for added in revise(store, history, Proposal(revision, began_from)).values():
        if added.is_overruled:
            report.overruled.append(place)
            continue
        report.labels += 1
        report.boxes += kept
        report.doubtful_boxes += len(doubtful)
        report.partial += is_partial
        report.rejected_boxes += len(revision.rejected)
        report.unchecked_boxes += len(boxes) - kept


def retract(store: Store, task: Task, source: str, report: Pulled) -> None:
    """For a task whose submission has been deleted."""
    scope = task.region, task.classes
    emptied = Revision(task.frame, Boxes(), *scope, Origin.ANNOTATOR, source, task=task.key)
    proposal = Proposal(replace(emptied, is_retraction=True))
    if revise(store, history_of(store, task.frame), proposal):
        report.retracted += 1
    else:  # a reviewer's label stands, and is written into the task again
        tasks.set_written(store, task.key, None)


def _as_partial(
    revision: Revision, task: Task, submission: Submission, base: Revision | None
) -> Revision:
    shown = [base.boxes.of_classes(task.classes), base.rejected] if base else [task.boxes]
    gone = rejected(Boxes.concatenate(shown), revision.boxes)
    revision = replace(revision, is_partial=True, rejected=gone)
    if base or task.is_partial:
        return revision
    # Whoever stops halfway has not looked at all of the model's boxes.
    is_checked = np.array([x.is_checked for x in submission.boxes], bool)
    rows = np.flatnonzero(is_checked | ~untouched(revision.boxes, task.boxes)).tolist()
    doubtful = [rows.index(x) for x in revision.doubtful]
    return replace(revision, boxes=revision.boxes[rows], doubtful=doubtful)


def _with_what_was_not_shown(revision: Revision, base: Revision, task: Task) -> Revision:
    """An imported label may have other classes than the editor, and notes that it cannot show."""
    hidden = base.boxes.of_classes(set(base.boxes.labels) - set(task.classes))
    boxes = Boxes.concatenate([revision.boxes, hidden])
    classes = tuple(dict.fromkeys([*revision.classes, *base.classes]))
    return replace(revision, boxes=boxes, classes=classes, image_notes=base.notes_for(boxes))


def _unmatched(first: Boxes, second: Boxes) -> int:
    """How many boxes of either have none of their class in the same place in the other."""
    overlapping = iou_bev(first.geometry, second.geometry) > SAME_OBJECT_IOU
    same = overlapping & (first.labels[:, None] == second.labels)
    return int((~same.any(0)).sum() + (~same.any(1)).sum())

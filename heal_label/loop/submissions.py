"""What an annotator's submission, or its deletion, does to a frame's label."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import SAME_OBJECT_IOU, iou_bev
from heal_label.loop.annotation_tool import Outcome, Submission
from heal_label.loop.lifting import lift
from heal_label.loop.reports import Pulled
from heal_label.selection.questions import rejected, untouched
from heal_label.workspace import frames, labels, scores, tasks
from heal_label.workspace.classes import names_with_known_sizes, renamed
from heal_label.workspace.labels import Revision
from heal_label.workspace.store import Store
from heal_label.workspace.tasks import Task


def reviews_of(store: Store, task: Task) -> dict[int, Boxes]:
    """The reviewers' revisions of its frame, as each is written into the task."""
    history = labels.history(store, task.frame)
    return {id_: x.boxes.of_classes(task.classes) for id_, x in history.items() if x.is_reviewed}


def take(store: Store, task: Task, outcome: Outcome, report: Pulled) -> None:
    frame = frames.get(store, task.frame)
    points, reviews = frames.load_points(store, frame), reviews_of(store, task)
    history = labels.history(store, task.frame, with_overruled=True)
    new_names, usual_names = renamed(store.db), names_with_known_sizes(store.db)

    def is_partly_done(submission: Submission) -> bool:
        said = submission.is_partial
        return history.get(submission.review or 0, task).is_partial if said is None else said

    # Of several annotators, one who has finished goes before one who has not.
    latest, *rivals = sorted(outcome.submissions, key=lambda x: not reviews and is_partly_done(x))
    place = f"{frame.name} (task {outcome.task_id})"

    def lifted(submission: Submission) -> tuple[Boxes, list[int]]:
        shown = reviews.get(submission.review, Boxes()) if submission.review else task.boxes
        drawn = [replace(x, label=usual_names.get(x.label, x.label)) for x in submission.boxes]
        boxes, doubtful = lift(drawn, shown, points)
        return boxes.renamed(new_names), doubtful

    (boxes, doubtful), is_partial = lifted(latest), is_partly_done(latest)
    own = [id_ for id_, x in history.items() if x.task == task.key]
    base = max([task.based_on or 0, *(id_ for id_ in own if not history[id_].is_overruled)])
    alike = (
        id_ for id_, x in reviews.items() if (x, history[id_].is_partial) == (boxes, is_partial)
    )
    echoed = max((id_ for id_ in alike if id_ > base), default=0)
    # A review that a restored database lacks is newer than all that it has.
    up_to_review = (x for x in history if x <= (latest.review or 0) and not history[x].is_overruled)
    began_from = echoed or max(up_to_review, default=0) or task.based_on or 0
    if is_overruled := began_from < _last_correction(store, task, history):
        tasks.set_written(store, task.key, None)
    if echoed:  # it is what we wrote
        return
    if not reviews and (count := max((_unmatched(boxes, lifted(x)[0]) for x in rivals), default=0)):
        report.disagreements[place] = count

    # A class that was added after the push has its button in every task.
    classes = tuple(dict.fromkeys([*task.classes, *boxes.labels.tolist()]))
    revision = Revision(task.frame, boxes, task.region, classes, latest.source, doubtful=doubtful)
    if is_partial:
        revision = _as_partial(revision, task, latest, history.get(began_from))
        is_overruled |= _has_whole_label_from_elsewhere(store, task, began_from)
    kept = len(revision.boxes)
    if began_from:
        revision = _with_what_was_not_shown(revision, history[began_from], task)
    # A task's stamp also moves when someone else skips it, and that is no new label.
    if own and _says_the_same(history[own[-1]], revision):
        return
    revision = replace(revision, task=task.key, is_overruled=is_overruled, seconds=latest.seconds)
    labels.append(store, replace(revision, based_on=max(base, began_from) or None))
    if is_overruled:
        report.overruled.append(place)
    else:
        report.labels += 1
        report.boxes += kept
        report.doubtful_boxes += len(doubtful)
        report.partial += is_partial
        report.rejected_boxes += len(revision.rejected)
        report.unchecked_boxes += len(boxes) - kept


def retract(store: Store, task: Task, source: str, report: Pulled) -> None:
    """The frame goes back to the newest label that still stands, or to none."""
    history = labels.history(store, task.frame)
    if history[max(history)].is_reviewed:  # it does not depend on the annotation
        tasks.set_written(store, task.key, None)
        return
    retraction = Revision(
        task.frame,
        Boxes(),
        task.region,
        task.classes,
        source,
        max(history),
        task.key,
        is_retraction=True,
    )
    labels.append(store, retraction)
    report.retracted += 1
    is_withdrawn = {x.task: x.is_retraction for x in (*history.values(), retraction)}
    if standing := [id_ for id_, x in history.items() if not is_withdrawn[x.task]]:
        labels.append(store, replace(history[standing[-1]], based_on=standing[-1]))
    else:
        scores.mark_pool_changed(store)


def _last_correction(store: Store, task: Task, history: Mapping[int, Revision]) -> int:
    """A reviewer's own boxes, or the answer to a later task that a reviewer had asked for."""

    def is_correction(revision: Revision) -> bool:
        if revision.is_reviewed or revision.task in (None, task.key):
            return revision.is_reviewed and revision.source != labels.ACCEPTED
        asked_after = tasks.get(store, revision.task or "").based_on or 0
        return asked_after > (task.based_on or 0) and not revision.is_overruled

    return max((id_ for id_, x in history.items() if is_correction(x)), default=0)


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


def _has_whole_label_from_elsewhere(store: Store, task: Task, began_from: int) -> bool:
    if (label_id := labels.current_id(store, task.frame)) is None or label_id == began_from:
        return False
    label = labels.get(store, label_id)
    return not (label.is_partial or label.task == task.key or label.source == labels.ACCEPTED)


def _says_the_same(first: Revision, second: Revision) -> bool:
    one, other = ((x.boxes, x.source, x.is_partial, x.rejected) for x in (first, second))
    return one == other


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

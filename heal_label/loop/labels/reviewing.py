"""What a reviewer's labels and decisions do to the workspace.

None of it waits for the workspace's lock, which a training may hold for hours.
"""

from dataclasses import replace
from enum import StrEnum

from heal_label.detection.detector import Views
from heal_label.errors import HealLabelError
from heal_label.formats.files import is_plain
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors
from heal_label.loop.labels.precedence import Proposal
from heal_label.loop.labels.revising import history_of, revise
from heal_label.loop.scoring import predictions
from heal_label.selection.questions import rejected
from heal_label.workspace.listing import LABELLED
from heal_label.workspace.records import decisions, frames, labels, scores
from heal_label.workspace.records.decisions import Kind
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.records.labels import Origin
from heal_label.workspace.store import Store

ACCEPT, NONE, PARTIAL, COMPLETE = "accept", "none", "partial", "complete"


class Act(StrEnum):
    """What a reviewer has done with the boxes. Each value is the source that its revision shows."""

    EDITED = "Edited by a reviewer"
    CONFIRMED = "Confirmed by a reviewer"
    ACCEPTED = "A model's boxes, accepted by a reviewer"


def detections_to_show(store: Store, frame: Frame) -> Views | None:
    """No model may have a hand in the first label of a frame that will judge it."""
    if frame.split == "val" and labels.current_id(store, frame.id) is None:
        return None
    return scores.find_detections(store, frame.id)


def save(
    store: Store,
    frame_id: str,
    boxes: Boxes,
    based_on: int | None,
    act: Act,
    is_partial: bool | None = None,
    gone: Boxes | None = None,
) -> int:
    """Make these boxes the label, by default as whole as its base. Returns the revision's id.

    A partial one rejects what it has lost of its base, or else the boxes of `gone`.
    """
    frame, boxes = frames.get(store, frame_id), boxes.as_certain()
    base = None if based_on is None else labels.get(store, based_on)
    asked = base.classes if base else store.settings.classes
    known = {x for y in labels.history(store, frame_id, True).values() for x in y.classes}
    if unknown := set(boxes.labels.tolist()) - {*known, *store.settings.classes}:
        raise HealLabelError(f"{min(unknown)} is not among {', '.join(store.settings.classes)}.")
    revision = labels.Revision(
        frame_id,
        boxes,
        base.region if base else detectors.region_in(store, frame),
        tuple(dict.fromkeys([*asked, *boxes.labels.tolist()])),
        Origin.MODEL if act is Act.ACCEPTED else Origin.REVIEWER,
        act,
        based_on,
        image_notes=base.notes_for(boxes) if base else None,
    )
    if base and base.is_partial if is_partial is None else is_partial:
        if gone is None:
            gone = rejected(Boxes.concatenate([base.boxes, base.rejected] if base else []), boxes)
        revision = replace(revision, is_partial=True, rejected=gone)
    with store.transaction():
        decision = decisions.of_frame(store, frame_id)
        (revision_id,) = revise(store, history_of(store, frame_id), Proposal(revision))
        if act is Act.EDITED and decision and decision.kind is Kind.BACK and not decision.task:
            decisions.save(store, frame_id, Kind.BACK, decision.note)  # the note is still to go
    store.back_up_if_due()
    return revision_id


def decide(store: Store, frame_id: str, decision: str, note: str = "") -> None:
    """`decision` is a `Kind`, `ACCEPT`, `PARTIAL`, `COMPLETE`, or `NONE` to take one back."""
    frame, state = frames.get(store, frame_id), frames.state_of(store, frame_id)
    if decision not in (*(known := [*Kind, ACCEPT, PARTIAL, COMPLETE]), NONE):
        raise HealLabelError(f"A decision is {', '.join(known)} or {NONE}.")
    if objection := _objection(frame, state, decision, note := note.strip()):
        raise HealLabelError(objection)
    if decision in (ACCEPT, PARTIAL, COMPLETE):
        _accept(store, frame, None if decision == ACCEPT else decision == PARTIAL)
        return
    with store.transaction():
        if decision == NONE:
            _take_back(store, frame)
        else:
            decisions.save(store, frame_id, Kind(decision), note)
        store.state.has_new_decisions = True
        if state == "excluded":
            scores.mark_pool_changed(store)


def _take_back(store: Store, frame: Frame) -> None:
    if decisions.of_frame(store, frame.id):
        decisions.forget(store, frame.id)
    elif (label := labels.current(store, frame.id)) and label.origin is Origin.MODEL:
        based_on, source = labels.current_id(store, frame.id), "Taken back by a reviewer"
        scope = label.region, label.classes
        emptied = labels.Revision(frame.id, Boxes(), *scope, Origin.REVIEWER, source, based_on)
        revise(store, history_of(store, frame.id), Proposal(replace(emptied, is_retraction=True)))
    else:
        raise HealLabelError(f"There is no decision on {frame.name} to take back.")


def _objection(frame: Frame, state: str, decision: str, note: str) -> str | None:
    if decision == Kind.BACK:
        if state not in LABELLED:
            return f"{frame.name} has no label to send back."
        return None if note and is_plain(note) else "Say in one line what the annotator should fix."
    if note:
        return "Only a frame that is sent back takes a note."
    if decision in (PARTIAL, COMPLETE) and state not in LABELLED:
        return f"{frame.name} has no label to call {decision}."
    if decision in (Kind.FIRST, Kind.NEVER) and state in LABELLED:
        return f"{frame.name} is labelled already. To have it looked at again, send it back."
    if decision == Kind.FIRST and frame.split == "gap":
        return f"{frame.name} is too near a validation frame to be trained on."
    if decision == Kind.FIRST and state in ("skipped", "missing"):
        return f"{frame.name} is {state}, and cannot be sent. See `heal-label status`."
    return None


def act_of_accepting(store: Store, frame: Frame) -> Act:
    """What it means to take the boxes as they were shown."""
    if labels.current_id(store, frame.id) is not None:
        return Act.CONFIRMED
    if detections_to_show(store, frame) is None:
        cause = "Run `heal-label score`" if frame.split == "train" else "It is held out"
        raise HealLabelError(f"{frame.name} has no pre-annotations to accept. {cause}.")
    return Act.ACCEPTED


def _accept(store: Store, frame: Frame, is_partial: bool | None) -> None:
    act, label_id = act_of_accepting(store, frame), labels.current_id(store, frame.id)
    if label_id is None:
        boxes = predictions.pre_annotations(store, scores.detections(store, frame.id))
    else:
        boxes = (label := labels.get(store, label_id)).boxes
        if is_partial is not None and label.origin is Origin.MODEL:
            act = Act.ACCEPTED
    save(store, frame.id, boxes, label_id, act, is_partial)

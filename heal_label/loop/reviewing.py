"""What a reviewer's labels and decisions do to the workspace.

None of it waits for the workspace's lock, which a training may hold for hours.
"""

from dataclasses import replace

from heal_label.detection.detector import Views
from heal_label.errors import HealLabelError
from heal_label.formats.files import is_plain
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors, views
from heal_label.selection.questions import rejected
from heal_label.workspace import backups, decisions, frames, labels, scores
from heal_label.workspace.decisions import Kind
from heal_label.workspace.frames import Frame
from heal_label.workspace.listing import LABELLED
from heal_label.workspace.overview import DECIDED_FACT
from heal_label.workspace.store import Store

ACCEPT, NONE, PARTIAL, COMPLETE = "accept", "none", "partial", "complete"
EDITED, _CONFIRMED = "Edited by a reviewer", "Confirmed by a reviewer"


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
    source: str,
    is_partial: bool | None = None,
    gone: Boxes | None = None,
) -> int:
    """Make these boxes the label, by default as whole as its base. Returns the revision's id.

    A partial one rejects what it has lost of its base, or else the boxes of `gone`.
    """
    frame, boxes = frames.get(store, frame_id), Boxes(boxes.geometry, boxes.labels)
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
        source,
        based_on,
        image_notes=base.notes_for(boxes) if base else None,
        is_reviewed=True,
    )
    if base and base.is_partial if is_partial is None else is_partial:
        if gone is None:
            gone = rejected(Boxes.concatenate([base.boxes, base.rejected] if base else []), boxes)
        revision = replace(revision, is_partial=True, rejected=gone)
    with store.transaction():
        decision, revision_id = decisions.of_frame(store, frame_id), labels.append(store, revision)
        if source == EDITED and decision and decision.kind is Kind.BACK and not decision.task:
            decisions.save(store, frame_id, Kind.BACK, decision.note)  # the note is still to go
    backups.make_if_due(store.db, store.root)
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
        store.set_fact(DECIDED_FACT, True)
        if state == "excluded":
            scores.mark_pool_changed(store)


def _take_back(store: Store, frame: Frame) -> None:
    if decisions.of_frame(store, frame.id):
        decisions.forget(store, frame.id)
    elif (label := labels.current(store, frame.id)) and label.source == labels.ACCEPTED:
        based_on, source = labels.current_id(store, frame.id), "Taken back by a reviewer"
        emptied = labels.Revision(frame.id, Boxes(), label.region, label.classes, source, based_on)
        labels.append(store, replace(emptied, is_retraction=True))
        scores.mark_pool_changed(store)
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


def source_of_accepted(store: Store, frame: Frame) -> str:
    """Of a label that is the boxes as they were shown. No boxes at all might be no detections."""
    if labels.current_id(store, frame.id) is not None:
        return _CONFIRMED
    if detections_to_show(store, frame) is None:
        cause = "Run `heal-label score`" if frame.split == "train" else "It is held out"
        raise HealLabelError(f"{frame.name} has no pre-annotations to accept. {cause}.")
    return labels.ACCEPTED


def _accept(store: Store, frame: Frame, is_partial: bool | None) -> None:
    source, label_id = source_of_accepted(store, frame), labels.current_id(store, frame.id)
    if label_id is None:
        boxes = views.pre_annotations(store, scores.detections(store, frame.id))
    else:
        boxes = (label := labels.get(store, label_id)).boxes
        if is_partial is not None and label.source == labels.ACCEPTED:
            source = labels.ACCEPTED
    save(store, frame.id, boxes, label_id, source, is_partial)

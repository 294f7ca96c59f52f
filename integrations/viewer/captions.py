"""The words beside the picture."""

import math
from collections.abc import Iterator

from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import points_in_boxes
from heal_label.integrations.viewer.session import Session
from heal_label.rendering.pen import letter_of
from heal_label.review.case import Case
from heal_label.review.mistakes import Finding
from heal_label.workspace.listing import Row
from heal_label.workspace.records import frames
from heal_label.workspace.records.decisions import Kind

_DECISIONS = {
    Kind.FIRST: "To be sent first",
    Kind.NEVER: "Never to be sent",
    Kind.BACK: "Sent back",
}
_SPLITS = {"val": ", for validation", "gap": ", too near a validation frame to train on"}
_REVISIONS_SHOWN = 3
_NAME_WIDTH = 18


def title(session: Session) -> str:
    place = "not in the list" if session.index is None else f"{session.index + 1:,}"
    of = "" if session.index is None else f" of {len(session.listing):,}"
    return f"{session.case.frame.name}{' *' if session.editor.has_changes else ''} ({place}{of})"


def about_frame(session: Session) -> Iterator[str]:
    case, frame = session.case, session.case.frame
    state = frames.state_of(session.store, frame.id)
    yield f"{state.capitalize()}{_SPLITS.get(frame.split, '')}. Id {frame.short_id}."
    if state == "partial":
        yield "Objects may lack a box. Ctrl+Shift+P calls it complete."
    if decision := session.decision:
        yield _DECISIONS[decision.kind] + (f": {decision.note}" if decision.note else ".")
    if case.label_id is None and case.views:
        yield "The boxes are the model's pre-annotations."
    for id_, revision in list(case.history.items())[-_REVISIONS_SHOWN:]:
        role = " (overruled)" if revision.is_overruled else ""
        role = " (the label)" if id_ == case.label_id else role
        yield f"Revision {id_}{role}: {revision.source}"


def about_score(case: Case) -> str:
    if not case.heal or not case.views:
        if case.label_id is None and case.frame.split == "train":
            return "Not scored. `heal-label score` finds the model's boxes."
        return "No model has been over this frame."
    first, second = map(len, case.views)
    model = "The model" if case.is_score_current else "An earlier model"
    verdict = "They disagree on these, by share:" if case.conflicts else "They agree."
    seen = f"saw the scan twice, and found {first} and {second} objects"
    return f"HeAL {case.heal.value:.2f}. {model} {seen}. {verdict}"


def conflicts(case: Case) -> list[str]:
    return [
        f"{letter_of(index)}  {x.share:.0%}  {_object(x.boxes)}: {x.description}"
        for index, x in enumerate(case.conflicts)
    ]


def finding(found: Finding) -> str:
    number = "" if found.row is None else f"{found.row + 1}  "
    return f"{number}{_object(found.box)} {found.description}"


def about_selection(session: Session) -> str:
    editor = session.editor
    if editor.selected is None:
        return "Click a box to select it.\n \n "  # as many lines, so that nothing jumps
    box = editor.boxes[[editor.selected]]
    x, y, z, length, width, height, yaw = box.geometry[0]
    count = points_in_boxes(session.case.scan.points, box.geometry).sum()
    return (
        f"Box {editor.selected + 1}: {box.labels[0]}, {count:,} points\n"
        f"{length:.2f} × {width:.2f} × {height:.2f} m, heading {math.degrees(yaw):.0f}°\n"
        f"at {x:.2f}, {y:.2f}, {z:.2f} m"
    )


def list_row(index: int, row: Row) -> str:
    # The names of one recording differ at their ends.
    name = row.name if len(row.name) <= _NAME_WIDTH else f"..{row.name[2 - _NAME_WIDTH :]}"
    value = "-" if row.value is None else f"{row.value:.2f}"
    return "   ".join([f"{index + 1:02}", name, value, row.decision or row.state])


def _object(boxes: Boxes) -> str:
    return f"{boxes.labels[0]} at {math.hypot(*boxes.geometry[0, :2]):.0f} m"

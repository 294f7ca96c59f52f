"""What covers the window until it is answered."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import batched, zip_longest
from typing import Any

from open3d.visualization import gui

from heal_label.integrations.viewer.controls import MOUSE, Controls
from heal_label.integrations.viewer.gui import widgets
from heal_label.workspace.records.decisions import Kind

type _Answers = dict[str, tuple[str, Callable[[], object]]]
"""By key: its button's text, and what it does."""


@dataclass(frozen=True)
class Dialog:
    widget: Any
    answers: _Answers


def wanted(controls: Controls) -> Callable[[Controls, widgets.Act, int], Dialog] | None:
    if controls.session.held_back:
        return _unsaved
    return _note if controls.wants_note else _help if controls.wants_help else None


def _unsaved(controls: Controls, act: widgets.Act, em: int) -> Dialog:
    session = controls.session
    answers: _Answers = {
        "s": ("Save (S)", partial(session.go_on, save=True)),
        "d": ("Discard (D)", partial(session.go_on, save=False)),
        "escape": ("Stay (Esc)", partial(setattr, session, "held_back", None)),
    }
    return _dialog(act, em, answers, f"{session.case.frame.name} has unsaved edits.")


def _note(controls: Controls, act: widgets.Act, em: int) -> Dialog:
    field, close = gui.TextEdit(), partial(setattr, controls, "wants_note", False)
    field.placeholder_text = "Press Tab or click here, and type"

    def send() -> None:
        close()
        controls.session.decide(Kind.BACK, field.text_value)

    answers: _Answers = {"enter": ("Send back", send), "escape": ("Cancel", close)}
    return _dialog(act, em, answers, "What should the annotator fix?".ljust(120), field)


def _help(controls: Controls, act: widgets.Act, em: int) -> Dialog:
    meanings = MOUSE | {x.keys: x.meaning for x in controls.bindings}
    cells = [(f"{keys}  ", f"{meaning}      ") for keys, meaning in meanings.items()]
    halves = zip_longest(*batched(cells, (len(cells) + 1) // 2), fillvalue=("", ""))
    table = widgets.grid(em, 4, [text for left, right in halves for text in (*left, *right)])
    close = partial(setattr, controls, "wants_help", False)
    return _dialog(act, em, {"escape": ("Close (Esc)", close)}, table)


def _dialog(act: widgets.Act, em: int, answers: _Answers, *content: Any) -> Dialog:
    buttons = (widgets.button(text, partial(act, answer)) for text, answer in answers.values())
    widget = gui.Dialog("heal-label")
    widget.add_child(widgets.column(em, *content, widgets.row(em, *buttons), margin_em=1))
    return Dialog(widget, answers)

"""The right of the window: why the frame is here, and what to do with it."""

from functools import partial
from typing import Any

from open3d.visualization import gui

from heal_label.integrations.viewer import captions
from heal_label.integrations.viewer.controls import Controls
from heal_label.integrations.viewer.gui import widgets
from heal_label.rendering.pen import GLOW_COLOUR

_BUTTONS = (
    {"Save": "ctrl+s", "Undo": "ctrl+z", "Redo": "ctrl+y", "Add box": "m", "Help": "h"},
    {"Accept": "ctrl+a", "Send first": "ctrl+f", "Never send": "ctrl+n", "Send back": "ctrl+b"},
)
_MAX_ROWS = 7


class FramePanel:
    def __init__(self, controls: Controls, act: widgets.Act, em: int, title_font: int) -> None:
        self._controls, self._act = controls, act
        self._title, self._about, self._score, self._selection = (gui.Label("") for _ in range(4))
        self._title.font_id = title_font
        self._doubts = gui.Label("Likely mistakes:")
        self._doubts.text_color = widgets.colour_of(GLOW_COLOUR)
        self._findings, self._conflicts = gui.ListView(), gui.ListView()
        for spots in (self._findings, self._conflicts):
            spots.set_on_selection_changed(partial(self._on_spot, spots))
        self._buttons = {
            key: widgets.button(text, partial(act, partial(controls.press_key, key)), key.title())
            for row in _BUTTONS
            for text, key in row.items()
        }
        rows = (widgets.row(em, *(self._buttons[x] for x in row.values())) for row in _BUTTONS)
        self._finding_count = 0
        self.widget = widgets.column(
            em,
            self._title,
            *rows,
            self._about,
            self._selection,
            self._doubts,
            self._findings,
            self._score,
            self._conflicts,
        )

    def refresh(self) -> None:
        session, spot = self._controls.session, self._controls.spot
        self._selection.text = captions.about_selection(session)
        self._title.text = captions.title(session)
        if self._controls.drag:
            return
        self._about.text = "\n".join(captions.about_frame(session))
        self._score.text = captions.about_score(session.case)
        findings = list(map(captions.finding, session.findings))
        self._finding_count, self._doubts.visible = len(findings), bool(findings)
        _fill(self._findings, findings, spot)
        conflict = None if spot is None else spot - len(findings)
        _fill(self._conflicts, captions.conflicts(session.case), conflict)
        is_labelled = session.case.label_id is not None
        self._buttons["ctrl+s"].enabled = session.editor.has_changes
        self._buttons["ctrl+f"].enabled = self._buttons["ctrl+n"].enabled = not is_labelled
        self._buttons["ctrl+b"].enabled = is_labelled

    def _on_spot(self, spots: Any, *_: object) -> None:
        index = spots.selected_index + self._finding_count * (spots is self._conflicts)
        self._act(partial(self._controls.show_spot, index))


def _fill(spots: Any, texts: list[str], chosen: int | None) -> None:
    spots.set_items(list(map(widgets.as_item, texts)))
    spots.set_max_visible_items(min(len(texts), _MAX_ROWS))
    spots.selected_index = chosen if chosen in range(len(texts)) else -1
    spots.visible = bool(texts)

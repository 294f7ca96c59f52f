"""The left of the window: the filters, the ranked frames and the layers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from open3d.visualization import gui

from heal_label.integrations.viewer import captions
from heal_label.integrations.viewer.controls import Controls
from heal_label.integrations.viewer.gui import widgets
from heal_label.integrations.viewer.gui.changes import Changes
from heal_label.integrations.viewer.scene.display import Colouring, Layer
from heal_label.integrations.viewer.scene.viewpoint import Angle
from heal_label.review.filters import choices
from heal_label.workspace.records import models

_OTHER_ROWS_EM, _LIST_ROW_EM = 19.5, 1.25


class ListPanel:
    def __init__(self, controls: Controls, act: widgets.Act, em: int) -> None:
        self._controls, self._act, self._em, self._changed = controls, act, em, Changes()
        session, display = controls.session, controls.display
        options = choices(session.store.settings.classes, session.is_audit)
        rounds = range(max(models.next_round(session.store), (session.filters.round or 0) + 1))
        self._options: dict[str, Sequence[Any]] = {
            name: [None, *x] for name, x in [*options.items(), ("round", rounds)]
        }
        self._filters = {
            name: widgets.choice(["any", *map(str, x[1:])], partial(self._on_filter, name))
            for name, x in self._options.items()
        }
        self._list, self._first_row = gui.ListView(), 0
        self._list.set_on_selection_changed(self._on_row)
        self._layers = {x: gui.Checkbox(x) for x in Layer}
        for layer, box in self._layers.items():
            box.set_on_checked(lambda _, layer=layer: act(partial(display.toggle, layer)))
        self._colouring = widgets.choice(list(Colouring), self._on_colouring)
        titles = "State", "Class", "Cause", "Round"
        filters = [x for pair in zip(titles, self._filters.values(), strict=True) for x in pair]
        pages = (
            widgets.button(text, partial(act, partial(controls.press_key, key)), key)
            for text, key in (("Previous page", "pageup"), ("Next page", "pagedown"))
        )
        angles = (
            widgets.button(x.capitalize(), partial(act, partial(controls.show, x))) for x in Angle
        )
        self.widget = widgets.column(
            em,
            widgets.grid(em, 2, filters),
            self._list,
            widgets.row(em, *pages),
            widgets.grid(em, 2, [*self._layers.values()]),
            widgets.row(em, "Points by", self._colouring),
            widgets.row(em, *angles),
        )

    def fit(self, height_px: int) -> None:
        rows = max(int((height_px / self._em - _OTHER_ROWS_EM) / _LIST_ROW_EM), 3)
        self._controls.page_size = rows
        self._list.set_max_visible_items(rows)

    def refresh(self) -> None:
        session, display = self._controls.session, self._controls.display
        index, size = session.index, self._controls.page_size
        self._first_row = first = (index or 0) // size * size
        if self._changed("rows", session.listing, first, size, session.case, session.decision):
            rows = session.listing.rows(first, first + size)
            texts = (captions.list_row(i, x) for i, x in enumerate(rows, first))
            self._list.set_items(list(map(widgets.as_item, texts)))
        self._list.selected_index = -1 if index is None else index - first
        for name, box in self._filters.items():
            box.selected_index = self._options[name].index(getattr(session.filters, name))
        for layer, box in self._layers.items():
            box.checked = layer in display.layers
        self._colouring.selected_index = list(Colouring).index(display.colouring)

    def _on_filter(self, name: str, index: int) -> None:
        session = self._controls.session
        filters = replace(session.filters, **{name: self._options[name][index]})
        self._act(partial(session.filter, filters))

    def _on_row(self, *_: object) -> None:
        session, index = self._controls.session, self._first_row + self._list.selected_index
        if index != session.index:
            self._act(partial(session.go_to, index))

    def _on_colouring(self, index: int) -> None:
        self._act(partial(setattr, self._controls.display, "colouring", list(Colouring)[index]))

"""Open3D's widgets, made in one call each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import open3d as o3d
from open3d.visualization import gui
from PIL import Image

type Act = Callable[[Callable[[], object]], None]
"""Does something for the reviewer, and brings the window up to date."""


def column(em: int, *children: Any, margin_em: float = 0.5) -> Any:
    margin = round(margin_em * em)
    return _filled(gui.Vert(em // 3, gui.Margins(margin, margin, margin, margin)), children)


def row(em: int, *children: Any) -> Any:
    return _filled(gui.Horiz(em // 3), children)


def grid(em: int, columns: int, children: Sequence[Any]) -> Any:
    return _filled(gui.VGrid(columns, em // 4), children)


def button(text: str, on_click: Callable[[], None], tooltip: str = "") -> Any:
    made = gui.Button(text)
    made.horizontal_padding_em, made.vertical_padding_em, made.tooltip = 0.5, 0.15, tooltip
    made.set_on_clicked(on_click)
    return made


def choice(options: Sequence[str], on_choice: Callable[[int], None]) -> Any:
    made = gui.Combobox()
    for option in options:
        made.add_item(as_item(option))
    made.set_on_selection_changed(lambda _, index: on_choice(index))
    return made


def as_item(text: str) -> str:
    """In a list, all after "##" would be taken for an id, and hidden."""
    return text.replace("#", "# ") if "##" in text else text


def image_of(picture: Image.Image) -> Any:
    return o3d.geometry.Image(np.array(picture))


def colour_of(rgb: Sequence[int]) -> Any:
    return gui.Color(*(x / 255 for x in rgb))


def _filled(layout: Any, children: Sequence[Any]) -> Any:
    for child in children:
        layout.add_child(gui.Label(child) if isinstance(child, str) else child)
    return layout

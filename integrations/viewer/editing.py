"""Changing a frame's boxes, with undo."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import FOOTPRINT, Boxes, axes_of, wrap_angle
from heal_label.geometry.fitting import fit_height

_MIN_SIDE_M = 0.1


class _State(NamedTuple):
    boxes: Boxes
    selected: int | None


class Editor:
    """What acts on the selected box does nothing while there is none."""

    def __init__(self, boxes: Boxes) -> None:
        self.boxes = self.saved = boxes
        self.selected: int | None = None
        self._past: list[_State] = []
        self._future: list[_State] = []
        self._gesture: object = None

    @property
    def has_changes(self) -> bool:
        return self.boxes != self.saved

    @property
    def box(self) -> Floats | None:
        """The selected one's geometry."""
        return None if self.selected is None else self.boxes.geometry[self.selected]

    def select_next(self, step: int) -> None:
        if self.boxes:
            before = min(-step, 0) if self.selected is None else self.selected
            self.selected = (before + step) % len(self.boxes)

    def move(self, axis: int, by_m: float) -> None:
        """Along the box's own axes: ahead, left or up."""
        if (box := self.box) is not None:
            self.reshape(moved(box, by_m * axes_of(box)[axis]))

    def resize(self, axis: int, by_m: float) -> None:
        """About its centre, except that it stays on the ground."""
        if (box := self.box) is not None:
            grown = with_face_moved(box, axis, 1, by_m)
            self.reshape(grown if axis == 2 else np.r_[box[:3], grown[3:]])

    def turn(self, by_rad: float) -> None:
        if (box := self.box) is not None:
            self.reshape(turned(box, by_rad))

    def flip(self) -> None:
        self.turn(math.pi)

    def fit_height(self, points: Points, usual_names: Mapping[str, str]) -> None:
        if (box := self.box) is not None:
            fitted, label = box.copy(), str(self.boxes.labels[self.selected])
            fitted[[2, 5]] = fit_height(
                points, box[FOOTPRINT].tolist(), usual_names.get(label, label)
            )
            self.reshape(fitted)

    def reshape(self, box: Floats, gesture: object = None) -> None:
        """Steps that name the same gesture, such as one drag, are undone together."""
        geometry = self.boxes.geometry.copy()
        geometry[self.selected] = box
        self._change(self.boxes.with_geometry(geometry), self.selected, gesture)

    def relabel(self, label: str) -> None:
        if self.selected is not None:
            names = self.boxes.labels.tolist()
            names[self.selected] = label
            self._change(self.boxes.with_labels(names), self.selected)

    def delete(self) -> None:
        if self.selected is not None:
            self._change(self.boxes[np.arange(len(self.boxes)) != self.selected], None)

    def add(self, box: Boxes) -> None:
        self._change(Boxes.concatenate([self.boxes, box]), len(self.boxes))

    def replace_all(self, boxes: Boxes) -> None:
        self._change(boxes, None)

    def undo(self) -> None:
        self._travel(self._past, self._future)

    def redo(self) -> None:
        self._travel(self._future, self._past)

    def _change(self, boxes: Boxes, selected: int | None, gesture: object = None) -> None:
        if boxes == self.boxes:
            return
        if gesture is None or gesture is not self._gesture:
            self._past.append(_State(self.boxes, self.selected))
        self.boxes, self.selected, self._future, self._gesture = boxes, selected, [], gesture

    def _travel(self, source: list[_State], target: list[_State]) -> None:
        if source:
            target.append(_State(self.boxes, self.selected))
            (self.boxes, self.selected), self._gesture = source.pop(), None


def moved(box: Floats, by_m: Floats) -> Floats:
    return np.concatenate([box[:3] + by_m, box[3:]])


def turned(box: Floats, by_rad: float) -> Floats:
    return np.append(box[:6], wrap_angle(box[6] + by_rad))


def with_face_moved(box: Floats, axis: int, side: int, outwards_m: float) -> Floats:
    """`side` is 1 or -1. The opposite face stays where it is."""
    outwards_m = max(outwards_m, min(_MIN_SIDE_M - box[3 + axis], 0))
    grown = moved(box, side * outwards_m / 2 * axes_of(box)[axis])
    grown[3 + axis] += outwards_m
    return grown

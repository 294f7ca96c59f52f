"""What each key and each move of the mouse does."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.integrations.viewer.scene import pointing
from heal_label.integrations.viewer.scene.display import Display, Layer
from heal_label.integrations.viewer.scene.viewpoint import Angle
from heal_label.integrations.viewer.session import Session
from heal_label.workspace.records.decisions import Kind

_STEP_M, _STEP_RAD = 0.05, math.radians(1)
_ZOOM_PER_NOTCH = 0.85
_CLICK_PX = 4

MOUSE = {
    "Drag": "Orbit; with the right button or Shift, pan",
    "Wheel": "Zoom",
    "Click": "Select a box",
    "Drag the selected box": "Move it; by a face's dot, resize; by the arrow's, turn",
}


@dataclass(frozen=True)
class Binding:
    keys: str
    meaning: str
    actions: tuple[Callable[[], object], ...]
    """One for each key."""

    @property
    def by_key(self) -> dict[str, Callable[[], object]]:
        """In "Shift+W S", the Shift goes with both."""
        modifier, plus, keys = self.keys.rpartition("+")
        names = (f"{modifier}{plus}{x}".lower() for x in keys.split())
        return dict(zip(names, self.actions, strict=False))


class Controls:
    def __init__(self, session: Session, display: Display) -> None:
        self.session, self.display = session, display
        self.is_adding = self.wants_help = self.wants_note = False
        self.page_size = 20
        self.spot: int | None = None
        """Which of `spots` the reviewer has chosen."""
        self.drag: pointing.Drag | None = None
        self._pressed_px: Floats | None = None
        self._last_px: Floats = np.zeros(2)
        self._is_panning = self._has_moved = False
        self._framed: str | None = None
        self.bindings = list(self._bindings())
        self._actions = {key: x for binding in self.bindings for key, x in binding.by_key.items()}

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Around all that a reviewer does: a failure becomes a message, a new frame is framed."""
        try:
            yield
        except HealLabelError as problem:
            self.session.message = str(problem)
        if self._framed != self.session.case.frame.id:
            self._framed, self.spot, self.drag = self.session.case.frame.id, None, None
            self.show_scene(at_once=True)

    def press_key(self, name: str) -> None:
        """Such as "w", "ctrl+s" or "pagedown"."""
        if (action := self._actions.get(name)) and self._pressed_px is None:
            with self.acting():
                action()

    @property
    def spots(self) -> list[tuple[Boxes, int | None]]:
        """The likely mistakes, then the conflicts. Each has the row of its box, if it has one."""
        findings = [(x.box, x.row) for x in self.session.findings]
        boxes = self.session.editor.boxes
        return findings + [(x.boxes, x.row_among(boxes)) for x in self.session.case.conflicts]

    def show_spot(self, index: int) -> None:
        if spots := self.spots:
            self.spot = index % len(spots)
            self.session.editor.selected = spots[self.spot][1]
            self.show(self.display.angle)

    def show(self, angle: Angle) -> None:
        """The selected box, or else the chosen spot, or else the scene."""
        self.display.angle, box, spots = angle, self.session.editor.box, self.spots
        if box is None and self.spot is not None and self.spot < len(spots):
            box = spots[self.spot][0].geometry[0]
        if box is None:
            self.show_scene()
        else:
            self.display.fly_to(self.display.of_object(box))

    def show_scene(self, at_once: bool = False) -> None:
        case, display = self.session.case, self.display
        if at_once and display.angle in (Angle.SIDE, Angle.FRONT):  # they suit only one object
            display.angle = Angle.OBLIQUE
        marked = Boxes.concatenate([self.session.editor.boxes, *(x for x, _ in self.spots)])
        (display.jump_to if at_once else display.fly_to)(display.of_scene(case.scan, marked))

    def press(self, pixel: Floats, is_panning: bool) -> None:
        self._pressed_px = self._last_px = pixel
        self._is_panning, self._has_moved = is_panning, False
        box, viewpoint = self.session.editor.box, self.display.viewpoint
        if box is None or is_panning or self.is_adding or Layer.BOXES not in self.display.layers:
            return
        handle = pointing.handle_at(pixel, box, viewpoint)
        if handle or pointing.boxes_at(pixel, box[None], viewpoint):
            self.drag = pointing.Drag(box, handle, pixel, viewpoint)

    def move(self, pixel: Floats) -> None:
        if self._pressed_px is None:
            return
        self._has_moved |= math.dist(pixel, self._pressed_px) > _CLICK_PX
        if not self._has_moved:
            return
        viewpoint, by_px, self._last_px = self.display.viewpoint, pixel - self._last_px, pixel
        if self.drag is None:
            self.display.jump_to(
                (viewpoint.panned if self._is_panning else viewpoint.orbited)(by_px)
            )
        elif (box := self.drag.box_for(pixel)) is not None:
            self.session.editor.reshape(box, gesture=self.drag)

    def release(self, pixel: Floats) -> None:
        self.move(pixel)
        is_click = self._pressed_px is not None and not (self._has_moved or self._is_panning)
        was_on_handle = self.drag and self.drag.handle
        self._pressed_px = self.drag = None
        if is_click and not was_on_handle:
            with self.acting():
                (self._add_at if self.is_adding else self._select_at)(pixel)

    def scroll(self, pixel: Floats, notches: float) -> None:
        self.display.jump_to(self.display.viewpoint.zoomed(_ZOOM_PER_NOTCH**notches, pixel))

    def toggle_adding(self) -> None:
        self.is_adding = not self.is_adding
        self.session.message = "Click on a point of the object." if self.is_adding else ""
        if self.is_adding:
            self.session.prepare_to_add()

    def send_back(self) -> None:
        """Or, if it is to go back already, no longer."""
        decision = self.session.decision
        if self.session.case.label_id is None or (decision and decision.kind is Kind.BACK):
            self.session.decide(Kind.BACK)
        else:
            self.wants_note = True

    def _select_at(self, pixel: Floats) -> None:
        """Another click in the same place reaches the box behind."""
        editor, is_shown = self.session.editor, Layer.BOXES in self.display.layers
        rows = pointing.boxes_at(pixel, editor.boxes.geometry, self.display.viewpoint) * is_shown
        behind = rows[rows.index(editor.selected) + 1 :] if editor.selected in rows else []
        editor.selected, self.spot = next(iter(behind + rows), None), None

    def _add_at(self, pixel: Floats) -> None:
        xyz_m = pointing.point_at(pixel, self.session.case.scan.points, self.display.viewpoint)
        if xyz_m is None:
            raise HealLabelError("There is no point there. Click on one of the object's.")
        self.session.add_at(xyz_m)
        self.display.layers |= {Layer.BOXES}
        self.toggle_adding()

    def _next_box(self, step: int) -> None:
        self.session.editor.select_next(step)
        self.spot = None
        self.show(self.display.angle)

    def _next_spot(self, step: int) -> None:
        self.show_spot(min(step, 0) if self.spot is None else self.spot + step)

    def _let_go(self) -> None:
        self.session.editor.selected, self.spot, self.is_adding = None, None, False
        self.session.message = ""

    def _overview(self) -> None:
        self.display.angle = Angle.OBLIQUE
        self.show_scene()

    def _relabel(self, index: int) -> None:
        for label in self.session.store.settings.classes[index : index + 1]:
            self.session.editor.relabel(label)

    def _take_submission(self) -> None:
        if (submission := self.session.case.submission) is None:
            raise HealLabelError("No annotator has labelled this frame.")
        self.session.editor.replace_all(submission.boxes)

    def _bindings(self) -> Iterator[Binding]:
        session, display = self.session, self.display

        def bind(keys: str, meaning: str, act: Callable[..., object], *values: object) -> Binding:
            """With values, each key has one of them. Without, the keys are alike."""
            actions = tuple(partial(act, x) for x in values)
            return Binding(keys, meaning, actions or (act,) * len(keys.split()))

        def nudge(step: tuple[int, int]) -> None:
            session.editor.move(step[0], step[1] * _STEP_M)

        def grow(step: tuple[int, int]) -> None:
            session.editor.resize(step[0], step[1] * _STEP_M)

        steps = [(axis, sign) for axis in range(3) for sign in (1, -1)]
        yield bind("N P Down Up", "Next and previous frame", session.step, 1, -1, 1, -1)
        yield bind(
            "PageDown PageUp",
            "Next and previous page of the list",
            lambda x: session.step(x * self.page_size),
            1,
            -1,
        )
        yield bind(
            "C V", "Fly to the next and previous mistake or conflict", self._next_spot, 1, -1
        )
        yield bind("Right Left", "Fly to the next and previous box", self._next_box, 1, -1)
        yield bind("T Y U I", "From the top, side, front and sensor", self.show, *list(Angle)[:4])
        yield bind("O", "The whole scene", self._overview)
        yield bind(
            "K", "Colour the points by height, intensity or conflict", display.next_colouring
        )
        yield bind("Shift+1 2 3 4 5 6", "Show or hide a layer", display.toggle, *Layer)
        yield bind("W S A D R F", "Move ahead, back, left, right, up, down by 5 cm", nudge, *steps)
        yield bind(
            "Shift+W S A D R F", "Longer, shorter, wider, narrower, taller, lower", grow, *steps
        )
        yield bind(
            "Q E",
            "Turn left and right by 1°",
            lambda x: session.editor.turn(x),
            _STEP_RAD,
            -_STEP_RAD,
        )
        yield bind("X", "Flip the heading", lambda: session.editor.flip())
        yield bind(
            "G",
            "Fit z and height to the points",
            lambda: session.editor.fit_height(session.case.scan.points, session.case.usual_names),
        )
        yield bind("1 2 3 4 5 6 7 8 9", "Change the class", self._relabel, *range(9))
        yield bind("Delete Backspace", "Delete the box", lambda: session.editor.delete())
        yield bind("M", "Add a box with the next click", self.toggle_adding)
        yield bind("Escape", "Select nothing", self._let_go)
        yield bind("Ctrl+Z", "Undo", lambda: session.editor.undo())
        yield bind("Ctrl+Y", "Redo", lambda: session.editor.redo())
        yield bind("Ctrl+R", "Go back to the annotator's boxes", self._take_submission)
        yield bind("Ctrl+S", "Save", session.save)
        yield bind("Ctrl+A", "Accept the boxes as they are", session.accept)
        yield bind("Ctrl+P", "Save as partly labelled", session.save_as_partial)
        yield bind("Ctrl+Shift+P", "Save a partial label as complete", session.save_as_complete)
        yield bind("Ctrl+F N", "Send first; never send", session.decide, Kind.FIRST, Kind.NEVER)
        yield bind("Ctrl+B", "Send back with a note", self.send_back)
        yield bind("H F1", "Help", lambda: setattr(self, "wants_help", True))
        yield bind("Ctrl+Q", "Quit", session.end)

"""The window: it lays the parts out, hands events to the controls, and shows what they did."""

import signal
from collections.abc import Callable
from typing import Any

import numpy as np
from open3d.visualization import gui, rendering

from heal_label.integrations.viewer import captions
from heal_label.integrations.viewer.controls import Controls
from heal_label.integrations.viewer.gui import dialogs, widgets
from heal_label.integrations.viewer.gui.changes import Changes
from heal_label.integrations.viewer.gui.frame_panel import FramePanel
from heal_label.integrations.viewer.gui.list_panel import ListPanel
from heal_label.integrations.viewer.gui.stage import Stage
from heal_label.integrations.viewer.requirements import screen_px
from heal_label.integrations.viewer.scene import drawing
from heal_label.integrations.viewer.scene.display import Layer
from heal_label.integrations.viewer.scene.legend import draw_legend

_SIZE_PX, _FRAME_PX = (1560, 900), (0, 50)
_LIST_EM, _FRAME_EM, _MESSAGE_EM = 20, 25, 2
_PHOTO_SHARE = 0.27
_MODIFIERS = {
    **dict.fromkeys(["LEFT_CONTROL", "RIGHT_CONTROL", "META"], "ctrl"),
    **dict.fromkeys(["LEFT_SHIFT", "RIGHT_SHIFT"], "shift"),
}
_KEY_NAMES = {
    int(key): _MODIFIERS.get(name, name.replace("_", "").lower())
    for name, key in gui.KeyName.__members__.items()
} | {ord(x): x for x in "0123456789"}


def run(controls: Controls) -> None:
    """Until the reviewer leaves."""
    window = Window(controls)
    # Ctrl-C in the terminal asks about unsaved edits too.
    before = signal.signal(signal.SIGINT, lambda *_: window.ask_to_close())
    try:
        while not controls.session.is_over:
            window.tick()
    finally:
        signal.signal(signal.SIGINT, before)
        window.close()


class Window:
    def __init__(self, controls: Controls) -> None:
        self._app = app = gui.Application.instance
        app.initialize()
        title_font = app.add_font(gui.FontDescription(style=gui.FontStyle.BOLD, point_size=20))
        size_px = np.minimum(_SIZE_PX, np.subtract(screen_px() or (9999, 9999), _FRAME_PX))
        self._window = window = app.create_window("heal-label", *size_px.tolist())
        self._controls, self._changed, em = controls, Changes(), window.theme.font_size
        self._view = gui.SceneWidget()
        self._view.scene = rendering.Open3DScene(window.renderer)
        self._view.enable_scene_caching(True)
        self._stage = Stage(self._view.scene, window.scaling)
        self._list = ListPanel(controls, self.act, em)
        self._frame = FramePanel(controls, self.act, em, title_font)
        self._photo, self._legend, self._message = (
            gui.ImageWidget(),
            gui.ImageWidget(),
            gui.Label(""),
        )
        self._footer = widgets.column(em, self._message, margin_em=0.4)
        self._photo_aspect, self._legend_px = 0.0, 0
        self._captions: list[Any] = []
        self._dialog: dialogs.Dialog | None = None
        self._held: set[str] = set()
        self._is_asked_to_close = self._is_closing = False
        self._is_stale = True
        for part in (self._view, self._list.widget, self._frame.widget, self._footer):
            window.add_child(part)
        for picture in (self._photo, self._legend):
            picture.background_color = widgets.colour_of(drawing.BACKGROUND)
            window.add_child(picture)
        window.set_on_key(self._on_key)
        window.set_on_close(self._on_close)
        window.set_on_layout(lambda _: self._lay_out())
        self._view.set_on_mouse(self._on_mouse)
        self._refresh_pictures()
        self._lay_out()
        self.act(lambda: None)

    def act(self, action: Callable[[], object]) -> None:
        with self._controls.acting():
            action()
        self._is_stale = True

    def tick(self) -> None:
        """Take the events that wait, and only then show what they have changed."""
        self._app.run_one_tick()
        if self._is_asked_to_close:
            self._is_asked_to_close = False
            self.act(
                self._dialog.answers["escape"][1] if self._dialog else self._controls.session.end
            )
        has_news, is_flying = self._controls.session.take_news(), self._controls.display.advance()
        if has_news or is_flying or self._is_stale:
            self.refresh()

    def refresh(self) -> None:
        controls, session, self._is_stale = self._controls, self._controls.session, False
        self._refresh_pictures()
        self._lay_out()
        self._list.refresh()
        self._frame.refresh()
        self._message.text = session.message or "Press H for the keys."
        self._window.title = f"heal-label: {captions.title(session)}"
        if self._stage.show(session.case, session.editor, controls.display):
            self._view.force_redraw()
        self._refresh_captions()
        if self._changed("dialog", make := dialogs.wanted(controls)):
            if self._dialog:
                self._window.close_dialog()
            self._dialog = make and make(controls, self.act, self._window.theme.font_size)
            if self._dialog:
                self._window.show_dialog(self._dialog.widget)
        self._window.set_needs_layout()
        self._window.post_redraw()

    def ask_to_close(self) -> None:
        self._is_asked_to_close = True

    def close(self) -> None:
        """Open3D crashes at exit if a window is left open."""
        self._is_closing = True
        self._window.close()
        while self._app.run_one_tick():
            pass

    def _refresh_pictures(self) -> None:
        session, display, em = self._controls.session, self._controls.display, self._em
        is_wanted = Layer.PHOTO in display.layers
        if not self._controls.drag and self._changed(
            "photo", session.case, session.editor.boxes, is_wanted
        ):
            photo = session.case.photo(session.editor.boxes) if is_wanted else None
            self._photo.visible = photo is not None
            self._photo_aspect = photo.width / photo.height if photo else 0
            if photo:
                self._photo.update_image(widgets.image_of(photo))
        width_px = self._middle_width_px
        if self._changed("legend", session.case, display.layers, display.colouring, width_px):
            legend = draw_legend(session.case, display, width_px, round(0.85 * em))
            self._legend.update_image(widgets.image_of(legend))
            self._legend_px = legend.height

    def _refresh_captions(self) -> None:
        session, display = self._controls.session, self._controls.display
        for caption in self._captions:
            self._view.remove_3d_label(caption)
        findings = [] if self._controls.drag else session.findings
        self._captions = []
        viewpoint, em = display.viewpoint, self._em
        for x in drawing.captions(session.case, session.editor.boxes, findings, display, em):
            corner_px = x.place_px - [len(x.text) * em / 4.5, em / 2]
            place_m = viewpoint.eye_m + viewpoint.distance_m * viewpoint.ray(corner_px)
            self._captions.append(self._view.add_3d_label(place_m, x.text))
            self._captions[-1].color = widgets.colour_of(x.colour)

    @property
    def _em(self) -> int:
        return int(self._window.theme.font_size)

    @property
    def _middle_width_px(self) -> int:
        return max(
            int(self._window.content_rect.width) - (_LIST_EM + _FRAME_EM) * self._em, self._em
        )

    def _lay_out(self) -> None:
        whole, em, width = self._window.content_rect, self._em, self._middle_width_px
        left, height = _LIST_EM * em, max(whole.height - _MESSAGE_EM * em, 4 * em)
        photo = self._photo_aspect and round(min(width / self._photo_aspect, _PHOTO_SHARE * height))
        scene = max(height - photo - self._legend_px, em)
        # The scene comes first, as Open3D misplaces the captions of one that starts lower.
        self._view.frame = gui.Rect(left, 0, width, scene)
        self._legend.frame = gui.Rect(left, scene, width, self._legend_px)
        self._photo.frame = gui.Rect(left, height - int(photo), width, int(photo))
        self._list.widget.frame = gui.Rect(0, 0, left, height)
        self._frame.widget.frame = gui.Rect(left + width, 0, _FRAME_EM * em, height)
        self._footer.frame = gui.Rect(0, height, whole.width, _MESSAGE_EM * em)
        self._list.fit(height)
        if self._changed("size", width, scene):
            self._controls.display.resize((width, int(scene)))
            self._is_stale = True

    def _on_key(self, event: Any) -> bool:
        name, is_down = _KEY_NAMES.get(event.key, ""), event.type == gui.KeyEvent.Type.DOWN
        if name == "escape":  # which Open3D has just taken for a wish to close
            self._is_asked_to_close = False
        if name in _MODIFIERS.values():
            self._held = self._held | {name} if is_down else self._held - {name}
        elif make := dialogs.wanted(self._controls):
            dialog = self._dialog or make(self._controls, self.act, self._em)
            # A text field keeps the press of Enter to itself.
            if name in dialog.answers and is_down != (name == "enter") and not event.is_repeat:
                self.act(dialog.answers[name][1])
        elif is_down:
            self.act(lambda: self._controls.press_key("+".join([*sorted(self._held), name])))
        return True

    def _on_mouse(self, event: Any) -> Any:
        controls, kinds, frame = self._controls, gui.MouseEvent.Type, self._view.frame
        pixel = np.array([event.x - frame.x, event.y - frame.y], float)
        if event.type == kinds.BUTTON_DOWN:
            is_left = event.is_button_down(gui.MouseButton.LEFT)
            controls.press(pixel, not is_left or event.is_modifier_down(gui.KeyModifier.SHIFT))
        elif event.type == kinds.DRAG:
            controls.move(pixel)
        elif event.type == kinds.BUTTON_UP:
            controls.release(pixel)
        elif event.type == kinds.WHEEL:
            controls.scroll(pixel, float(np.sign(event.wheel_dy)))
        self._is_stale |= event.type != kinds.MOVE
        return gui.Widget.EventCallbackResult.CONSUMED

    def _on_close(self) -> bool:
        self.ask_to_close()
        return self._is_closing

"""A frame as a picture, for machines with no display."""

import textwrap
from pathlib import Path

import numpy as np
from open3d.visualization import rendering
from PIL import Image, ImageDraw, PngImagePlugin

from heal_label.errors import HealLabelError
from heal_label.formats.destination import head_of
from heal_label.formats.files import replacing
from heal_label.integrations.viewer import captions
from heal_label.integrations.viewer.controls import Controls
from heal_label.integrations.viewer.gui.stage import Stage
from heal_label.integrations.viewer.scene import drawing
from heal_label.integrations.viewer.scene.legend import draw_legend
from heal_label.integrations.viewer.session import Session
from heal_label.rendering.pen import GLOW_COLOUR, font
from heal_label.workspace.records import exports

_SCENE_PX, _PANEL_PX, _TEXT_PX = (1140, 860), 460, 16
_PANEL_COLOUR, _TEXT_COLOUR = (32, 35, 42), (220, 224, 232)
_LINE_LENGTH = 52


def save_screenshot(controls: Controls, path: Path) -> None:
    session, display, case = controls.session, controls.display, controls.session.case
    mark = f"heal-label, workspace {exports.workspace_id(session.store)}"
    if (head := head_of(path)) and mark.encode() not in head:
        raise HealLabelError(
            f"{path} exists already, and is not a screenshot of this workspace. Name a new file."
        )
    display.resize(_SCENE_PX)
    controls.show_scene(at_once=True)
    renderer = rendering.OffscreenRenderer(*_SCENE_PX)
    Stage(renderer.scene).show(case, session.editor, display)
    scene = Image.fromarray(np.asarray(renderer.render_to_image()))
    for x in drawing.captions(case, case.boxes, session.findings, display, _TEXT_PX):
        ImageDraw.Draw(scene).text(tuple(x.place_px), x.text, tuple(x.colour), font(_TEXT_PX), "mm")
    legend = draw_legend(case, display, scene.width, _TEXT_PX)
    picture = Image.new("RGB", (scene.width + _PANEL_PX, scene.height + legend.height))
    picture.paste(scene)
    picture.paste(legend, (0, scene.height))
    picture.paste(_panel(session, picture.height), (scene.width, 0))
    (notes := PngImagePlugin.PngInfo()).add_text("Software", mark)
    with replacing(path) as partial:
        picture.save(partial, pnginfo=notes, comment=mark)  # for PNG, and for JPEG


def _panel(session: Session, height_px: int) -> Image.Image:
    panel, top_px = Image.new("RGB", (_PANEL_PX, height_px), _PANEL_COLOUR), _TEXT_PX
    if photo := session.case.photo(session.case.boxes):
        photo.thumbnail((_PANEL_PX, _PANEL_PX))
        panel.paste(photo)
        top_px += photo.height
    findings = list(map(captions.finding, session.findings))
    sections = [
        ([captions.title(session)], drawing.WHITE),
        ([*captions.about_frame(session), session.message], _TEXT_COLOUR),
        (findings and ["Likely mistakes:", *findings], GLOW_COLOUR),
        ([captions.about_score(session.case), *captions.conflicts(session.case)], _TEXT_COLOUR),
    ]
    for texts, colour in sections:
        for line in (x for text in texts for x in textwrap.wrap(text, _LINE_LENGTH)):
            ImageDraw.Draw(panel).text((_TEXT_PX, top_px), line, colour, font(_TEXT_PX))
            top_px += 3 * _TEXT_PX // 2
        top_px += _TEXT_PX * bool(texts)
    return panel

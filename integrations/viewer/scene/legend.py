"""What the colours on screen mean, as a picture."""

import numpy as np
from PIL import Image, ImageDraw

from heal_label.integrations.viewer.scene.display import Colouring, Display, Layer
from heal_label.integrations.viewer.scene.drawing import (
    BACKGROUND,
    RAMPS,
    REJECTED_COLOUR,
    SUBMISSION_COLOUR,
    Colour,
    colour_of,
)
from heal_label.rendering.bev import HEIGHT_COLOURS
from heal_label.rendering.pen import GLOW_COLOUR, VIEW_COLOURS, font
from heal_label.review.case import Case

_ENDS = {
    Colouring.HEIGHT: "Points: low to high",
    Colouring.INTENSITY: "Points: dark to bright",
    Colouring.CONFLICT: "Points: agreed to disputed",
}


def draw_legend(case: Case, display: Display, width_px: int, text_px: int) -> Image.Image:
    """In as many rows as the width makes it take."""
    layers, colouring = display.layers, display.colouring
    entries: list[tuple[str, list[Colour]]] = [
        (_ENDS[colouring], RAMPS.get(colouring, [*HEIGHT_COLOURS]))
    ]
    if Layer.BOXES in layers:
        entries += [(x, [colour_of(case, x)]) for x in case.classes]
        entries += [("No object", [REJECTED_COLOUR])] if case.rejected else []
    for layer, colour in zip((Layer.FIRST_VIEW, Layer.SECOND_VIEW), VIEW_COLOURS, strict=True):
        if case.views and layers & {layer, Layer.GAUSSIANS}:
            entries.append((layer, [colour]))
    if case.submission and Layer.SUBMISSION in layers:
        entries.append(("Annotator's, if changed", [SUBMISSION_COLOUR]))
    entries.append(("Needs a look", [GLOW_COLOUR]))

    row_px, left_px, top_px = round(1.7 * text_px), text_px, 0
    picture = Image.new("RGB", (width_px, row_px * len(entries)), BACKGROUND)
    for text, colours in entries:
        swatch_px = text_px * len(colours)
        entry_px = swatch_px + round(font(text_px).getlength(text)) + 3 * text_px // 2
        if left_px + entry_px > width_px and left_px > text_px:
            left_px, top_px = text_px, top_px + row_px
        swatch = Image.fromarray(np.array([colours], np.uint8)).resize((swatch_px, text_px // 2))
        if text in (Layer.FIRST_VIEW, Layer.SECOND_VIEW):  # dashed, as they are drawn
            swatch = swatch.crop((0, 0, swatch_px, text_px // 4))
            swatch.paste(BACKGROUND, (swatch_px // 3, 0, 2 * swatch_px // 3, text_px))
        picture.paste(swatch, (left_px, top_px + (row_px - swatch.height) // 2))
        place = left_px + swatch_px + text_px // 2, top_px + row_px // 2
        ImageDraw.Draw(picture).text(place, text, (210, 215, 225), font(text_px), "lm")
        left_px += entry_px
    return picture.crop((0, 0, width_px, top_px + row_px))

"""Each box from its side and from its front, where a wrong z or height shows."""

import math

import numpy as np
from PIL import Image, ImageDraw

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.rendering.bev import CAPTION, INSIDE, MARK, RING, Scan, in_colour
from heal_label.rendering.pen import font, stamp

ROW_SIZE_PX = 560, 200
_SCALE_PX, _FRONT_PX = 40, 190
_MARGIN_M, _DEPTH_MARGIN_M = 0.5, 0.3


def draw_crops(scan: Scan, boxes: Boxes) -> Image.Image:
    """One row of `ROW_SIZE_PX` for each box. One picture loads and uploads faster than many."""
    width_px, row_px = ROW_SIZE_PX
    sheet = in_colour(np.zeros((row_px * len(boxes), width_px), np.uint8))
    for row, box in enumerate(boxes.geometry):
        sheet.paste(_crop(scan, box), (0, row * row_px))
    return sheet


def _crop(scan: Scan, box: Floats) -> Image.Image:
    z, length, width, height, yaw = box[2:]
    near = scan.near(box[:2], math.hypot(length, width) / 2 + 2 * _MARGIN_M)
    cos, sin = math.cos(yaw), math.sin(yaw)
    ahead_m, left_m = ((near.points[:, :2] - box[:2]) @ [[cos, -sin], [sin, cos]]).T
    width_px, row_px = ROW_SIZE_PX
    side_px = width_px - _SCALE_PX - _FRONT_PX
    sizes_m = np.array([length, width, height]) + 2 * _MARGIN_M
    scale = ((side_px, _FRONT_PX, row_px) / sizes_m).min()
    rows_px = row_px / 2 - (near.points[:, 2] - z) * scale

    panels = (
        (_SCALE_PX + side_px / 2, ahead_m, length, left_m, width),
        (width_px - _FRONT_PX / 2, left_m, width, ahead_m, length),
    )
    pixels = np.full((row_px, width_px), INSIDE, np.uint8)
    ticks_m = np.arange(math.ceil(z - row_px / 2 / scale), z + row_px / 2 / scale, 1 + height // 5)
    ticks_px = np.minimum(row_px / 2 - (ticks_m - z) * scale, row_px - 1).astype(int)
    pixels[ticks_px, _SCALE_PX:] = RING
    for middle_px, across_m, size_m, depth_m, deep_m in panels:
        shown = (np.abs(across_m) < size_m / 2 + _MARGIN_M) & (
            np.abs(depth_m) < deep_m / 2 + _DEPTH_MARGIN_M
        )
        places_px = np.column_stack([middle_px + across_m * scale, rows_px])
        stamp(pixels, places_px[shown], near.shades[shown], 3 if shown.sum() > 300 else 5)

    draw = ImageDraw.Draw(picture := in_colour(pixels))
    draw.fontmode = "1"
    for middle_px, _, size_m, _, _ in panels:
        centre_px, half_px = (
            np.array([middle_px, row_px / 2]),
            np.array([size_m, height]) * scale / 2,
        )
        draw.rectangle([*(centre_px - half_px), *(centre_px + half_px)], outline=MARK, width=2)
    for tick_m, tick_px in zip(ticks_m, ticks_px, strict=True):
        draw.text((_SCALE_PX - 6, tick_px), f"{tick_m + 0:.0f}", CAPTION, font(20), "rm")
    return picture

"""The metric picture on which annotators draw."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageFont

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import Boxes, footprint_corners
from heal_label.geometry.region import Region
from heal_label.rendering.view import BevView

_PIXELS_PER_M = 20
_PADDING_M = 4.0  # the editor pushes a box that crosses the edge back inside
_RING_STEP_M = 10
_GROUND_CELL_M = 1.5
_GROUND_THICKNESS_M, _OVERHEAD_M = 0.3, 2.6

# Palette entries. Points from ground to overhead take the rest, and the higher entry wins a pixel.
_OUTSIDE, _INSIDE, _RING, _CAPTION, _GROUND, _OVERHEAD, _LOWEST, _HIGHEST = 0, 1, 2, 3, 4, 5, 6, 63
_FIXED_COLOURS = (
    (44, 44, 48),
    (10, 13, 20),
    (40, 48, 62),
    (130, 140, 158),
    (62, 74, 98),
    (96, 88, 120),
)
_HEIGHT_COLOURS = (60, 150, 255), (70, 235, 220), (255, 245, 130), (255, 255, 255)


def task_view(points: Points, boxes: Boxes) -> BevView:
    """Holds the sensor, every point and every box."""
    extremes = [points[:, :2].min(0, initial=0), points[:, :2].max(0, initial=0)]
    corners = footprint_corners(boxes.geometry).reshape(-1, 2)
    return BevView.around(np.vstack([*extremes, corners]), _PADDING_M, _PIXELS_PER_M)


def draw_bev(points: Points, region: Region, view: BevView, dot_px: int = 3) -> Image.Image:
    """Points coloured by their height above the ground, with all outside the region greyed."""
    backdrop = Image.new("L", view.size_px, _OUTSIDE)
    draw = ImageDraw.Draw(backdrop)
    if region.corners_xy_m:
        draw.polygon(view.to_pixels(region.corners).ravel().tolist(), fill=_INSIDE)
    font = ImageFont.load_default(max(view.height_px, view.width_px) // 80)
    draw.fontmode = "1"  # blending would mix palette entries
    for range_m in range(_RING_STEP_M, 101, _RING_STEP_M):
        bounds = view.to_pixels(np.array([[-1.0, 1], [1, -1]]) * range_m)
        draw.ellipse(bounds.ravel().tolist(), outline=_RING, width=dot_px - 1)
        column, row = view.to_pixels(np.array([range_m, 0.0]))
        draw.text((column + 6, row), f"{range_m} m", fill=_CAPTION, font=font, anchor="lm")

    pixels, shades = np.array(backdrop), _shades(points)
    columns, rows = np.rint(view.to_pixels(points[:, :2]) - dot_px / 2).astype(int).T
    visible = (
        (np.minimum(columns, rows) >= 0)
        & (columns <= view.width_px - dot_px)
        & (rows <= view.height_px - dot_px)
    )
    corners, shades = (rows * view.width_px + columns)[visible], shades[visible]
    for down, across in np.ndindex(dot_px, dot_px):
        np.maximum.at(pixels.reshape(-1), corners + (down * view.width_px + across), shades)

    picture = Image.fromarray(pixels)
    picture.putpalette(_palette())
    return picture


def _shades(points: Points) -> np.typing.NDArray[np.uint8]:
    rise_m = _rise_above_ground(points)
    shades = np.interp(rise_m, [_GROUND_THICKNESS_M, _OVERHEAD_M], [_LOWEST, _HIGHEST])
    shades[rise_m < _GROUND_THICKNESS_M], shades[rise_m > _OVERHEAD_M] = _GROUND, _OVERHEAD
    return shades.astype(np.uint8)


def _rise_above_ground(points: Points) -> Floats:
    """The ground is the second lowest of the 3×3 cells around, since stray returns lie below it."""
    x, y = ((points[:, :2] - points[:, :2].min(0, initial=0)) / _GROUND_CELL_M).astype(int).T
    lowest = np.full((x.max(initial=0) + 3, y.max(initial=0) + 3), np.inf, np.float32)
    np.minimum.at(lowest, (x + 1, y + 1), points[:, 2])
    around = sliding_window_view(lowest, (3, 3))
    ranked = np.sort(around.reshape(*around.shape[:2], 9))
    ground_m = ranked[..., 1]
    np.copyto(ground_m, ranked[..., 0], where=np.isinf(ground_m))  # a cell with no neighbours
    rise_m: Floats = points[:, 2] - ground_m[x, y]
    return rise_m


def _palette() -> bytes:
    steps = np.linspace(0, len(_HEIGHT_COLOURS) - 1, _HIGHEST - _LOWEST + 1)
    ramp = [np.interp(steps, range(len(x)), x) for x in zip(*_HEIGHT_COLOURS, strict=True)]
    return np.vstack([_FIXED_COLOURS, np.transpose(ramp)]).astype(np.uint8).tobytes()

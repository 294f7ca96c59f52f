"""The metric picture on which annotators draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import Boxes, footprint_corners
from heal_label.geometry.ground import rise_above_ground
from heal_label.geometry.region import Region
from heal_label.rendering.pen import GLOW_COLOUR, font, letter_of, letter_places, stamp
from heal_label.rendering.view import BevView

_PIXELS_PER_M = 20
_PADDING_M = 4.0  # the editor pushes a box that crosses the edge back inside
_RING_STEP_M = 10
_GROUND_THICKNESS_M, _OVERHEAD_M = 0.3, 2.6
_SPARSE_BEYOND_M = 30

# Palette entries, of which the higher wins a pixel. Ground and objects have one for each intensity.
OUTSIDE, INSIDE, RING, CAPTION, MARK, _OVERHEAD, _GROUND = range(7)
_INTENSITIES, _HEIGHTS = 6, 32
_OBJECT = _GROUND + _INTENSITIES
_FIXED_COLOURS = (
    (44, 44, 48),
    (10, 13, 20),
    (40, 48, 62),
    (130, 140, 158),
    GLOW_COLOUR,
    (96, 88, 120),
)
_GROUND_COLOURS = (44, 54, 74), (112, 126, 152)
HEIGHT_COLOURS = (60, 150, 255), (70, 235, 220), (255, 245, 130), (255, 255, 255)
_DARKEST_OBJECT = 0.7


@dataclass(frozen=True)
class Scan:
    """Points with their colours, which all pictures of a frame share."""

    points: Points
    shades: NDArray[np.uint8]
    region: Region

    @staticmethod
    def of(points: Points, region: Region) -> Scan:
        """Hue is the height above the ground, and brightness the intensity."""
        rise_m = rise_above_ground(points)
        intensity = (
            (np.sqrt(points[:, 3]) * _INTENSITIES).astype(np.uint8).clip(max=_INTENSITIES - 1)
        )
        height = np.interp(rise_m, [_GROUND_THICKNESS_M, _OVERHEAD_M], [0, _HEIGHTS - 1])
        shades = _OBJECT + height.astype(np.uint8) * _INTENSITIES + intensity
        np.copyto(shades, _GROUND + intensity, where=rise_m < _GROUND_THICKNESS_M)
        shades[rise_m > _OVERHEAD_M] = _OVERHEAD
        return Scan(points, shades, region)

    def near(self, xy_m: Floats, reach_m: float) -> Scan:
        x, y = self.points[:, 0], self.points[:, 1]
        rows = np.flatnonzero(np.abs(x - float(xy_m[0])) < reach_m)
        rows = rows[np.abs(y[rows] - float(xy_m[1])) < reach_m]
        return Scan(self.points[rows], self.shades[rows], self.region)


def task_view(points: Points, boxes: Boxes) -> BevView:
    """Holds the sensor, every point and every box."""
    extremes = [[limit(x, initial=0) for x in points.T[:2]] for limit in (np.min, np.max)]
    corners = footprint_corners(boxes.geometry).reshape(-1, 2)
    return BevView.around(np.vstack([*extremes, corners]), _PADDING_M, _PIXELS_PER_M)


def draw_bev(
    scan: Scan,
    view: BevView,
    marked: Sequence[Boxes] = (),
    dot_px: int = 3,
    only_marked: bool = False,
) -> Image.Image:
    """Each of `marked` gets a ring and a letter. What is not to be labelled is grey."""
    geometry = Boxes.concatenate(boxes[:1] for boxes in marked).geometry
    centres_px = view.to_pixels(geometry[:, :2])
    radii_px = (np.hypot(geometry[:, 3], geometry[:, 4]) / 2 + 0.7) * view.pixels_per_m
    backdrop = Image.new("L", view.size_px, OUTSIDE)
    draw = ImageDraw.Draw(backdrop)
    if only_marked:
        for centre_px, radius_px in zip(centres_px.tolist(), radii_px, strict=True):
            draw.circle(centre_px, radius_px, INSIDE)
    elif scan.region.corners_xy_m:
        draw.polygon(view.to_pixels(scan.region.corners).ravel().tolist(), fill=INSIDE)
    text_px = max(view.size_px) // 80
    draw.fontmode = "1"  # blending would mix palette entries
    for range_m in range(_RING_STEP_M, 101, _RING_STEP_M):
        turns_rad = np.linspace(0, 2 * np.pi, 181)
        ring = view.to_pixels(range_m * np.column_stack([np.cos(turns_rad), np.sin(turns_rad)]))
        draw.line(ring.ravel().tolist(), RING, max(dot_px - 1, 1))
        draw.text((ring[0, 0] + 6, ring[0, 1]), f"{range_m} m", CAPTION, font(text_px), "lm")

    pixels, places_px = np.array(backdrop), view.to_pixels(scan.points[:, :2])
    stamp(pixels, places_px, scan.shades, dot_px)
    # A far pedestrian is a handful of points, and must show when the picture is scaled down.
    is_far = np.hypot(scan.points[:, 0], scan.points[:, 1]) > _SPARSE_BEYOND_M
    sparse = np.flatnonzero(is_far & (scan.shades >= _OBJECT))
    stamp(pixels, places_px[sparse], scan.shades[sparse], dot_px + 2 * (dot_px > 2))

    draw = ImageDraw.Draw(picture := in_colour(pixels))
    draw.fontmode = "1"
    for index, (column, row) in enumerate(letter_places(centres_px, radii_px + text_px)):
        centre_px, radius_px = centres_px[index], radii_px[index]
        draw.ellipse([*(centre_px - radius_px), *(centre_px + radius_px)], outline=MARK, width=3)
        draw.text((column, row), letter_of(index), MARK, font(2 * text_px), "mm", stroke_width=1)
    return picture


def in_colour(pixels: NDArray[np.uint8]) -> Image.Image:
    picture = Image.fromarray(pixels)
    picture.putpalette(palette())
    return picture


@cache
def palette() -> bytes:
    steps = np.linspace(0, len(HEIGHT_COLOURS) - 1, _HEIGHTS)
    hues = np.transpose(
        [np.interp(steps, range(len(x)), x) for x in zip(*HEIGHT_COLOURS, strict=True)]
    )
    objects = hues[:, None] * np.linspace(_DARKEST_OBJECT, 1, _INTENSITIES)[:, None]
    ground = np.linspace(*_GROUND_COLOURS, _INTENSITIES)
    return np.vstack([_FIXED_COLOURS, ground, objects.reshape(-1, 3)]).astype(np.uint8).tobytes()

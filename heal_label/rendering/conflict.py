"""The two views' Gaussian mixtures over the scan, glowing where they disagree."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageOps

from heal_label.arrays import Floats
from heal_label.geometry.boxes import footprint_corners
from heal_label.rendering.bev import Scan, draw_bev
from heal_label.rendering.pen import GLOW_COLOUR, VIEW_COLOURS, font, letter_of, letter_places
from heal_label.rendering.view import BevView
from heal_label.selection.explanation import Conflict, conflict_density
from heal_label.selection.mixtures import Mixtures

_WIDTH_PX, _MAX_MAP_HEIGHT_PX, _LEGEND_PX = 768, 440, 44
_INSETS, _GAP_PX = 3, 6
_PADDING_M, _MIN_INSET_REACH_M = 6.0, 2.0
RING_SIGMAS = 1.5
_GLOW_STEP_PX = 4
FULL_GLOW = 0.5  # about the peak of a car that only one view has


def draw_conflict(scan: Scan, mixtures: Mixtures, listed: Sequence[Conflict]) -> Image.Image:
    """A map with each Gaussian as a ring in its view's colour, and the worst conflicts close up."""
    overview, insets = _overview(scan, mixtures, listed), listed[:_INSETS]
    inset_px = (_WIDTH_PX + _GAP_PX) // _INSETS - _GAP_PX
    height_px = overview.height + _LEGEND_PX + inset_px * bool(insets)
    picture = Image.new("RGB", (_WIDTH_PX, height_px))
    picture.paste(overview, ((_WIDTH_PX - overview.width) // 2, 0))
    _draw_legend(picture, overview.height + _LEGEND_PX / 2)
    for index, conflict in enumerate(insets):
        inset = _inset(scan, conflict, letter_of(index), inset_px)
        picture.paste(inset, (index * (inset_px + _GAP_PX), height_px - inset_px))
    return picture


def _overview(scan: Scan, mixtures: Mixtures, listed: Sequence[Conflict]) -> Image.Image:
    shown = np.vstack([mixtures.means_m[:, :2], [[0, -10], [30, 10]]])
    scale = ((_WIDTH_PX, _MAX_MAP_HEIGHT_PX) / (np.ptp(shown, axis=0) + 2 * _PADDING_M + 2)).min()
    view = BevView.around(shown, _PADDING_M, scale)
    picture = ImageChops.screen(_in_grey(scan, view, dot_px=2), _glow(mixtures, view))

    draw = ImageDraw.Draw(picture)
    radii_m = RING_SIGMAS * np.sqrt(mixtures.variances_m2[:, :2]) * [-1, 1]
    for mean_m, radius_m, seen_in in zip(
        mixtures.means_m[:, :2], radii_m, mixtures.views, strict=True
    ):
        bounds = view.to_pixels(np.array([mean_m + radius_m, mean_m - radius_m])).ravel()
        # The first ring is wider, so that it still shows under a second that agrees.
        draw.ellipse(bounds.tolist(), outline=VIEW_COLOURS[seen_in], width=(4, 2)[seen_in])
    centres_px = view.to_pixels(np.reshape([x.boxes.geometry[0, :2] for x in listed], (-1, 2)))
    for index, place in enumerate(letter_places(centres_px, np.full(len(listed), 2 * scale + 14))):
        _write(draw, place, letter_of(index), "mm")
    return picture


def _inset(scan: Scan, conflict: Conflict, letter: str, size_px: int) -> Image.Image:
    corners_m = footprint_corners(conflict.boxes.geometry)
    centre_m = corners_m.mean((0, 1))
    reach_m = max(float(np.abs(corners_m - centre_m).max()) + 1, _MIN_INSET_REACH_M)
    left_m, top_m = centre_m + np.array([-reach_m, reach_m])
    view = BevView(left_m, top_m, size_px / (2 * reach_m), size_px, size_px)
    draw = ImageDraw.Draw(picture := _in_grey(scan.near(centre_m, reach_m), view, dot_px=3))
    for corners_px, seen_in in zip(view.to_pixels(corners_m), conflict.views, strict=True):
        nose_px = [corners_px.mean(0), corners_px[[0, 3]].mean(0), corners_px[0]]
        line = np.vstack([nose_px, corners_px[1:], corners_px[0]]).ravel().tolist()
        draw.line(line, VIEW_COLOURS[seen_in], (5, 3)[seen_in], "curve")
    _write(draw, (8, 4), letter, "la")
    return picture


def _in_grey(scan: Scan, view: BevView, dot_px: int) -> Image.Image:
    grey = draw_bev(scan, view, dot_px=dot_px).convert("L")
    return grey.point(lambda value: value * 0.85).convert("RGB")


def _write(
    draw: ImageDraw.ImageDraw, place: Floats | Sequence[float], text: str, anchor: str
) -> None:
    draw.text(
        (place[0], place[1]), text, "white", font(30), anchor, stroke_width=3, stroke_fill="black"
    )


def _glow(mixtures: Mixtures, view: BevView) -> Image.Image:
    """The conflict between the mixtures as seen from above, summed over the classes."""
    counts = [side // _GLOW_STEP_PX for side in view.size_px]

    def profiles(axis: int) -> Floats:
        centres_px = (np.arange(counts[axis]) + 0.5) * view.size_px[axis] / counts[axis]
        offsets_m = view.to_metres(centres_px[:, None])[:, axis] - mixtures.means_m[:, axis, None]
        variances = mixtures.variances_m2[:, axis, None]
        densities: Floats = np.exp(-0.5 * offsets_m**2 / variances) / np.sqrt(2 * np.pi * variances)
        return densities

    along_x, along_y, conflict = profiles(0), profiles(1), np.zeros(counts[::-1])
    for group in np.unique(mixtures.groups):
        members = ((mixtures.groups == group) & (mixtures.views == seen_in) for seen_in in (0, 1))
        conflict += conflict_density(*(along_y[rows].T @ along_x[rows] for rows in members))
    strength = (255 * np.sqrt((conflict / FULL_GLOW).clip(0, 1))).astype(np.uint8)
    smooth = Image.fromarray(strength).resize(view.size_px, Image.Resampling.BILINEAR)
    return ImageOps.colorize(smooth, "black", GLOW_COLOUR)


def _draw_legend(picture: Image.Image, middle_px: float) -> None:
    draw, left = ImageDraw.Draw(picture), 12.0
    names = "first view", "second view", "where they disagree"
    for name, colour in zip(names, (*VIEW_COLOURS, GLOW_COLOUR), strict=True):
        filling = colour if colour == GLOW_COLOUR else None
        draw.ellipse([left, middle_px - 11, left + 22, middle_px + 11], filling, colour, width=4)
        draw.text((left + 30, middle_px), name, "white", font(26), "lm")
        left += 60 + draw.textlength(name, font(26))

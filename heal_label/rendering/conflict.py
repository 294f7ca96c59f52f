"""The two views' Gaussian mixtures over the scan, glowing where they disagree."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps

from heal_label.arrays import Floats, Points
from heal_label.geometry.region import Region
from heal_label.rendering.bev import draw_bev
from heal_label.rendering.view import BevView
from heal_label.selection.explanation import Conflict, conflict_density
from heal_label.selection.mixtures import Mixtures

_LONGER_SIDE_PX = 800
_PADDING_M = 8.0
_LEGEND_PX = 44
_VIEW_COLOURS = (86, 180, 233), (230, 159, 0)  # Okabe and Ito's, safe for colour-blind readers
_GLOW_COLOUR = 255, 90, 200
_RING_SIGMAS = 1.5
_GLOW_STEP_PX = 4
_FULL_GLOW = 0.5  # about the peak of a car that only one view has


def draw_conflict(
    points: Points, region: Region, mixtures: Mixtures, numbered: Sequence[Conflict]
) -> Image.Image:
    """Each Gaussian as a ring in its view's colour, with the given conflicts numbered from 1."""
    shown = np.vstack([mixtures.means_m[:, :2], [[0, -10], [30, 10]]])
    scale = _LONGER_SIDE_PX / (np.ptp(shown, axis=0).max() + 2 * _PADDING_M)
    view = BevView.around(shown, _PADDING_M, scale)
    scan = draw_bev(points, region, view, dot_px=2).convert("L").point(lambda grey: grey * 0.7)
    picture = ImageChops.screen(scan.convert("RGB"), _glow(mixtures, view))

    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(26)
    radii_m = _RING_SIGMAS * np.sqrt(mixtures.variances_m2[:, :2]) * [-1, 1]
    for mean_m, radius_m, seen_in in zip(
        mixtures.means_m[:, :2], radii_m, mixtures.views, strict=True
    ):
        bounds = view.to_pixels(np.array([mean_m + radius_m, mean_m - radius_m])).ravel()
        # The first ring is wider, so that it still shows under a second that agrees.
        draw.ellipse(bounds.tolist(), outline=_VIEW_COLOURS[seen_in], width=(5, 2)[seen_in])
    for number, conflict in enumerate(numbered, start=1):
        column, row = view.to_pixels(conflict.boxes.geometry[0, :2] + [0, 1.8])
        draw.text(
            (column, row), str(number), "white", font, "mb", stroke_width=3, stroke_fill="black"
        )
    return _with_legend(picture, font)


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
    strength = (255 * np.sqrt((conflict / _FULL_GLOW).clip(0, 1))).astype(np.uint8)
    smooth = Image.fromarray(strength).resize(view.size_px, Image.Resampling.BILINEAR)
    return ImageOps.colorize(smooth, "black", _GLOW_COLOUR)


def _with_legend(
    picture: Image.Image, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> Image.Image:
    framed = Image.new("RGB", (max(picture.width, 560), picture.height + _LEGEND_PX))
    framed.paste(picture, ((framed.width - picture.width) // 2, 0))
    draw, left, middle = ImageDraw.Draw(framed), 12.0, picture.height + _LEGEND_PX / 2
    names = "first view", "second view", "conflict"
    for name, colour in zip(names, (*_VIEW_COLOURS, _GLOW_COLOUR), strict=True):
        filling = colour if colour == _GLOW_COLOUR else None
        draw.ellipse([left, middle - 11, left + 22, middle + 11], filling, colour, width=4)
        draw.text((left + 30, middle), name, "white", font, "lm")
        left += 60 + draw.textlength(name, font)
    return framed

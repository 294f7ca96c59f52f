"""The colours, type and dots that all pictures share."""

import string
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFont

from heal_label.arrays import Floats

VIEW_COLOURS = (86, 180, 233), (230, 159, 0)  # Okabe and Ito's, safe for colour-blind readers
GLOW_COLOUR = 255, 90, 200
_CLASS_COLOURS = (
    "#22c55e",
    "#f43f5e",
    "#f59e0b",
    "#a855f7",
    "#06b6d4",
    "#ec4899",
    "#a3e635",
    "#3b82f6",
)


def class_colour(index: int) -> str:
    return _CLASS_COLOURS[index % len(_CLASS_COLOURS)]


def letter_of(index: int) -> str:
    """Conflicts have letters, since the editor numbers the boxes."""
    return string.ascii_uppercase[index]


def letter_places(centres_px: Floats, reaches_px: Floats) -> Floats:
    """For each mark, a place that far from it: above it, or wherever the others leave most room."""
    turns_rad = np.arange(8) * np.pi / 4
    around = np.column_stack([np.sin(turns_rad), -np.cos(turns_rad)])
    places = np.empty((0, 2))
    for index, (centre, reach) in enumerate(zip(centres_px, reaches_px, strict=True)):
        others, options = (
            np.vstack([np.delete(centres_px, index, 0), places]),
            centre + reach * around,
        )
        room = np.linalg.norm(options[:, None] - others, axis=2).min(1, initial=2 * reach)
        places = np.vstack([places, options[room.argmax()]])
    return places


@cache
def font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(size_px, 9))


def stamp(
    pixels: NDArray[np.uint8], places_px: Floats, shades: NDArray[np.uint8], dot_px: int
) -> None:
    """A square dot for each point. The higher shade wins a pixel."""
    (height, width), (columns, rows) = pixels.shape, np.rint(places_px.T - dot_px / 2).astype(int)
    visible = (
        (np.minimum(columns, rows) >= 0) & (columns <= width - dot_px) & (rows <= height - dot_px)
    )
    corners, shades = (rows * width + columns)[visible], shades[visible]
    for down, across in np.ndindex(dot_px, dot_px):
        np.maximum.at(pixels.reshape(-1), corners + (down * width + across), shades)

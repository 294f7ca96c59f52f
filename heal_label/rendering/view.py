"""Where metres fall in a picture seen from above: x to the right, y up."""

import math
from dataclasses import dataclass

import numpy as np

from heal_label.arrays import Floats

_Y_DOWN = np.array([1, -1])


@dataclass(frozen=True)
class BevView:
    left_m: float
    top_m: float
    pixels_per_m: float
    width_px: int
    height_px: int

    @staticmethod
    def around(xy_m: Floats, padding_m: float, pixels_per_m: float) -> BevView:
        left, bottom = np.floor(xy_m.min(0) - padding_m).tolist()
        right, top = np.ceil(xy_m.max(0) + padding_m).tolist()
        size_px = (math.ceil(side * pixels_per_m) for side in (right - left, top - bottom))
        return BevView(left, top, pixels_per_m, *size_px)

    @property
    def size_px(self) -> tuple[int, int]:
        return self.width_px, self.height_px

    def to_pixels(self, xy_m: Floats) -> Floats:
        """(..., 2) columns and rows, measured from the picture's top left corner."""
        pixels: Floats = (xy_m - [self.left_m, self.top_m]) * _Y_DOWN * self.pixels_per_m
        return pixels

    def to_metres(self, pixels: Floats) -> Floats:
        xy_m: Floats = pixels / self.pixels_per_m * _Y_DOWN + [self.left_m, self.top_m]
        return xy_m

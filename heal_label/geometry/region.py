"""The part of the ground plane that a model sees or that an annotator was shown."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from heal_label.arrays import Floats, Mask
from heal_label.geometry.boxes import footprint_corners


@dataclass(frozen=True)
class Region:
    """A convex polygon, with its corners counter-clockwise. With no corners it is empty."""

    corners_xy_m: tuple[tuple[float, float], ...]

    @staticmethod
    def of(corners_xy_m: Floats | list[list[float]]) -> Region:
        return Region(tuple((float(x), float(y)) for x, y in corners_xy_m))

    @staticmethod
    def rectangle(x_min: float, y_min: float, x_max: float, y_max: float) -> Region:
        return Region.of([[x_min, y_min], [x_max, y_min], [x_max, y_max], [x_min, y_max]])

    @property
    def corners(self) -> Floats:
        return np.array(self.corners_xy_m).reshape(-1, 2)

    def contains(self, rows: Floats) -> Mask:
        """Which rows lie inside or on the edge. The first two columns are x and y."""
        x, y = (np.ascontiguousarray(rows[:, axis]) for axis in (0, 1))
        inside = np.full(len(rows), len(self.corners_xy_m) >= 3)
        for a, b, c in self._half_planes():
            inside &= a * x + b * y >= -c
        return inside

    def contains_corners(self, geometry: Floats) -> Mask:
        """(K, 4): which corners of each box's footprint lie inside."""
        return self.contains(footprint_corners(geometry).reshape(-1, 2)).reshape(-1, 4)

    def intersection(self, other: Region) -> Region:
        region = self if other.corners_xy_m else other
        for half_plane in other._half_planes():
            region = region.cut(*half_plane)
        return region

    def cut(self, a: float, b: float, c: float) -> Region:
        """The part where a·x + b·y + c >= 0."""
        corners = []
        for (x0, y0), (x1, y1) in self._edges():
            start_depth, end_depth = a * x0 + b * y0 + c, a * x1 + b * y1 + c
            if start_depth >= 0:
                corners.append([x0, y0])
            if start_depth * end_depth < 0:
                share = start_depth / (start_depth - end_depth)
                corners.append([x0 + share * (x1 - x0), y0 + share * (y1 - y0)])
        return Region.of(corners)

    def _edges(self) -> Iterator[tuple[tuple[float, float], tuple[float, float]]]:
        return zip(self.corners_xy_m, self.corners_xy_m[1:] + self.corners_xy_m[:1], strict=True)

    def _half_planes(self) -> Iterator[tuple[float, float, float]]:
        for (x0, y0), (x1, y1) in self._edges():
            if abs(x1 - x0) + abs(y1 - y0) > 1e-6:  # shorter edges have no reliable direction
                yield y0 - y1, x1 - x0, x0 * y1 - x1 * y0

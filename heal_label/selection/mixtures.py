"""Two views' boxes as Gaussian mixtures, and integrals over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from heal_label.arrays import Floats, Ints
from heal_label.geometry.boxes import Boxes

EPSILON = 1e-10
"""Added to both densities under a logarithm, so that an empty mixture is simply 0."""

_MIN_DISTANCE_FACTOR = 0.02
_POINT_EPSILON = 1e-9
_NEGLIGIBLE_SIGMAS = 8.5  # where any box's density has fallen far below EPSILON

_NODES, _AXIS_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
NODE_WEIGHTS = np.einsum("i,j,k", *[_AXIS_WEIGHTS / _AXIS_WEIGHTS.sum()] * 3).ravel()
"""Gauss-Hermite: a function's mean under a Gaussian is its values at the nodes times these."""


@dataclass(frozen=True)
class Mixtures:
    """One axis-aligned Gaussian for each box, the first view's rows before the second's."""

    first: Boxes
    second: Boxes
    means_m: Floats
    variances_m2: Floats
    groups: Ints
    """Which mixture each row belongs to: its class's index, or 0 where classes are pooled."""
    views: Ints

    @staticmethod
    def of(
        first: Boxes,
        second: Boxes,
        classes: Sequence[str],
        correction: str,
        classwise: bool,
        point_counts: tuple[ArrayLike, ArrayLike] | None,
    ) -> Mixtures:
        is_class = np.concatenate([first.labels, second.labels])[:, None] == np.array(classes)
        kept = is_class.any(1)
        geometry = np.concatenate([first.geometry, second.geometry])[kept]
        views = np.repeat([0, 1], [len(first), len(second)])[kept]
        match correction:
            case "distance":
                ranges_m = np.hypot(geometry[:, 0], geometry[:, 1])
                factors = (ranges_m / ranges_m.max(initial=EPSILON)).clip(_MIN_DISTANCE_FACTOR)
            case "points":
                if point_counts is None or list(map(np.size, point_counts)) != [
                    len(first),
                    len(second),
                ]:
                    raise ValueError("correction='points' needs point_counts for both views' boxes")
                counts = np.concatenate(point_counts)[kept]
                totals = np.bincount(views, counts, minlength=2)[views]
                factors = np.log((totals + _POINT_EPSILON) / (counts + _POINT_EPSILON)) + 1
            case "none":
                factors = np.ones(len(geometry))
            case _:
                raise ValueError(
                    f"correction is 'distance', 'points' or 'none', not {correction!r}"
                )
        if not kept.all():
            first, second = first.of_classes(classes), second.of_classes(classes)
        groups = is_class[kept].argmax(1) * classwise
        return Mixtures(
            first, second, geometry[:, :3], geometry[:, 3:6] * factors[:, None], groups, views
        )

    def at_nodes(self, count: int, weights: Floats) -> tuple[Floats, Floats]:
        """Each view's density, with these weights on its rows, at the first `count` rows' nodes."""
        sigmas = np.sqrt(self.variances_m2)
        offsets = self.means_m[:count, None] - self.means_m
        reach = _NODES[-1] * sigmas[:count, None] + _NEGLIGIBLE_SIGMAS * sigmas
        near = (np.abs(offsets) < reach).all(2) & (self.groups[:count, None] == self.groups)
        rows, others = np.nonzero(near)

        # An axis-aligned Gaussian is a product over the axes: 15 exponentials give 125 values.
        scale = 1 / sigmas[others, :, None]
        standard = (offsets[rows, others, :, None] + sigmas[rows, :, None] * _NODES) * scale
        x, y, z = (np.exp(-0.5 * standard**2) * scale / np.sqrt(2 * np.pi)).transpose(1, 0, 2)
        xy = ((x * weights[others, None])[:, :, None] * y[:, None]).reshape(-1, len(_NODES) ** 2)
        terms = (xy[:, None] * z[:, :, None]).reshape(-1, len(NODE_WEIGHTS))

        targets = 2 * rows + self.views[others]  # ascending
        starts = np.flatnonzero(np.diff(targets, prepend=-1))
        densities = np.zeros((2 * count, len(NODE_WEIGHTS)))
        densities[targets[starts]] = np.add.reduceat(terms, starts)
        return densities[0::2], densities[1::2]

    def at_points(self, group: int, points: Floats) -> Floats:
        """(2, N): each view's density of one mixture, with weights of 1."""
        densities, x_m = np.zeros((2, len(points))), np.ascontiguousarray(points[:, 0])
        for row in np.flatnonzero(self.groups == group):
            mean_m, sigmas = self.means_m[row], np.sqrt(self.variances_m2[row])
            near = np.flatnonzero(np.abs(x_m - float(mean_m[0])) < _NEGLIGIBLE_SIGMAS * sigmas[0])
            standard = (points[near, :3] - mean_m) / sigmas
            peak = (2 * np.pi) ** -1.5 / sigmas.prod()
            densities[self.views[row], near] += peak * np.exp(-0.5 * (standard**2).sum(1))
        return densities


def log_ratio(first: Floats, second: Floats) -> Floats:
    return np.log((first + EPSILON) / (second + EPSILON))

"""The HeAL score (Rivera, Prabhakaran and Lienkamp, "HeAL3D"): how far two views disagree."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from heal_label.geometry.boxes import Boxes
from heal_label.selection.explanation import Conflict, explain
from heal_label.selection.mixtures import NODE_WEIGHTS, Mixtures, log_ratio

_MIN_SHARE = 0.02


@dataclass(frozen=True)
class HealScore:
    value: float
    mixtures: Mixtures = field(repr=False)

    @cached_property
    def conflicts(self) -> list[Conflict]:
        """The objects that the views disagree on, worst first."""
        return explain(self.mixtures)

    def worst(self, count: int) -> list[Conflict]:
        """Up to so many of the conflicts that are worth showing to someone."""
        return [x for x in self.conflicts[:count] if x.share >= _MIN_SHARE]


def heal_score(
    first: Boxes,
    second: Boxes,
    classes: Sequence[str],
    correction: Literal["distance", "points", "none"] = "distance",
    classwise: bool = True,
    point_counts: tuple[ArrayLike, ArrayLike] | None = None,
) -> HealScore:
    """The KL divergence of the first view's mixture from the second's, averaged over classes.

    Both views' boxes are in the same frame, and those of other classes are left out.
    `correction="points"` needs `point_counts`: the points inside each box, for each view.
    """
    mixtures = Mixtures.of(first, second, classes, correction, classwise, point_counts)
    mixture_of_row = 2 * mixtures.groups + mixtures.views
    weights = 1 / np.bincount(mixture_of_row)[mixture_of_row]
    count = len(mixtures.first)
    divergence = weights[:count] @ log_ratio(*mixtures.at_nodes(count, weights)) @ NODE_WEIGHTS
    return HealScore(max(float(divergence), 0.0) / (len(classes) if classwise else 1), mixtures)

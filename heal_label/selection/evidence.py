"""All that a strategy may know. There is no way from here to the labels of a frame in the pool."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import batched

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.detection.detector import ModelFeatures
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import points_in_boxes
from heal_label.selection.doubt import MatchedDetections

_FRAMES_AT_ONCE = 250  # more would live long enough to keep the garbage collector busy
_LIKELY = 0.3


@dataclass(frozen=True)
class Evidence:
    """What one pass of the detector has left of a frame."""

    frame: str
    heal: float
    doubts: Floats
    """For each class, the sum of its objects' `MatchedDetections.doubts`."""
    counts: Floats
    """For each class, how many objects it is likely to have."""
    class_ids: Floats
    densities: Floats
    """Points per cubic metre. This and `class_ids` are of each box of the first view."""
    insight: ModelFeatures | None
    views: Callable[[], tuple[Boxes, Boxes]] = field(repr=False)
    """Both views' boxes, which take ten times as long to read as all the rest."""

    @staticmethod
    def of(
        frame: str,
        views: tuple[Boxes, Boxes],
        heal: float,
        points: Points,
        classes: Sequence[str],
        insight: ModelFeatures | None = None,
    ) -> Evidence:
        first, seen = views[0].of_classes(classes), MatchedDetections.of(*views)
        is_class = seen.boxes.labels[:, None] == np.array(classes)
        return Evidence(
            frame,
            heal,
            doubts=seen.doubts_by_class(classes),
            counts=is_class[seen.boxes.scores >= _LIKELY].sum(0).astype(float),
            class_ids=np.array([classes.index(x) for x in first.labels], float),
            densities=points_in_boxes(points, first.geometry).sum(1)
            / first.geometry[:, 3:6].prod(1),
            insight=insight,
            views=partial(copy, views),  # a lambda could not come from a worker
        )

    @property
    def inner(self) -> ModelFeatures:
        assert self.insight is not None, "a strategy that reads this has `needs_insight`"
        return self.insight


@dataclass(frozen=True)
class Pool:
    frames: Sequence[str]
    """All that may be chosen, in the order of their recordings."""
    ranked: Sequence[str]
    """Those of them that have evidence, highest `Strategy.value` first."""
    evidence: Callable[[str], Evidence]
    classes: Sequence[str]
    box_counts: Floats
    """For each class, in the labels and the queue."""
    known: Sequence[str] = ()
    """Labelled and queued frames, with evidence. Only for a strategy with `needs_known`."""
    labels: Mapping[str, Boxes] = field(default_factory=dict)
    """Those of the labelled among `known`."""
    seed: int = 0

    def best(self, count: int, merits: Callable[[list[Evidence]], Floats]) -> list[Evidence]:
        """Those with the highest merit. It never holds many more than these in memory."""

        def rated() -> Iterator[tuple[float, Evidence]]:
            for chunk in batched(map(self.evidence, self.ranked), _FRAMES_AT_ONCE):
                yield from zip(merits(list(chunk)).tolist(), chunk, strict=True)

        return [evidence for _, evidence in heapq.nlargest(count, rated(), lambda x: x[0])]

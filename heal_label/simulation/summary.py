"""Curves over the seeds."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from heal_label.simulation.plan import Point


@dataclass(frozen=True)
class RoundSummary:
    """One strategy's runs after one round."""

    points: Sequence[Point]

    def ap(self, label: str, band: str) -> float | None:
        return _mean(x.ap.get(label, {}).get(band) for x in self.points)

    def boxes_of(self, label: str) -> float:
        return statistics.fmean(x.boxes_by_class.get(label, 0) for x in self.points)

    @property
    def kitti(self) -> list[float | None]:
        """Easy, moderate and hard, each as the mean over the classes."""
        rows = [row for x in self.points for row in (x.kitti or {}).values()]
        return [_mean(row[level] for row in rows) for level in range(3)]

    @property
    def frames(self) -> float:
        return statistics.fmean(x.frames for x in self.points)

    @property
    def boxes(self) -> float:
        return statistics.fmean(x.boxes for x in self.points)

    @property
    def map(self) -> float:
        return statistics.fmean(x.map for x in self.points)

    @property
    def spread(self) -> float | None:
        """The standard deviation of `map` between the seeds, if there are several."""
        return statistics.stdev(x.map for x in self.points) if len(self.points) > 1 else None

    def __str__(self) -> str:
        return f"{self.map:.1f}" if self.spread is None else f"{self.map:.1f} ± {self.spread:.1f}"


def stages(points: Sequence[Point]) -> list[RoundSummary]:
    return [
        RoundSummary([x for x in points if x.round == y]) for y in sorted({x.round for x in points})
    ]


def _mean(values: Iterable[float | None]) -> float | None:
    known = [x for x in values if x is not None]
    return statistics.fmean(known) if known else None

"""What a simulation does, and what it finds."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.formats.files import replacing
from heal_label.formats.text import read_text

FOLDER = "simulations"
START = "start"
"""The folder that every run begins as a copy of."""
_RESULTS = "results.json"


@dataclass(frozen=True)
class Experiment:
    """All that runs must share to be compared. What is None comes from the settings."""

    n: int = 20
    boxes: int | None = None
    """A budget for each round, in place of `n`."""
    epochs: int | None = None
    steps: int | None = None
    restart: bool | None = None
    random_start: bool = False
    pool: int | None = None
    """So many of the frames, which each seed draws anew."""
    sparse: int = 0


@dataclass(frozen=True)
class Hidden:
    """The revisions that a simulation began with. Its workspace may get others meanwhile."""

    root: Path
    pool: dict[str, int]
    """By frame."""
    held_out: list[int]


@dataclass(frozen=True)
class Point:
    """Where one run stood after a round. Round 0 is the first model, before any label."""

    seed: int
    round: int
    frames: int
    boxes: int
    map: float
    boxes_by_class: dict[str, int] = field(default_factory=dict)
    ap: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """By class: its share of `map` as "all", and the same for each range."""
    kitti: dict[str, list[float | None]] | None = None
    """By class: 3D AP at 40 recall points, easy, moderate and hard, if the labels are KITTI's."""
    rejected: int = 0
    """Of `boxes`: those that a sparse task asked about in vain."""
    problem: str | None = None
    """Why the round has given no new model, so that the figures are of the one before."""


type Curves = dict[str, list[Point]]
"""By strategy."""


def read_curve(run: Path) -> tuple[str, list[Point]]:
    """A run's strategy, and its rounds so far."""
    if not (run / _RESULTS).exists():
        return "", []
    try:
        found: dict[str, Any] = json.loads(read_text(run / _RESULTS))
        return found["strategy"], [Point(**x) for x in found["points"]]
    except (KeyError, TypeError, ValueError) as error:
        raise HealLabelError(
            f"{run / _RESULTS} is damaged. Delete {run} to run it again."
        ) from error


def write_points(run: Path, strategy: str, points: list[Point]) -> None:
    with replacing(run / _RESULTS) as file:
        file.write_text(json.dumps({"strategy": strategy, "points": list(map(asdict, points))}))


def read_curves(simulation: Path) -> Curves:
    """Each strategy's, as far as all of its seeds have come."""
    runs: dict[str, list[list[Point]]] = {}
    for path in sorted(simulation.glob(f"*/{_RESULTS}")):
        strategy, points = read_curve(path.parent)
        runs.setdefault(strategy, []).append(points)
    runs.pop(START, None)
    return {name: [y for x in zip(*seeds, strict=False) for y in x] for name, seeds in runs.items()}

"""Where frames are scored: in this process, in several on this machine, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.metadata import entry_points
from itertools import batched
from typing import Protocol

from heal_label.detection.detector import Inspectable
from heal_label.detection.devices import usable_devices
from heal_label.loop.scoring.frame_scoring import FramePoints, FrameScorer, ScoreOrError
from heal_label.workers import machine, worker_pool
from heal_label.workers.process import Process
from heal_label.workspace.settings import Settings

_FRAMES_A_WORKER = 75  # fewer would not repay its start
_FRAMES_A_JOB = 4


class Executor(Protocol):
    size: int
    """How many workers it has room for."""

    def spawn(self, make: Callable[[str], object], place: int) -> worker_pool.Worker:
        """`make` is given the worker's device."""


def scored(
    frame_scorer: FrameScorer, scans: Iterable[FramePoints], count: int, is_screening: bool
) -> Iterator[list[ScoreOrError]]:
    """A few at a time, and not always in the order of the `count` scans."""
    detector, settings = frame_scorer.detector, frame_scorer.settings
    if isinstance(detector, Inspectable) and (most := count // _FRAMES_A_WORKER):
        with executor_of(settings, most) as site:
            if site.size > 1 or settings.scoring.ray:
                spawn = partial(site.spawn, partial(FrameScorer.on, detector.maker(), settings))
                jobs = ((x, is_screening) for x in batched(scans, _FRAMES_A_JOB))
                yield from worker_pool.results(spawn, site.size, "score", jobs)
                return
    is_batched = isinstance(detector, Inspectable) and usable_devices(settings.device) != ("cpu",)
    for batch in batched(scans, _FRAMES_A_JOB if is_batched else 1):
        yield frame_scorer.score(batch, is_screening)


def executor_of(settings: Settings, most_workers: int) -> AbstractContextManager[Executor]:
    scoring = settings.scoring
    if not scoring.ray:
        return nullcontext(_ThisMachine(settings.device, scoring.workers, most_workers))
    # Found by name, so that the core imports no integration.
    connect = entry_points(group="heal_label.clusters")["ray"].load()
    cluster: AbstractContextManager[Executor] = connect(
        scoring.ray, settings.device, scoring.workers, most_workers
    )
    return cluster


class _ThisMachine:
    def __init__(self, device: str, wanted: int, most: int) -> None:
        self._devices = usable_devices(device)
        self.size = min(wanted or machine.room_for_workers(self._devices), most)

    def spawn(self, make: Callable[[str], object], place: int) -> worker_pool.Worker:
        threads = (machine.cores() + place) // self.size  # which hands out the odd ones too
        return Process(partial(make, self._devices[place % len(self._devices)]), max(threads, 1))

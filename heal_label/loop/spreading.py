"""Where frames are assessed: in this process, in several on this machine, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.metadata import entry_points
from itertools import batched
from typing import Protocol

from heal_label.detection.detector import Inspectable
from heal_label.detection.devices import usable_devices
from heal_label.loop.assessment import Assessor, Outcome, Scan
from heal_label.workers import crew, machine
from heal_label.workers.process import Process
from heal_label.workspace.settings import Settings

_FRAMES_A_WORKER = 75  # fewer would not repay its start
_FRAMES_A_JOB = 4


class Site(Protocol):
    size: int
    """How many workers it has room for."""

    def hire(self, make: Callable[[str], object], place: int) -> crew.Worker:
        """`make` is given the worker's device."""


def assessed(
    assessor: Assessor, scans: Iterable[Scan], count: int, is_screening: bool
) -> Iterator[list[Outcome]]:
    """A few at a time, and not always in the order of the `count` scans."""
    detector, settings = assessor.detector, assessor.settings
    if isinstance(detector, Inspectable) and (most := count // _FRAMES_A_WORKER):
        with site_of(settings, most) as site:
            if site.size > 1 or settings.scoring.ray:
                hire = partial(site.hire, partial(Assessor.on, detector.maker(), settings))
                jobs = ((x, is_screening) for x in batched(scans, _FRAMES_A_JOB))
                yield from crew.results(hire, site.size, "assess", jobs)
                return
    is_batched = isinstance(detector, Inspectable) and usable_devices(settings.device) != ("cpu",)
    for batch in batched(scans, _FRAMES_A_JOB if is_batched else 1):
        yield assessor.assess(batch, is_screening)


def site_of(settings: Settings, most_workers: int) -> AbstractContextManager[Site]:
    scoring = settings.scoring
    if not scoring.ray:
        return nullcontext(_ThisMachine(settings.device, scoring.workers, most_workers))
    # Found by name, so that the core imports no integration.
    connect = entry_points(group="heal_label.clusters")["ray"].load()
    cluster: AbstractContextManager[Site] = connect(
        scoring.ray, settings.device, scoring.workers, most_workers
    )
    return cluster


class _ThisMachine:
    def __init__(self, device: str, wanted: int, most: int) -> None:
        self._devices = usable_devices(device)
        self.size = min(wanted or machine.room_for_workers(self._devices), most)

    def hire(self, make: Callable[[str], object], place: int) -> crew.Worker:
        threads = (machine.cores() + place) // self.size  # which hands out the odd ones too
        return Process(partial(make, self._devices[place % len(self._devices)]), max(threads, 1))

"""Handing out jobs to workers, any of which may die."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Protocol

from heal_label.errors import HealLabelError

_JOBS_A_WORKER = 2  # so that the next is at hand when one is done
_ATTEMPTS = 3
_PATIENCE_S = 900


class WorkerLostError(HealLabelError):
    """Its process has ended, or its machine has gone."""


class Worker(Protocol):
    """A process that makes one object and keeps it."""

    ready: Future[None]

    def call(self, method: str, *arguments: object) -> Future[Any]:
        """A method of that object. Calls run in turn."""

    def stop(self) -> None: ...


@dataclass(frozen=True)
class _Job:
    arguments: tuple[object, ...]
    losses: int = 0


def results(
    spawn: Callable[[int], Worker], size: int, method: str, jobs: Iterable[tuple[object, ...]]
) -> Iterator[Any]:
    """As they come. `spawn` fills a place in the pool, and again if its worker is lost."""
    pool = _WorkerPool(spawn, method, map(_Job, jobs))
    try:
        for place in range(size):
            pool.fill(place)
        while pool.has_work():
            yield from pool.next_results()
    finally:
        pool.dismiss()


class _WorkerPool:
    def __init__(self, spawn: Callable[[int], Worker], method: str, jobs: Iterator[_Job]) -> None:
        self._spawn, self._method, self._jobs = spawn, method, jobs
        self._workers: dict[int, Worker] = {}
        self._awaited: dict[Future[Any], tuple[int, _Job | None]] = {}
        """With no job, it is the worker's start."""
        self._waiting, self._free_places = deque[_Job](), deque[int]()
        self._failed_starts = 0

    def fill(self, place: int) -> None:
        self._workers[place] = worker = self._spawn(place)
        self._awaited[worker.ready] = place, None

    def has_work(self) -> bool:
        """It first hands out all that it can, and reads no more than one job beyond that."""
        while job := self._waiting.popleft() if self._waiting else next(self._jobs, None):
            if not self._free_places:
                self._waiting.appendleft(job)
                return True
            place = self._free_places.popleft()
            self._awaited[self._workers[place].call(self._method, *job.arguments)] = place, job
        return any(job for _, job in self._awaited.values())

    def next_results(self) -> Iterator[Any]:
        done, _ = wait(self._awaited, _PATIENCE_S, FIRST_COMPLETED)
        if not done:
            raise HealLabelError(
                f"No worker has answered for {_PATIENCE_S / 60:.0f} minutes. Check their machines."
            )
        future = next(x for x in self._awaited if x in done)
        place, job = self._awaited[future]
        try:
            result = future.result()
        except WorkerLostError as loss:
            self._replace(place, loss)
            return
        del self._awaited[future]
        self._free_places += [place] * (1 if job else _JOBS_A_WORKER)
        if job:
            self._failed_starts = 0
            yield result

    def dismiss(self) -> None:
        for worker in self._workers.values():
            worker.stop()

    def _replace(self, place: int, loss: WorkerLostError) -> None:
        self._workers.pop(place).stop()
        self._free_places = deque(x for x in self._free_places if x != place)
        for future in [x for x, (holder, _) in self._awaited.items() if holder == place]:
            _, job = self._awaited.pop(future)
            if job:
                self._waiting.append(_Job(job.arguments, job.losses + 1))
            self._failed_starts += job is None
        worst = max((x.losses for x in self._waiting), default=0)
        if max(worst, self._failed_starts // (len(self._workers) + 1)) >= _ATTEMPTS:
            raise loss
        self.fill(place)

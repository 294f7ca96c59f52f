"""The scheduler in a process of its own, so that no job holds up an answer."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from heal_label.integrations.label_studio.connection import connect
from heal_label.loop.reports import Noted, Report
from heal_label.loop.scheduler import Scheduler, ServeOptions
from heal_label.progress import Activity

_PROCESSES = multiprocessing.get_context("spawn")
_TURN_S, _RESTART_AFTER_S = 0.25, 30
_NICENESS = 5


@dataclass(frozen=True)
class Job:
    description: str
    done: int
    total: int


@dataclass(frozen=True)
class _Standing:
    job: Job | None
    wants_cycle: bool


class SchedulerProcess:
    def __init__(self, root: Path, plan: ServeOptions) -> None:
        self._root, self._plan = root, plan
        self._standing, self._asking = _Standing(None, False), threading.Lock()
        self._restart_at: float | None = None
        self._crashed_in: str | None = None
        self._start()

    @property
    def job(self) -> Job | None:
        return self._standing.job

    @property
    def has_cycle(self) -> bool:
        """One has been asked for, or its training is under way."""
        return self._standing.wants_cycle or bool(
            self.job and self.job.description is Activity.TRAINING
        )

    def ask_for_cycle(self) -> bool:
        """Returns whether that is news."""
        with self._asking, suppress(OSError):  # it has crashed
            if not self.has_cycle:
                self._pipe.send(None)
                self._standing = replace(self._standing, wants_cycle=True)
                return True
        return False

    def next_report(self, timeout_s: float) -> Report | None:
        if self._restart_at is not None:
            time.sleep(timeout_s)
            if time.monotonic() > self._restart_at:
                self._start()
            return None
        try:
            message = self._pipe.recv() if self._pipe.poll(timeout_s) else None
        except EOFError, OSError:
            self.stop()
            self._crashed_in = self.job.description if self.job else ""
            self._standing = _Standing(None, False)
            self._restart_at = time.monotonic() + _RESTART_AFTER_S
            problem = (
                f"The background job ended with status {self._process.exitcode}, perhaps for lack "
                f"of memory. Nothing is lost, and it starts again in {_RESTART_AFTER_S} s."
            )
            return Noted(problems=[problem])
        if isinstance(message, _Standing):
            self._standing = message
            return None
        return message

    def stop(self) -> None:
        self._process.kill()  # every step is safe against that
        self._process.join()

    def _start(self) -> None:
        self._pipe, theirs = _PROCESSES.Pipe()
        arguments = self._root, self._plan, theirs, self._crashed_in
        self._process = _PROCESSES.Process(target=_work, args=arguments, daemon=True)
        with theirs:
            self._process.start()
        self._restart_at = None


def _work(root: Path, plan: ServeOptions, pipe: Connection, crashed_in: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    if hasattr(os, "nice"):
        os.nice(_NICENESS)

    def progress[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
        for done, item in enumerate(items):
            if done < 2 or done * 1000 // len(items) != (done - 1) * 1000 // len(items):
                pipe.send(_Standing(Job(description, done, len(items)), loop.wants_cycle))
            yield item

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                pipe.recv()
                loop.wants_cycle = True
        os._exit(1)  # the parent has gone, even if it was killed

    loop = Scheduler(root, plan, partial(connect, root), progress, pipe.send)
    threading.Thread(target=listen, daemon=True).start()
    if crashed_in is Activity.ADDING:
        loop.hold_off_adding()
    elif crashed_in is not None:
        loop.hold_off_training()
    while True:
        loop.turn()
        pipe.send(_Standing(None, loop.wants_cycle))
        time.sleep(_TURN_S)

"""The loop, run by itself."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.loop.annotation_tool import AnnotationTool
from heal_label.loop.ingest.add import add
from heal_label.loop.ingest.intake import AddOptions
from heal_label.loop.ingest.watching import Watcher
from heal_label.loop.reports import Added, Noted, Pulled, Report
from heal_label.loop.rounds.train import TrainOptions, train
from heal_label.loop.scoring.choosing import Budget
from heal_label.loop.scoring.score import score
from heal_label.loop.tasks.push import push
from heal_label.progress import Activity, Progress, silent
from heal_label.workspace import overview
from heal_label.workspace.records import score_versions
from heal_label.workspace.store import BusyError, Store

_LOOK_EVERY_S = 0.5
_PAUSE_AFTER_FAILURE_S = 1
_LONG_STEP_S = 30
_RESERVE_SHARE = 0.1
_REST_PER_WORK = 9


@dataclass(frozen=True)
class ServeOptions:
    """What is None comes from the settings."""

    folders: Sequence[Path] = ()
    size: int | None = None
    cycle_every: int | None = None


class Scheduler:
    def __init__(
        self,
        root: Path,
        plan: ServeOptions,
        connect: Callable[[], AnnotationTool],
        progress: Progress,
        tell: Callable[[Report], None],
    ) -> None:
        self._root, self._plan, self._connect = root, plan, connect
        self._progress, self._tell = progress, tell
        self._watcher = Watcher(Store.open(root), plan.folders)
        self._looking, self._polling = _Pace(), _Pace()
        self._files: dict[Path, str] = {}
        self._labels_that_failed = 0
        self.wants_cycle = False

    def hold_off_training(self) -> None:
        """What failed on these labels would fail again, so the count to a cycle starts anew."""
        with self._failure_told():
            self._labels_that_failed = overview.of(Store.open(self._root)).new_labels

    def hold_off_adding(self) -> None:
        """One of the files that wait has brought an earlier loop down."""
        if names := ", ".join(map(str, self._watcher.pass_over_all())):
            problem = f"Left out until they change, as reading one of them crashed: {names}"
            self._tell(Noted(problems=[problem]))

    def turn(self) -> None:
        """Do what is due, if anything. A failure is told, and a later turn tries again."""
        if self._looking.is_due:
            with self._looking.resting(_LOOK_EVERY_S):
                self._files = self._watcher.settled((report := Noted()).problems)
            if report.problems:
                self._tell(report)
        if not (self._files or self.wants_cycle or self._polling.is_due):
            return
        with self._failure_told():
            store = Store.open(self._root)  # each time, as the settings may have been edited
            with store.changing():
                self._take_in_files(store)
                self._tend_queue(store)
                self._train_if_due(store)
                self._score_if_due(store)

    def _take_in_files(self, store: Store) -> None:
        files, self._files = self._files, {}
        if not files:
            return
        options = AddOptions([*files], store.settings.input)
        try:
            report: Added | Noted = add(store, options, partial(self._with_queue_tended, store))
        except HealLabelError as problem:  # none of them was of any use
            report = Noted(problems=[str(problem)])
        self._tell(report)
        self._watcher.mark_taken(store, files, report.problems)

    def _train_if_due(self, store: Store) -> None:
        status, was_asked, self.wants_cycle = overview.of(store), self.wants_cycle, False
        every = self._plan.cycle_every
        every = store.settings.serve.cycle_every if every is None else every
        self._labels_that_failed = min(self._labels_that_failed, status.new_labels)
        is_due = 0 < every <= status.new_labels - self._labels_that_failed
        if status.can_train and (was_asked or is_due):
            self._labels_that_failed = status.new_labels
            self._tell(train(store, TrainOptions(), partial(self._with_queue_tended, store)))
            self._labels_that_failed = 0
        elif was_asked:
            self._tell(Noted(["There was no training to do."]))

    def _score_if_due(self, store: Store) -> None:
        if _scores_are_due(store):
            report = score(store, partial(self._with_queue_tended, store))
            if report.scored or report.problems:
                self._tell(report)
            self._tend_queue(store)

    def _tend_queue(self, store: Store) -> None:
        budget = Budget.of(store, self._plan.size)
        if _scores_are_due(store) or self._watcher.is_filling:
            # Better frames may yet turn up, so send only enough to keep people at work.
            reserve = max(round(budget.amount * _RESERVE_SHARE), 1)
            budget = replace(budget, amount=min(budget.amount, reserve))
        with self._polling.resting(store.settings.serve.poll_seconds), self._failure_told():
            report = push(store, self._connect(), budget, False, silent, may_score=False)
            if report.pushed or report.reranked or report.problems:
                self._tell(report)
            elif report.pulled != Pulled():
                self._tell(report.pulled)

    def _with_queue_tended[Item](
        self, store: Store, items: Sequence[Item], description: str
    ) -> Iterator[Item]:
        """Progress for a step that may take hours, in which the annotators would run dry."""
        is_long_at = time.monotonic() + _LONG_STEP_S
        for item in self._progress(items, description):
            # A queue of which half has been rescored has no order.
            has_order = description is not Activity.RESCORING
            if has_order and time.monotonic() > is_long_at and self._polling.is_due:
                self._tend_queue(store)
            yield item

    @contextmanager
    def _failure_told(self) -> Iterator[None]:
        try:
            yield
        except BusyError:
            pass  # a command is at work, and our turn comes after it
        except HealLabelError as problem:
            self._tell(Noted(problems=[str(problem)]))
            time.sleep(_PAUSE_AFTER_FAILURE_S)


def _scores_are_due(store: Store) -> bool:
    return score_versions.can_score(store) and score_versions.needs_scoring(store)


class _Pace:
    """For a recurring look, which takes a tenth of the time at most however slow it becomes."""

    _due_at = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def resting(self, least_s: float) -> Iterator[None]:
        started = time.monotonic()
        yield
        rest_s = _REST_PER_WORK * (time.monotonic() - started)
        self._due_at = time.monotonic() + max(least_s, min(rest_s, _LONG_STEP_S))

"""Slow work on a thread of its own, which has its own connection to the database."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.review.audit import norms_of
from heal_label.review.case import Case
from heal_label.review.mistakes import Norms
from heal_label.workspace.store import Store

if TYPE_CHECKING:
    from heal_label.loop.tasks.suggestions import Suggester


class Loader:
    def __init__(self, root: Path) -> None:
        self._root, self._thread = root, ThreadPoolExecutor(1)
        self._ahead: dict[str, Future[Case]] = {}

    def case(self, frame_id: str) -> Case:
        return (
            self._ahead.pop(frame_id, None) or self._thread.submit(self._load, frame_id)
        ).result()

    def load_ahead(self, frame_id: str) -> None:
        self._ahead = {frame_id: self._thread.submit(self._load, frame_id)}

    def load_model(self) -> None:
        self._thread.submit(lambda: self._suggester.load(self._store))

    def box_at(self, case: Case, xy_m: Floats) -> Boxes:
        def fit() -> Boxes:
            classes = self._store.settings.classes
            return self._suggester.at_click(self._store, case.frame.id, classes, xy_m)

        return self._thread.submit(fit).result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @cached_property
    def norms(self) -> Norms:
        return norms_of(self._store)

    @cached_property
    def _store(self) -> Store:
        return Store.open(self._root)

    @cached_property
    def _suggester(self) -> Suggester:
        from heal_label.loop.tasks.suggestions import Suggester  # SciPy would delay the first frame

        return Suggester()

    def _load(self, frame_id: str) -> Case:
        case = Case.load(self._store, frame_id, self.norms)
        case.inspector.findings(case.boxes)  # which it remembers
        return case

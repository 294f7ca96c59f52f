"""Where a frame's two views come from: our model, or a detector that was run elsewhere."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Protocol

from heal_label.arrays import Points
from heal_label.detection.detector import Detector, Views, detect_both_views
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors
from heal_label.loop.scoring.frame_scoring import FramePoints, FrameScorer, ScoreOrError
from heal_label.selection.pairing import fuse
from heal_label.workspace.records import models
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.settings import OWN_BACKEND
from heal_label.workspace.store import Store

_USUAL_CONFIDENCE = 0.3


class Predictor(Protocol):
    second_view: str | None
    has_insight: bool
    unknown_classes: Counter[str]
    """Of the boxes that it has left out so far."""

    def ready_for(self, frame_ids: Sequence[str]) -> Sequence[str]:
        """Those that it has views of. What would fail for all of them fails here."""

    def detect(self, frame: Frame, points: Points) -> Views: ...

    def scored(
        self, scans: Iterable[FramePoints], count: int, is_screening: bool
    ) -> Generator[list[ScoreOrError]]:
        """The first `count` of the scans, a few at a time and in any order."""


def current(store: Store) -> Predictor:
    if described := store.state.imported_detections:
        from heal_label.loop.scoring.imported_detections import ImportedDetections  # needs SciPy

        return ImportedDetections(store, **described)
    return _OwnModel(store)


def pre_annotations(store: Store, views: Views) -> Boxes:
    return worth_showing(store, fuse(*views))


def worth_showing(store: Store, boxes: Boxes) -> Boxes:
    told, model = store.settings.queue.min_confidence, models.current(store)
    last = None if store.state.imported_detections else store.state.thresholds
    measured = last["least"] if model and last and last["round"] == model.round else {}
    least = [measured.get(x, _USUAL_CONFIDENCE) if told is None else told for x in boxes.labels]
    return boxes[boxes.scores >= least]


class _OwnModel:
    def __init__(self, store: Store) -> None:
        self._store, self.unknown_classes = store, Counter[str]()
        self.has_insight = store.settings.backend == OWN_BACKEND
        self.second_view: str | None = detectors.require_model(store).second_view

    def ready_for(self, frame_ids: Sequence[str]) -> Sequence[str]:
        return frame_ids if frame_ids and self._detector else []

    def detect(self, frame: Frame, points: Points) -> Views:
        return detect_both_views(self._detector, points)

    def scored(
        self, scans: Iterable[FramePoints], count: int, is_screening: bool
    ) -> Generator[list[ScoreOrError]]:
        from heal_label.loop.scoring.executors import scored  # needs PyTorch

        frame_scorer = FrameScorer(self._detector, self._store.settings)
        yield from scored(frame_scorer, islice(scans, count), count, is_screening)

    @cached_property
    def _detector(self) -> Detector:
        return detectors.load_current(self._store)

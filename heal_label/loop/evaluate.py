"""Judging a model on labelled frames."""

from collections.abc import Callable, Iterable, Sequence

from heal_label.arrays import Points
from heal_label.detection.detector import Detector, detect_both_views
from heal_label.detection.evaluation import AveragePrecisions, Evaluation
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors, views
from heal_label.progress import Progress
from heal_label.selection.pairing import fuse
from heal_label.workspace import labels, models
from heal_label.workspace.store import Store


def evaluate(store: Store, round_number: int | None, progress: Progress) -> AveragePrecisions:
    revision_ids = labels.current_ids(store, "val")
    if not revision_ids:
        raise HealLabelError(
            "There are no validation frames with labels. Add some: heal-label add PATH --labelled "
            "--split val"
        )
    model = None if round_number is None else models.of_round(store, round_number)
    detector = detectors.load_model(store, model or detectors.require_model(store))
    return judged(store, detector, revision_ids, progress).average_precisions()


def judged(store: Store, detector: Detector, ids: Sequence[int], progress: Progress) -> Evaluation:
    return _judged(store, detector.detect, progress(ids, "Evaluating"))


def pre_annotation_confidences(
    store: Store, detector: Detector, ids: Sequence[int], progress: Progress
) -> dict[str, float]:
    def pre_annotate(points: Points) -> Boxes:
        return fuse(*views.confident(store, detect_both_views(detector, points)))

    return _judged(store, pre_annotate, progress(ids, "Calibrating")).least_work_confidences()


def _judged(store: Store, detect: Callable[[Points], Boxes], ids: Iterable[int]) -> Evaluation:
    examples = (labels.example(store, id_) for id_ in ids)
    return Evaluation(((x, detect(x.points)) for x in examples), store.settings.classes)

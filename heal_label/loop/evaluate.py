"""Judging a model on labelled frames."""

from collections.abc import Callable, Iterable

from heal_label.arrays import Points
from heal_label.errors import HealLabelError
from heal_label.evaluation.average_precision import AveragePrecisions, Evaluation
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors
from heal_label.progress import Progress
from heal_label.workspace.records import labels
from heal_label.workspace.store import Store


def evaluate(store: Store, round_number: int | None, progress: Progress) -> AveragePrecisions:
    revision_ids = labels.current_ids(store, "val")
    if not revision_ids:
        raise HealLabelError(
            "There are no validation frames with labels. Add some: heal-label add PATH --labelled "
            "--split val"
        )
    detector = detectors.load_model(store, detectors.require_model(store, round_number))
    return evaluate_on(
        store, detector.detect, progress(revision_ids, "Evaluating")
    ).average_precisions()


def evaluate_on(store: Store, detect: Callable[[Points], Boxes], ids: Iterable[int]) -> Evaluation:
    samples = (labels.sample(store, id_) for id_ in ids)
    return Evaluation(((x, detect(x.points)) for x in samples), store.settings.classes)

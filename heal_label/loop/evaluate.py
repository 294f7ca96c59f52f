"""Judging the current model on the validation frames."""

from heal_label.detection.evaluation import AveragePrecisions, average_precisions
from heal_label.errors import HealLabelError
from heal_label.loop import detectors
from heal_label.progress import Progress
from heal_label.workspace import labels
from heal_label.workspace.store import Store


def evaluate(store: Store, progress: Progress) -> AveragePrecisions:
    revision_ids = labels.current_ids(store, "val")
    if not revision_ids:
        raise HealLabelError(
            "There are no validation frames. Add some: heal-label add PATH --labelled --split val"
        )
    detector = detectors.load_current(store)
    examples = (labels.example(store, id_) for id_ in progress(revision_ids, "Evaluating"))
    return average_precisions(((x, detector.detect(x.points)) for x in examples), detector.classes)

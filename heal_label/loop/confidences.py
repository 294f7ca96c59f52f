"""How sure the model must be of a box for it to be worth showing to an annotator."""

from heal_label.detection.detector import detect_both_views
from heal_label.detection.evaluation import MIN_BOXES_FOR_A_THRESHOLD
from heal_label.loop import detectors
from heal_label.loop.assessment import confident
from heal_label.loop.evaluate import judged
from heal_label.progress import Progress
from heal_label.selection.pairing import fuse
from heal_label.workspace import labels, models
from heal_label.workspace.scorers import CONFIDENCES_FACT, DETECTIONS_FACT
from heal_label.workspace.store import Store

_GROWTH = 1.5


def measure_if_due(store: Store, progress: Progress) -> None:
    """On the validation frames: for each model, and again when there are many more of them."""
    model, ids = models.current(store), labels.current_ids(store, "val")
    last = store.fact(CONFIDENCES_FACT)
    if model is None or store.fact(DETECTIONS_FACT):
        return
    if last and last["round"] == model.round and len(ids) < _GROWTH * last["frames"]:
        return
    if sum(len(labels.get(store, id_).boxes) for id_ in ids) < MIN_BOXES_FOR_A_THRESHOLD:
        return
    detector = detectors.load_model(store, model)
    evaluation = judged(
        store,
        lambda points: fuse(*confident(detect_both_views(detector, points), store.settings)),
        progress(ids, "Calibrating"),
    )
    measured = {
        "round": model.round,
        "frames": len(ids),
        "least": evaluation.least_work_confidences(),
    }
    with store.db:
        store.set_fact(CONFIDENCES_FACT, measured)

"""How sure the model must be of a box for it to be worth showing to an annotator."""

from heal_label.detection.detector import detect_both_views
from heal_label.evaluation.average_precision import MIN_BOXES_FOR_A_THRESHOLD
from heal_label.loop import detectors
from heal_label.loop.evaluate import evaluate_on
from heal_label.loop.scoring.frame_scoring import confident
from heal_label.progress import Progress
from heal_label.selection.pairing import fuse
from heal_label.workspace.records import labels, models
from heal_label.workspace.state import ShownConfidences
from heal_label.workspace.store import Store

_GROWTH = 1.5


def measure_if_due(store: Store, progress: Progress) -> None:
    """On the validation frames: for each model, and again when there are many more of them."""
    model, ids = models.current(store), labels.current_ids(store, "val")
    last = store.state.thresholds
    if model is None or store.state.imported_detections:
        return
    if last and last["round"] == model.round and len(ids) < _GROWTH * last["frames"]:
        return
    if sum(len(labels.get(store, id_).boxes) for id_ in ids) < MIN_BOXES_FOR_A_THRESHOLD:
        return
    detector = detectors.load_model(store, model)
    evaluation = evaluate_on(
        store,
        lambda points: fuse(*confident(detect_both_views(detector, points), store.settings)),
        progress(ids, "Calibrating"),
    )
    measured: ShownConfidences = {
        "round": model.round,
        "frames": len(ids),
        "least": evaluation.least_work_confidences(),
    }
    with store.transaction():
        store.state.thresholds = measured

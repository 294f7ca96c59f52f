"""Training the next model on every current training label."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from heal_label.detection.detector import Detector
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.detection.sample import Sample
from heal_label.errors import HealLabelError, TrainingError
from heal_label.lazy import LazySequence
from heal_label.loop import detectors
from heal_label.loop.reports import Trained
from heal_label.loop.rounds import teaching
from heal_label.loop.rounds.promotion import verdict_on
from heal_label.progress import Progress
from heal_label.selection.orders import spread_out
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.gt_database_file import read_bank
from heal_label.training.gt_sampling import GtDatabase
from heal_label.training.teacher import Teacher
from heal_label.training.trainer import trained
from heal_label.workspace.records import labels, models, splits
from heal_label.workspace.store import Store

_SNAPSHOT = "models/unfinished.pt"
_FRAMES_FOR_THE_BANK = 2000


@dataclass(frozen=True)
class TrainOptions:
    """See `Workspace.train`. What is None comes from the settings."""

    epochs: int | None = None
    minutes: float | None = None
    restart: bool | None = None
    bank: Path | None = None
    steps: int | None = None


def train(store: Store, options: TrainOptions, progress: Progress) -> Trained:
    settings, current = store.settings.training, models.current(store)
    restart = settings.restart if options.restart is None else options.restart
    start = models.first(store) if restart else current
    round_number = models.next_round(store)
    current_ids = labels.current_ids(store, "train")
    is_sparse = not labels.partial_ids(store).isdisjoint(current_ids)
    has_teacher = is_sparse and settings.teacher
    train_config = _train_config(store, options, start is not None, is_sparse)
    bank_path = options.bank or (
        store.root / Path(settings.bank).expanduser() if settings.bank else None
    )
    origin = start.path if start else f"the preset {store.settings.preset}"
    method = asdict(train_config) | {"bank": bank_path and store.stored_path(bank_path)}
    method["teacher"] = has_teacher and {"unlabelled": settings.unlabelled}

    pool = (
        teaching.draw_unlabelled(store, len(current_ids), train_config.seed) if has_teacher else []
    )
    plan = [origin, method, store.settings.classes]
    revision_ids, unlabelled, is_resumed = _begin(store, plan, current_ids, pool)
    samples = LazySequence(lambda id_: labels.sample(store, id_), revision_ids)
    chosen = (samples[i] for i in spread_out(range(len(samples)))[:_FRAMES_FOR_THE_BANK])
    bank = own = _objects_of(store, chosen)
    if bank_path:
        bank += _outside_bank(bank_path, store.settings.classes)
    untrained = detectors.load_model(store, start) if start else detectors.first_to_train(store)
    learner = untrained.with_anchors_for(own.boxes) if isinstance(untrained, PvRcnn) else untrained
    if has_teacher:
        dataset: Dataset = teaching.teacher_for(store, learner, revision_ids, unlabelled, bank)
    else:
        dataset = Dataset(samples, bank)
    try:
        detector = trained(learner, dataset, train_config, progress, store.root / _SNAPSHOT)
    except TrainingError:
        (store.root / _SNAPSHOT).unlink(missing_ok=True)
        raise

    old: Detector | None = untrained if start == current else detectors.load_current(store)
    verdict = verdict_on(store, detector, old if current else None, revision_ids, progress)
    if current and verdict.old:
        models.set_metrics(store, current, verdict.old)
    mined, unmined = None, []
    if isinstance(dataset, Teacher):
        mined = teaching.record_mined(store, dataset, revision_ids, unlabelled, round_number)
        unmined = [x for x in store.settings.classes if x not in dataset.thresholds]
        method[models.UNLABELLED] = unlabelled
    path = models.add(
        store, detector, round_number, origin, method, revision_ids, verdict.new, verdict.objection
    )
    (store.root / _SNAPSHOT).unlink(missing_ok=True)
    return Trained(
        round=round_number,
        model=path,
        frames=len(revision_ids),
        epochs=None if train_config.minutes else train_config.epochs,
        minutes=train_config.minutes or None,
        is_resumed=is_resumed,
        mean_ap=verdict.new.mean_ap if verdict.new else None,
        mean_ap_before=verdict.old.mean_ap if verdict.old else None,
        objection=verdict.objection,
        mined_boxes=mined,
        unmined_classes=unmined,
    )


def _train_config(
    store: Store, options: TrainOptions, is_fine_tuning: bool, is_sparse: bool
) -> TrainConfig:
    settings = store.settings.training
    return TrainConfig(
        epochs=options.epochs or settings.epochs,
        learning_rate=settings.learning_rate if is_fine_tuning else settings.scratch_learning_rate,
        batch_size=settings.batch_size,
        seed=store.settings.seed + models.next_round(store),
        minutes=options.minutes or (0 if options.epochs or options.steps else settings.minutes),
        steps=options.steps or 0,
        student=is_sparse and (settings.student or settings.fusion),
        fusion=is_sparse and settings.fusion,
        processes=settings.processes,
    )


def _begin(
    store: Store, plan: object, revision_ids: list[int], unlabelled: list[str]
) -> tuple[list[int], list[str], bool]:
    """What to learn from, and whether it is that of an interrupted training that can go on."""
    plan_text, snapshot = json.dumps(plan), store.root / _SNAPSHOT
    unfinished = store.state.unfinished_training if snapshot.exists() else None
    if (
        unfinished
        and unfinished["plan"] == plan_text
        and {*unfinished["revisions"]} <= {*revision_ids}
        and splits.held_out(store).isdisjoint(unfinished["unlabelled"])
    ):
        return unfinished["revisions"], unfinished["unlabelled"], True
    if not revision_ids:
        raise TrainingError(
            "There are no training labels yet. Label some tasks and run `heal-label pull`, or add "
            "frames with --labelled."
        )
    snapshot.parent.mkdir(exist_ok=True)
    snapshot.unlink(missing_ok=True)
    with store.transaction():
        store.state.unfinished_training = {
            "plan": plan_text,
            "revisions": revision_ids,
            "unlabelled": unlabelled,
        }
    return revision_ids, unlabelled, False


def _objects_of(store: Store, samples: Iterable[Sample]) -> GtDatabase:
    """There must be some, since from background alone a model learns to find nothing."""
    classes, bank = store.settings.classes, GtDatabase.of(samples)
    if not detectors.region(store).contains(bank.boxes.of_classes(classes).geometry).any():
        raise TrainingError(
            f"No training label has a box of {' or '.join(classes)} that holds points within the "
            "model's range, so there is nothing to learn yet. Label frames with objects, or check "
            "the labels' classes and coordinates."
        )
    return bank


def _outside_bank(path: Path, classes: Sequence[str]) -> GtDatabase:
    bank = read_bank(path)
    boxes = bank.boxes.with_labels(detectors.respelt(bank.boxes.labels.tolist(), classes))
    if not boxes.of_classes(classes):
        raise HealLabelError(f"{path} has no {' or '.join(classes)}. Name another bank, or none.")
    return GtDatabase(boxes, bank.points)

"""Training the next model on every current training label."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from heal_label.detection.detector import Detector, Recipe
from heal_label.detection.example import Example
from heal_label.detection.lessons import Lessons
from heal_label.detection.pasting import Bank
from heal_label.detection.teacher import Teacher
from heal_label.errors import HealLabelError, TrainingError
from heal_label.formats.bank import read_bank
from heal_label.geometry.boxes import Boxes
from heal_label.lazy import LazySequence
from heal_label.loop import detectors, teaching, validation
from heal_label.loop.promotion import verdict_on
from heal_label.loop.reports import Trained
from heal_label.progress import Progress
from heal_label.selection.orders import spread_out
from heal_label.workspace import labels, models
from heal_label.workspace.store import Store

_UNFINISHED_FACT, _SNAPSHOT = "unfinished_training", "models/unfinished.pt"
_FRAMES_FOR_THE_BANK = 2000


@dataclass(frozen=True)
class Options:
    """See `Workspace.train`. What is None comes from the settings."""

    epochs: int | None = None
    minutes: float | None = None
    restart: bool | None = None
    bank: Path | None = None
    steps: int | None = None


def train(store: Store, options: Options, progress: Progress) -> Trained:
    settings, current = store.settings.training, models.current(store)
    restart = settings.restart if options.restart is None else options.restart
    start = models.first(store) if restart else current
    round_number = models.next_round(store)
    current_ids = labels.current_ids(store, "train")
    is_sparse = not labels.partial_ids(store).isdisjoint(current_ids)
    has_teacher = is_sparse and settings.teacher
    recipe = _recipe(store, options, start is not None, is_sparse)
    bank_path = options.bank or (
        store.root / Path(settings.bank).expanduser() if settings.bank else None
    )
    origin = start.path if start else f"the preset {store.settings.preset}"
    method = asdict(recipe) | {"bank": bank_path and store.stored_path(bank_path)}
    method["teacher"] = has_teacher and {"unlabelled": settings.unlabelled}

    pool = teaching.draw_unlabelled(store, len(current_ids), recipe.seed) if has_teacher else []
    plan = [origin, method, store.settings.classes]
    revision_ids, unlabelled, is_resumed = _begin(store, plan, current_ids, pool)
    examples = LazySequence(lambda id_: labels.example(store, id_), revision_ids)
    sample = (examples[i] for i in spread_out(range(len(examples)))[:_FRAMES_FOR_THE_BANK])
    bank = own = _objects_of(store, sample)
    if bank_path:
        bank += _outside_bank(bank_path, store.settings.classes)
    untrained = detectors.load_model(store, start) if start else detectors.first_to_train(store)
    learner = untrained.with_anchors_for(own.boxes)
    if has_teacher:
        lessons: Lessons = teaching.teacher_for(store, learner, revision_ids, unlabelled, bank)
    else:
        lessons = Lessons(examples, bank)
    try:
        detector = learner.trained(lessons, recipe, progress, store.root / _SNAPSHOT)
    except TrainingError:
        (store.root / _SNAPSHOT).unlink(missing_ok=True)
        raise

    old: Detector | None = untrained if start == current else detectors.load_current(store)
    verdict = verdict_on(store, detector, old if current else None, revision_ids, progress)
    if current and verdict.old:
        models.set_metrics(store, current, verdict.old)
    mined, unmined = None, []
    if isinstance(lessons, Teacher):
        mined = teaching.record_mined(store, lessons, revision_ids, unlabelled, round_number)
        unmined = [x for x in store.settings.classes if x not in lessons.thresholds]
        method[models.UNLABELLED] = unlabelled
    path = models.add(
        store, detector, round_number, origin, method, revision_ids, verdict.new, verdict.objection
    )
    (store.root / _SNAPSHOT).unlink(missing_ok=True)
    return Trained(
        round=round_number,
        model=path,
        frames=len(revision_ids),
        epochs=None if recipe.minutes else recipe.epochs,
        minutes=recipe.minutes or None,
        is_resumed=is_resumed,
        mean_ap=verdict.new.mean_ap if verdict.new else None,
        mean_ap_before=verdict.old.mean_ap if verdict.old else None,
        objection=verdict.objection,
        mined_boxes=mined,
        unmined_classes=unmined,
    )


def _recipe(store: Store, options: Options, is_fine_tuning: bool, is_sparse: bool) -> Recipe:
    settings = store.settings.training
    return Recipe(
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
    unfinished = store.fact(_UNFINISHED_FACT) if snapshot.exists() else None
    if (
        unfinished
        and unfinished["plan"] == plan_text
        and {*unfinished["revisions"]} <= {*revision_ids}
        and validation.held_out(store).isdisjoint(unfinished["unlabelled"])
    ):
        return unfinished["revisions"], unfinished["unlabelled"], True
    if not revision_ids:
        raise TrainingError(
            "There are no training labels yet. Label some tasks and run `heal-label pull`, or add "
            "frames with --labelled."
        )
    snapshot.parent.mkdir(exist_ok=True)
    snapshot.unlink(missing_ok=True)
    with store.db:
        begun = {"plan": plan_text, "revisions": revision_ids, "unlabelled": unlabelled}
        store.set_fact(_UNFINISHED_FACT, begun)
    return revision_ids, unlabelled, False


def _objects_of(store: Store, examples: Iterable[Example]) -> Bank:
    """There must be some, since from background alone a model learns to find nothing."""
    classes, bank = store.settings.classes, Bank.of(examples)
    if not detectors.region(store).contains(bank.boxes.of_classes(classes).geometry).any():
        raise TrainingError(
            f"No training label has a box of {' or '.join(classes)} that holds points within the "
            "model's range, so there is nothing to learn yet. Label frames with objects, or check "
            "the labels' classes and coordinates."
        )
    return bank


def _outside_bank(path: Path, classes: Sequence[str]) -> Bank:
    bank = read_bank(path)
    boxes = Boxes(bank.boxes.geometry, detectors.respelt(bank.boxes.labels.tolist(), classes))
    if not boxes.of_classes(classes):
        raise HealLabelError(f"{path} has no {' or '.join(classes)}. Name another bank, or none.")
    return Bank(boxes, bank.points)

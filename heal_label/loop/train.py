"""Training the next model on every current training label."""

from dataclasses import asdict

from heal_label.detection.detector import Recipe
from heal_label.errors import HealLabelError
from heal_label.lazy import LazySequence
from heal_label.loop import detectors
from heal_label.loop.reports import Trained
from heal_label.progress import Progress
from heal_label.workspace import labels, models
from heal_label.workspace.store import Store


def train(store: Store, epochs: int | None, progress: Progress) -> Trained:
    """Fine-tune the current model, or make the first."""
    revision_ids = labels.current_ids(store, "train")
    if not revision_ids:
        raise HealLabelError(
            "There are no training labels yet. Label some tasks and run `heal-label pull`, or add "
            "frames with --labelled."
        )
    model, settings = models.current(store), store.settings.training
    round_number = model.round + 1 if model else 1
    recipe = Recipe(
        epochs=settings.epochs if epochs is None else epochs,
        learning_rate=settings.learning_rate if model else settings.scratch_learning_rate,
        batch_size=settings.batch_size,
        seed=store.settings.seed + round_number,
    )
    examples = LazySequence(lambda id_: labels.example(store, id_), revision_ids)
    start = detectors.load_current(store) if model else detectors.first_to_train(store.settings)
    detector = start.trained(examples, recipe, progress)
    origin = model.path if model else f"the preset {store.settings.preset}"
    path = models.add(store, detector, round_number, origin, asdict(recipe), revision_ids)
    return Trained(round_number, path, len(revision_ids), recipe.epochs)

"""The one place where the loop names a detector."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from heal_label.detection.detector import Detector
from heal_label.detection.pv_rcnn.config import Config, preset_lineage
from heal_label.errors import HealLabelError
from heal_label.geometry.region import Region
from heal_label.workspace import models
from heal_label.workspace.settings import FILE_NAME
from heal_label.workspace.store import Store

if TYPE_CHECKING:
    from heal_label.detection.pv_rcnn.detector import PvRcnn

AUTO, REACH_FACT = "auto", "reach_m"
"""The preset that is fitted to the sensor, and how far it has been found to see."""


def preset_classes(preset: str) -> tuple[str, ...]:
    return Config.preset(preset).classes


def starter_weights(preset: str) -> Path | None:
    paths = (x.with_suffix(".safetensors") for x in preset_lineage(preset))
    return next(filter(Path.is_file, paths), None)


def region(store: Store) -> Region:
    """Where the current model sees, or where the first one will."""
    model, preset = models.current(store), store.settings.preset
    if (reach_m := store.fact(REACH_FACT)) and not (model and model.round):
        return Config.preset(preset).reaching(reach_m).region
    return model.region if model else Config.preset(preset).region


def require_model(store: Store) -> models.Model:
    model = models.current(store)
    if model is None:
        raise HealLabelError(
            "There is no model yet. `heal-label cycle` sends a first batch without one, and trains "
            "one once there are labels."
        )
    return model


def load_current(store: Store) -> Detector:
    return load_model(store, require_model(store))


def load_model(store: Store, model: models.Model) -> Detector:
    settings = store.settings
    detector = load(store.root / model.path, settings.preset, settings.device)
    for name, known in zip(
        settings.classes, respelt(settings.classes, detector.classes), strict=True
    ):
        if name != known:
            raise HealLabelError(
                f"The model knows {name!r} as {known!r}. Spell it so in {FILE_NAME}."
            )
    return _adapted(store, detector)


def load(path: Path, preset: str, device: str) -> PvRcnn:
    from heal_label.detection.pv_rcnn.detector import load_detector  # `add` needs no PyTorch

    return load_detector(path, preset, device)


def first_to_train(store: Store) -> Detector:
    """For a workspace with no model. Starter weights help even with classes they never saw."""
    from heal_label.detection.pv_rcnn.detector import PvRcnn

    settings = store.settings
    if weights := starter_weights(settings.preset):
        return _adapted(store, load(weights, settings.preset, settings.device))
    config = Config.preset(settings.preset).with_classes(settings.classes)
    return PvRcnn.untrained(config, settings.seed, settings.device)


def _adapted(store: Store, detector: PvRcnn) -> PvRcnn:
    detector, reach_m = detector.with_classes(store.settings.classes), store.fact(REACH_FACT)
    return detector.reaching(reach_m) if reach_m else detector


def respelt(classes: Sequence[str], known: Sequence[str]) -> list[str]:
    """With "car" as "Car", if that is how the weights know it."""
    spellings = {name.casefold(): name for name in known}
    return [spellings.get(name.casefold(), name) for name in classes]

"""The one place where the loop names a detector."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from heal_label.detection.detector import Detector
from heal_label.detection.pv_rcnn.config import Config
from heal_label.errors import HealLabelError
from heal_label.geometry.region import Region
from heal_label.templates import TEMPLATES
from heal_label.workspace import models
from heal_label.workspace.settings import FILE_NAME, Settings
from heal_label.workspace.store import Store

if TYPE_CHECKING:
    from heal_label.detection.pv_rcnn.detector import PvRcnn


def preset_classes(preset: str) -> tuple[str, ...]:
    return Config.preset(preset).classes


def starter_weights(preset: str) -> Path | None:
    path = TEMPLATES / "presets" / f"{preset}.safetensors"
    return path if path.is_file() else None


def region(store: Store) -> Region:
    """Where the current model sees, or where the first one will."""
    model = models.current(store)
    return model.region if model else Config.preset(store.settings.preset).region


def require_model(store: Store) -> models.Model:
    model = models.current(store)
    if model is None:
        raise HealLabelError(
            "There is no model yet. `heal-label cycle` sends a first batch without one, and trains "
            "one once there are labels."
        )
    return model


def load_current(store: Store) -> Detector:
    settings = store.settings
    detector = load(store.root / require_model(store).path, settings.preset, settings.device)
    for name, known in zip(
        settings.classes, respelt(settings.classes, detector.classes), strict=True
    ):
        if name != known:
            raise HealLabelError(
                f"The model knows {name!r} as {known!r}. Spell it so in {FILE_NAME}."
            )
    return detector.with_classes(settings.classes)


def load(path: Path, preset: str, device: str) -> PvRcnn:
    from heal_label.detection.pv_rcnn.detector import load_detector  # `add` needs no PyTorch

    return load_detector(path, preset, device)


def first_to_train(settings: Settings) -> Detector:
    """For a workspace with no model. Starter weights help even with classes they never saw."""
    from heal_label.detection.pv_rcnn.detector import PvRcnn

    if weights := starter_weights(settings.preset):
        return load(weights, settings.preset, settings.device).with_classes(settings.classes)
    config = Config.preset(settings.preset).with_classes(settings.classes)
    return PvRcnn.untrained(config, settings.seed, settings.device)


def respelt(classes: Sequence[str], known: Sequence[str]) -> list[str]:
    """With "car" as "Car", if that is how the weights know it."""
    spellings = {name.casefold(): name for name in known}
    return [spellings.get(name.casefold(), name) for name in classes]

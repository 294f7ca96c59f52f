"""The one place where the loop names a detector."""

from pathlib import Path

from heal_label.detection.detector import Detector
from heal_label.detection.pv_rcnn.config import Config
from heal_label.errors import HealLabelError
from heal_label.geometry.region import Region
from heal_label.templates import TEMPLATES
from heal_label.workspace import models
from heal_label.workspace.settings import Settings
from heal_label.workspace.store import Store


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
    return load(store.root / require_model(store).path, store.settings)


def load(path: Path, settings: Settings) -> Detector:
    from heal_label.detection.pv_rcnn.detector import load_detector  # `add` needs no PyTorch

    return load_detector(path, settings.preset, settings.device).with_classes(settings.classes)


def untrained(settings: Settings) -> Detector:
    from heal_label.detection.pv_rcnn.detector import PvRcnn

    config = Config.preset(settings.preset).with_classes(settings.classes)
    return PvRcnn.untrained(config, settings.seed, settings.device)

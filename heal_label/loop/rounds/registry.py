"""Going back to an earlier model, and taking one elsewhere."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import torch

from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.detection.pv_rcnn.yaml_options import YAML_NAMES
from heal_label.errors import HealLabelError
from heal_label.formats.files import replacing
from heal_label.formats.openpcdet_yaml import is_yaml
from heal_label.loop import detectors
from heal_label.workspace.records import models
from heal_label.workspace.records.models import Model
from heal_label.workspace.store import Store


@runtime_checkable
class _Exportable(Protocol):
    def openpcdet_state(self) -> dict[str, torch.Tensor]:
        """Its weights by OpenPCDet's names, and in its shapes."""


def roll_back(store: Store, round_number: int | None) -> Model:
    """By default to the last one before the current that was promoted."""
    if round_number is None:
        current = detectors.require_model(store)
        earlier = [x for x in models.every(store) if x.round < current.round and not x.objection]
        if not earlier:
            raise HealLabelError(f"There is no model before round {current.round} to go back to.")
        round_number = earlier[-1].round
    detectors.load_model(store, models.of_round(store, round_number))  # it may have been deleted
    with store.transaction():
        models.make_current(store, round_number)
    return models.of_round(store, round_number)


def export_model(store: Store, path: Path, round_number: int | None) -> dict[str, Any]:
    """Returns the settings in which it differs from the workspace's YAML, or from OpenPCDet's."""
    if path.exists():
        raise HealLabelError(f"{path} exists already. Name a new file.")
    detector = detectors.load_model(store, detectors.require_model(store, round_number))
    assert isinstance(detector, _Exportable), "both back ends are"
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save({"model_state": detector.openpcdet_state()}, file)
    if not isinstance(detector, PvRcnn):  # it was built from the YAML itself
        return {}
    preset = detectors.DetectorSpec.of(store).preset
    theirs = Config.of_openpcdet(preset if is_yaml(preset) else "kitti").model_dump()
    ours = detector.network.config.model_dump()
    return {YAML_NAMES.get(k, k): v for k, v in ours.items() if v != theirs[k]}

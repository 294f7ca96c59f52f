"""Going back to an earlier model, and taking one elsewhere."""

from pathlib import Path
from typing import Any

from heal_label.detection.pv_rcnn.config import Config
from heal_label.errors import HealLabelError
from heal_label.loop import detectors
from heal_label.workspace import models
from heal_label.workspace.models import Model
from heal_label.workspace.store import Store


def roll_back(store: Store, round_number: int | None) -> Model:
    """By default to the last one before the current that was promoted."""
    if round_number is None:
        current = detectors.require_model(store)
        earlier = [x for x in models.every(store) if x.round < current.round and not x.objection]
        if not earlier:
            raise HealLabelError(f"There is no model before round {current.round} to go back to.")
        round_number = earlier[-1].round
    detectors.load_model(store, models.of_round(store, round_number))  # it may have been deleted
    with store.db:
        models.make_current(store, round_number)
    return models.of_round(store, round_number)


def export_model(store: Store, path: Path, round_number: int | None) -> dict[str, Any]:
    """Returns the settings in which it differs from OpenPCDet's `kitti_models/pv_rcnn.yaml`."""
    from heal_label.detection.pv_rcnn import checkpoint

    model = (
        detectors.require_model(store)
        if round_number is None
        else models.of_round(store, round_number)
    )
    if path.exists():
        raise HealLabelError(f"{path} exists already. Name a new file.")
    network = detectors.load(store.root / model.path, store.settings.preset, "cpu").network
    content = checkpoint.for_openpcdet(network)
    path.parent.mkdir(parents=True, exist_ok=True)
    (partial := path.with_name(f".{path.name}.partial")).write_bytes(content)
    partial.replace(path)
    ours, theirs = network.config.model_dump(), Config.preset("kitti").forward_half().model_dump()
    return {name: ours[name] for name in checkpoint.IN_THE_YAML if ours[name] != theirs[name]}

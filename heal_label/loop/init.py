"""Making a workspace."""

from collections.abc import Sequence
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.loop import detectors
from heal_label.workspace import models, settings
from heal_label.workspace.store import DATABASE_NAME, Store


def init(
    root: Path, preset: str | None, classes: Sequence[str] | None, checkpoint: Path | None
) -> Store:
    if (root / settings.FILE_NAME).exists():
        raise HealLabelError(f"{root.resolve()} is a workspace already. Name another with -w.")
    if (root / DATABASE_NAME).exists():
        raise HealLabelError(
            f"{root.resolve()} has a {DATABASE_NAME} but no {settings.FILE_NAME}. Restore that "
            "file, or name another folder with -w."
        )
    preset = preset or (
        "kitti" if checkpoint and checkpoint.suffix != ".safetensors" else "kitti-small"
    )
    known = {name.casefold(): name for name in detectors.preset_classes(preset)}
    # "car" is the class that the weights know as "Car".
    classes = [known.get(name.casefold(), name) for name in (known if classes is None else classes)]
    text = settings.initial_text(preset, classes)
    chosen = settings.Settings.parse(text, "the classes")
    weights = checkpoint or detectors.starter_weights(preset)
    detector = weights and detectors.load(weights, chosen)

    root.mkdir(parents=True, exist_ok=True)
    store = Store(root, chosen)
    if detector:
        models.add(store, detector, 0, checkpoint.name if checkpoint else "starter weights")
    with store.new_file(settings.FILE_NAME) as file:
        file.write_text(text, "utf-8")
    return store

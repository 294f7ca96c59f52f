"""Making a workspace."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from heal_label.errors import HealLabelError
from heal_label.formats.openpcdet_yaml import is_yaml, read_yaml
from heal_label.loop import detectors
from heal_label.workspace import settings
from heal_label.workspace.records import frames, models
from heal_label.workspace.settings_file import initial_text
from heal_label.workspace.store import DATABASE_NAME, MODEL_YAML, Store


def init(
    root: Path,
    preset: str | None,
    classes: Sequence[str] | None,
    checkpoint: Path | None,
    backend: str,
) -> Store:
    if (root / settings.FILE_NAME).exists():
        raise HealLabelError(f"{root.resolve()} is a workspace already. Name another with -w.")
    preset = preset or (
        "kitti" if checkpoint and checkpoint.suffix != ".safetensors" else "kitti-small"
    )
    if backend not in settings.BACKENDS:
        raise HealLabelError(f"The back end is {' or '.join(settings.BACKENDS)}, not {backend!r}.")
    if checkpoint and preset == detectors.AUTO:
        raise HealLabelError("The preset 'auto' begins from the starter weights, not a checkpoint.")
    spec = detectors.DetectorSpec(preset, backend)
    known, weights = spec.classes, checkpoint or detectors.starter_weights(preset)
    # Another back end is tried even without weights, to show now what it lacks.
    built = spec.build(weights, "cpu") if weights or backend != settings.OWN_BACKEND else None
    known = built.classes if built else known
    classes = known if classes is None else detectors.respelt(classes, known)
    text = initial_text(MODEL_YAML if is_yaml(preset) else preset, classes, backend)
    chosen = settings.Settings.parse(text, "the classes")
    detector = built.with_classes(classes) if built else None
    untrained = [name for name in classes if name not in known]
    useful = len(untrained) < len(classes)
    if checkpoint and not useful:
        raise HealLabelError(f"{checkpoint} knows only {', '.join(known)}. Name one in --classes.")

    values, copy = read_yaml(Path(preset)) if is_yaml(preset) else None, root / MODEL_YAML
    if values and copy.exists() and read_yaml(copy) != values:
        raise HealLabelError(f"{copy} would be overwritten. Name another folder with -w.")

    root.mkdir(parents=True, exist_ok=True)
    store = Store(root, chosen)
    with store.exclusive():
        if frames.states_in_recording_order(store):
            raise HealLabelError(
                f"{store.root} has a {DATABASE_NAME} but no {settings.FILE_NAME}. Restore that "
                "file, or name another folder with -w."
            )
        models.forget_all(store)  # the first of an `init` that was cut short
        if detector and weights and useful:
            store.state.untrained_classes = untrained
            origin = checkpoint.name if checkpoint else "starter weights"
            models.add(store, detector, 0, origin)
        if values and not copy.exists():
            with store.new_file(MODEL_YAML) as file, file.open("w", encoding="utf-8") as stream:
                yaml.safe_dump(values, stream, sort_keys=False, default_flow_style=None)
        store.accept_classes()
        with store.new_file(settings.FILE_NAME) as file:
            file.write_text(text, "utf-8")
    return store

"""Making a workspace."""

from collections.abc import Sequence
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.loop import detectors
from heal_label.workspace import frames, models, settings
from heal_label.workspace.overview import UNTRAINED_FACT
from heal_label.workspace.store import DATABASE_NAME, Store


def init(
    root: Path, preset: str | None, classes: Sequence[str] | None, checkpoint: Path | None
) -> Store:
    if (root / settings.FILE_NAME).exists():
        raise HealLabelError(f"{root.resolve()} is a workspace already. Name another with -w.")
    preset = preset or (
        "kitti" if checkpoint and checkpoint.suffix != ".safetensors" else "kitti-small"
    )
    if checkpoint and preset == detectors.AUTO:
        raise HealLabelError("The preset 'auto' begins from the starter weights, not a checkpoint.")
    known = detectors.preset_classes(preset)
    weights = checkpoint or detectors.starter_weights(preset)
    detector = detectors.load(weights, preset, "cpu") if weights else None
    known = detector.classes if detector else known
    classes = known if classes is None else detectors.respelt(classes, known)
    text = settings.initial_text(preset, classes)
    chosen = settings.Settings.parse(text, "the classes")
    untrained = [name for name in classes if name not in known]
    useful = len(untrained) < len(classes)
    if checkpoint and not useful:
        raise HealLabelError(f"{checkpoint} knows only {', '.join(known)}. Name one in --classes.")

    root.mkdir(parents=True, exist_ok=True)
    store = Store(root, chosen)
    with store.exclusive():
        if frames.states_in_recording_order(store):
            raise HealLabelError(
                f"{store.root} has a {DATABASE_NAME} but no {settings.FILE_NAME}. Restore that "
                "file, or name another folder with -w."
            )
        models.forget_all(store)  # the first of an `init` that was cut short
        if detector and useful:
            store.set_fact(UNTRAINED_FACT, untrained)
            origin = checkpoint.name if checkpoint else "starter weights"
            models.add(store, detector.with_classes(classes), 0, origin)
        with store.new_file(settings.FILE_NAME) as file:
            file.write_text(text, "utf-8")
    return store

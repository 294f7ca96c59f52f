"""From a workspace's settings and models to a detector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from heal_label.detection.detector import Detector
from heal_label.detection.pv_rcnn.config import Config, preset_lineage
from heal_label.errors import HealLabelError
from heal_label.formats.labels.classes import ClassNames
from heal_label.formats.openpcdet_yaml import is_yaml, read_yaml, region_of
from heal_label.geometry.region import Region
from heal_label.workspace.records import models
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.settings import FILE_NAME, OWN_BACKEND
from heal_label.workspace.store import Store

AUTO = "auto"
"""The preset that is fitted to the sensor."""


@dataclass(frozen=True)
class DetectorSpec:
    """A kind of detector. It takes no PyTorch to tell its classes and its region."""

    preset: str
    """A name, or the path of an OpenPCDet YAML."""
    backend: str = OWN_BACKEND
    reach_m: float | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Today's name for each class that saved weights may know by a former one."""

    @staticmethod
    def of(store: Store) -> DetectorSpec:
        preset = store.settings.preset
        preset = str(store.root / preset) if is_yaml(preset) else preset
        return DetectorSpec(
            preset, store.settings.backend, store.state.reach_m, store.renamed_classes()
        )

    def __post_init__(self) -> None:
        if self.backend != OWN_BACKEND and not is_yaml(self.preset):
            raise HealLabelError(f"The back end {self.backend} needs its YAML as the preset.")

    @property
    def classes(self) -> tuple[str, ...]:
        if self.backend == OWN_BACKEND:
            return self.config.classes
        return tuple(read_yaml(Path(self.preset))["CLASS_NAMES"])

    @property
    def region(self) -> Region:
        if self.backend == OWN_BACKEND:
            return self.config.region
        return region_of(read_yaml(Path(self.preset)))

    @property
    def config(self) -> Config:
        """Of our own PV-RCNN."""
        config = Config.preset(self.preset)
        return config.reaching(self.reach_m) if self.reach_m else config

    def build(self, weights: Path | None, device: str, seed: int = 0) -> Detector:
        """Untrained if there are no weights."""
        if self.backend != OWN_BACKEND:
            from importlib.metadata import entry_points

            # Found by name, so that the core imports no integration.
            load = entry_points(group="heal_label.backends")[self.backend].load()
            detector: Detector = load(Path(self.preset), weights, device, seed)
            return detector
        from heal_label.detection.pv_rcnn.detector import PvRcnn, load_detector

        if weights is None:
            return PvRcnn.untrained(self.config, seed, device).renamed(self.renamed)
        loaded = load_detector(weights, self.preset, device).renamed(self.renamed)
        return loaded.reaching(self.reach_m) if self.reach_m else loaded


def starter_weights(preset: str) -> Path | None:
    paths = (
        [] if is_yaml(preset) else [x.with_suffix(".safetensors") for x in preset_lineage(preset)]
    )
    return next(filter(Path.is_file, paths), None)


def region(store: Store) -> Region:
    """Where the current model sees, or where the first one will."""
    model, spec = models.current(store), DetectorSpec.of(store)
    return model.region if model and (model.round or not spec.reach_m) else spec.region


def region_in(store: Store, frame: Frame) -> Region:
    return frame.region_within(region(store))


def require_model(store: Store, round_number: int | None = None) -> models.Model:
    """The current one, unless a round is named."""
    if round_number is not None:
        return models.of_round(store, round_number)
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
    detector = DetectorSpec.of(store).build(store.root / model.path, settings.device)
    for name, known in zip(
        settings.classes, respelt(settings.classes, detector.classes), strict=True
    ):
        if name != known:
            raise HealLabelError(
                f"The model knows {name!r} as {known!r}. Spell it so in {FILE_NAME}."
            )
    return detector.with_classes(settings.classes)


def first_to_train(store: Store) -> Detector:
    """For a workspace with no model. Starter weights help even with classes they never saw."""
    settings = store.settings
    weights = starter_weights(settings.preset)
    detector = DetectorSpec.of(store).build(weights, settings.device, settings.seed)
    return detector.with_classes(settings.classes)


def respelt(classes: Sequence[str], known: Sequence[str]) -> list[str]:
    """With "car" as "Car", if that is how the weights know it."""
    return list(map(ClassNames(known, {}), classes))

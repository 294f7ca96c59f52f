"""Boxes on request, for a task that someone has open."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.detection.detector import Detector
from heal_label.geometry.boxes import FOOTPRINT, Boxes
from heal_label.geometry.fitting import fit_height
from heal_label.geometry.outline import fit_outline, made_to_cover
from heal_label.geometry.overlap import points_in_boxes
from heal_label.loop import detectors
from heal_label.loop.scoring import predictions
from heal_label.workspace.records import frames, models
from heal_label.workspace.records.tasks import Task
from heal_label.workspace.store import Store

_REACH_M = 7
_NEAR_MISS_M = 0.3
_ANY_CLOUD = np.random.default_rng(0).uniform([5, -2, -2, 0], [9, 2, 0, 1], (500, 4)).astype("f4")


class Suggester:
    """Keeps the current model loaded. For one thread at a time."""

    def __init__(self) -> None:
        self._loaded_for: object = None
        self._detector: Detector | None = None

    def load(self, store: Store) -> Detector | None:
        """Costs nothing unless the model has changed."""
        model, settings = models.current(store), store.settings
        if (
            wanted := (
                model and model.round,
                store.state.reach_m,
                settings.classes,
                settings.device,
            )
        ) != self._loaded_for:
            self._detector = detectors.load_current(store) if model else None
            # A first use prepares the kernels, and nobody should have to wait for that.
            box_at(_ANY_CLOUD, _ANY_CLOUD[0, :2], settings.classes, self._detector)
            self._loaded_for = wanted
        return self._detector

    def at_click(self, store: Store, frame_id: str, classes: Sequence[str], xy_m: Floats) -> Boxes:
        frame = frames.get(store, frame_id)
        points, usual_names = frames.load_points(store, frame), store.usual_class_names()
        return box_at(points, xy_m, classes, self._for(store, frame), usual_names)

    def for_all_of(self, store: Store, task: Task) -> Boxes:
        """By the current model, which may be newer than the task's pre-annotations."""
        if (detector := self._for(store, frame := frames.get(store, task.frame))) is None:
            return Boxes()
        points = frames.load_points(store, frame)
        boxes = detector.detect(points[task.region.contains(points)]).of_classes(task.classes)
        return _with_heights(
            predictions.worth_showing(store, boxes), points, store.usual_class_names()
        )

    def _for(self, store: Store, frame: frames.Frame) -> Detector | None:
        """No model may have a hand in the labels that will judge it."""
        return None if frame.split == "val" else self.load(store)


def box_at(
    points: Points,
    xy_m: Floats,
    classes: Sequence[str],
    detector: Detector | None,
    usual_names: Mapping[str, str] = MappingProxyType({}),
) -> Boxes:
    """The object at a spot, if there is one: as the model sees it, or else by its outline."""
    near = points[np.hypot(*(points[:, :2] - xy_m).T) < _REACH_M]
    # However unsure the model is, the click has settled that something is there.
    found = detector.detect(near).of_classes(classes) if detector else Boxes()
    columns = found.geometry + np.array([0, 0, 0, 2 * _NEAR_MISS_M, 2 * _NEAR_MISS_M, 100, 0])
    if len(hit := found[points_in_boxes(np.append(xy_m, 0)[None], columns)[:, 0]][:1]):
        box = hit.with_geometry(made_to_cover(hit.geometry[0], near)[None])
    else:
        by_usual_name = {usual_names.get(x, x): x for x in classes}
        box = fit_outline(near, xy_m, list(by_usual_name)).renamed(by_usual_name)
    return _with_heights(box, points, usual_names)


def _with_heights(boxes: Boxes, points: Points, usual_names: Mapping[str, str]) -> Boxes:
    """Those that a pull will give them, so that the annotator sees what is stored."""
    geometry = boxes.geometry.copy()
    for box, label in zip(geometry, boxes.renamed(usual_names).labels, strict=True):
        box[[2, 5]] = fit_height(points, box[FOOTPRINT].tolist(), label)
    return boxes.with_geometry(geometry)

"""How a frame is shown: its layers, and the viewpoint with its flights."""

import time
from dataclasses import replace
from enum import StrEnum

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.ground import GROUND_M
from heal_label.integrations.viewer.scene.viewpoint import Angle, Viewpoint
from heal_label.rendering.bev import Scan

_FLIGHT_S = 0.35
_LEAST_SCENE_M = np.array([[0, -10], [25, 10]])


class Layer(StrEnum):
    BOXES = "Boxes"
    FIRST_VIEW = "First view"
    SECOND_VIEW = "Second view"
    GAUSSIANS = "Gaussians"
    SUBMISSION = "Annotator's boxes"
    PHOTO = "Camera"


class Colouring(StrEnum):
    HEIGHT = "height"
    INTENSITY = "intensity"
    CONFLICT = "conflict"


class Display:
    def __init__(self, is_audit: bool = False) -> None:
        models = set() if is_audit else {Layer.FIRST_VIEW, Layer.SECOND_VIEW}
        self.layers = frozenset({Layer.BOXES, Layer.SUBMISSION, Layer.PHOTO, *models})
        self.colouring = Colouring.HEIGHT
        self.viewpoint = Viewpoint()
        self.angle = Angle.OBLIQUE
        self._flight: tuple[Viewpoint, Viewpoint, float] | None = None

    def toggle(self, layer: Layer) -> None:
        self.layers ^= {layer}

    def next_colouring(self) -> None:
        options = list(Colouring)
        self.colouring = options[(options.index(self.colouring) + 1) % len(options)]

    def resize(self, size_px: tuple[int, int]) -> None:
        self.viewpoint = replace(self.viewpoint, size_px=size_px)

    def jump_to(self, viewpoint: Viewpoint) -> None:
        self.viewpoint, self._flight = viewpoint, None

    def fly_to(self, viewpoint: Viewpoint) -> None:
        self._flight = self.viewpoint, viewpoint, time.monotonic()

    def advance(self, to_the_end: bool = False) -> bool:
        """Returns whether a flight has moved the viewpoint."""
        if self._flight is None:
            return False
        start, end, started_s = self._flight
        done = 1 if to_the_end else min((time.monotonic() - started_s) / _FLIGHT_S, 1)
        reached = start.towards(end, done**2 * (3 - 2 * done))
        self.viewpoint = replace(reached, size_px=self.viewpoint.size_px)
        self._flight = self._flight if done < 1 else None
        return True

    def of_object(self, box: Floats) -> Viewpoint:
        return self.viewpoint.at(box, self.angle)

    def of_scene(self, scan: Scan, boxes: Boxes) -> Viewpoint:
        """Wide enough for every box, and for the bulk of the points that are to be labelled."""
        sample = scan.points[:: len(scan.points) // 2000 + 1, :2]
        sample = sample[scan.region.contains(sample)]
        bulk_m = np.quantile(sample, [0.03, 0.97], axis=0) if len(sample) else _LEAST_SCENE_M
        xy_m = np.vstack([_LEAST_SCENE_M, bulk_m, boxes.geometry[:, :2]])
        low_m, high_m = xy_m.min(0) - 3, xy_m.max(0) + 3
        scene = np.array([*(low_m + high_m) / 2, GROUND_M, *(high_m - low_m), 4, 0])
        return self.viewpoint.at(scene, self.angle, is_object=False)

"""Synthetic scenes on disk, as a KITTI folder."""

import math
from dataclasses import dataclass
from pathlib import Path

from heal_label.detection.sample import Sample
from heal_label.formats.camera import Camera
from heal_label.formats.labels import kitti
from heal_label.formats.labels.records import Outgoing
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.cuboids import Cuboids
from heal_label.progress import Progress, silent
from heal_label.synthetic.street import CAMERA_HALF_ANGLE_RAD, CAR_ROOF_M, street_scene

_CAMERA = Camera.ideal(focal_px=round(621 / math.tan(CAMERA_HALF_ANGLE_RAD), 1))


@dataclass(frozen=True)
class Recording:
    folder: Path
    series: int
    """Recordings of different series share no scene. The starter weights saw series 0."""
    length: int
    sensor_height_m: float = CAR_ROOF_M

    def write(self, progress: Progress = silent) -> None:
        for index in progress(range(self.length), "Making scenes"):
            scene = self._scene(index)
            frame = Outgoing(f"{index:06}", scene.points, Cuboids.of(scene.boxes), camera=_CAMERA)
            kitti.write_frame(self.folder, frame)

    def boxes(self, name: str) -> Boxes:
        return self._scene(int(name)).boxes

    def _scene(self, index: int) -> Sample:
        return street_scene([self.series, index], CAMERA_HALF_ANGLE_RAD, self.sensor_height_m)

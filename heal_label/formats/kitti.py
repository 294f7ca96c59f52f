"""KITTI's object folders: `velodyne/`, `label_2/`, `calib/` and `image_2/` side by side."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from heal_label.arrays import Floats, Points
from heal_label.errors import HealLabelError
from heal_label.formats.text import numbered_lines
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.region import Region

CLASSES = "Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc"
"""What KITTI's annotators were asked for."""

_USUAL_IMAGE_WIDTH_PX = 1242
_IDEAL_CALIBRATION = """\
P2: 714 0 621 0 0 714 187 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
"""


@dataclass(frozen=True)
class Camera:
    """The left colour camera, in whose rectified frame KITTI's labels are given."""

    camera_from_lidar: Floats
    """(4, 4)"""
    pixels_from_camera: Floats
    """(3, 4)"""
    image_width_px: int

    def view_within(self, region: Region) -> Region:
        """The part of a region between the image's left and right edges."""
        scaled_column, _, depth = (self.pixels_from_camera @ self.camera_from_lidar)[:, [0, 1, 3]]
        return region.cut(*scaled_column).cut(*(self.image_width_px * depth - scaled_column))


def read_camera(scan: Path) -> Camera | None:
    """The calibration that belongs to a scan, if its folder has one beside it."""
    path = _companion(scan, "calib", ".txt")
    if not path.parent.is_dir() or not scan.parent.name.lower().startswith("velodyne"):
        return None
    lines = {line.partition(":")[0].strip(): (place, line) for place, line in numbered_lines(path)}

    def matrix(name: str, columns: int) -> Floats:
        if name not in lines:
            raise HealLabelError(f"{path} has no {name} line. Use KITTI's object calibration.")
        place, line = lines[name]
        full = np.eye(4)
        full[:3, :columns] = _numbers(line.partition(":")[2].split(), 3 * columns, place).reshape(
            3, -1
        )
        if abs(np.linalg.det(full)) < 1e-6:
            raise HealLabelError(f"{place}: {name} cannot be inverted. Correct the calibration.")
        return full

    camera_from_lidar = matrix("R0_rect", 3) @ matrix("Tr_velo_to_cam", 4)
    return Camera(camera_from_lidar, matrix("P2", 4)[:3], _image_width_px(scan))


def read_labels(scan: Path, camera: Camera | None) -> Boxes:
    """A scan's labels in the LiDAR frame. DontCare rows have no 3D box, and are left out."""
    if camera is None:
        raise HealLabelError(
            f"{scan} has no labels: it is not in a velodyne folder with calib and label_2 beside "
            "it. Add it without --labelled."
        )
    lidar_from_camera = np.linalg.inv(camera.camera_from_lidar)
    geometry, labels = [], []
    for label, (height, width, length, *bottom, rotation_y) in _objects(scan):
        x, y, z, _ = lidar_from_camera @ [*bottom, 1]
        yaw = wrap_angle(-rotation_y - math.pi / 2)
        geometry.append([x, y, z + height / 2, length, width, height, yaw])
        labels.append(label)
    return Boxes(geometry, labels)


def label_names(scan: Path) -> list[str]:
    return [label for label, _ in _objects(scan)]


def write_frame(folder: Path, name: str, points: Points, boxes: Boxes) -> None:
    """For a scan that had no camera: an ideal one sits at the LiDAR, and 2D boxes are zero."""
    labels = [
        f"{label} 0 0 0 0 0 0 0 "
        + " ".join(
            f"{v:.4f}" for v in (h, w, length, -y, h / 2 - z, x, wrap_angle(-yaw - math.pi / 2))
        )
        for label, (x, y, z, length, w, h, yaw) in zip(boxes.labels, boxes.geometry, strict=True)
    ]
    scan = folder / "velodyne" / f"{name}.bin"
    for path, content in (
        (scan, points.astype("<f4").tobytes()),
        (_companion(scan, "calib", ".txt"), _IDEAL_CALIBRATION.encode()),
        (_companion(scan, "label_2", ".txt"), "\n".join(labels).encode()),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _objects(scan: Path) -> Iterator[tuple[str, Floats]]:
    for place, line in numbered_lines(_companion(scan, "label_2", ".txt")):
        label, *words = line.split()
        if label.casefold() == "dontcare":
            continue
        values = _numbers(words[:14] if len(words) == 15 else words, 14, place)[7:]  # 15: a score
        if (values[:3] <= 0).any():
            raise HealLabelError(f"{place}: height, width and length must be above zero.")
        yield label, values


def _numbers(words: list[str], count: int, place: str) -> Floats:
    if len(words) != count:
        raise HealLabelError(f"{place}: {count} numbers are needed, not {len(words)}. Correct it.")
    try:
        return np.asarray_chkfinite(words, float)
    except ValueError as error:
        raise HealLabelError(f"{place}: {error}. Correct it.") from None


def _image_width_px(scan: Path) -> int:
    path = _companion(scan, "image_2", ".png")
    if not path.is_file():
        return _USUAL_IMAGE_WIDTH_PX
    try:
        with Image.open(path) as image:
            return image.width
    except OSError as error:
        raise HealLabelError(f"{path} is not a picture. Copy it again, or remove it.") from error


def _companion(scan: Path, folder: str, suffix: str) -> Path:
    return scan.parent.parent / folder / (scan.stem + suffix)

"""KITTI's calibration: the left colour camera, in whose rectified frame its labels are given."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats.files import folded, parsing
from heal_label.formats.text import numbered_lines, numbers
from heal_label.geometry.region import Region

# In the order of KITTI's files, which OpenPCDet reads by line number.
_SIZES = dict(P0=12, P1=12, P2=12, P3=12, R0_rect=9, Tr_velo_to_cam=12, Tr_imu_to_velo=12)  # noqa: C408
_NAMES = {folded(name): name for name in _SIZES} | {
    "r_rect": "R0_rect",  # as the tracking benchmark spells them
    "tr_velo_cam": "Tr_velo_to_cam",
    "tr_imu_velo": "Tr_imu_to_velo",
}
_NEEDED = "P2", "R0_rect", "Tr_velo_to_cam"
_NO_MOVE = [1.0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]
_NEAREST_M = 0.1
_EDGES = np.array([(x, x | bit) for x in range(8) for bit in (1, 2, 4) if not x & bit])
_KITTI_SIZE_PX = 1242, 375
_BEYOND_ANY_MODEL = Region.rectangle(-1000, -1000, 1000, 1000)


class ImageNotes(TypedDict):
    """What KITTI's annotators saw in the camera's picture, which no 3D box can give back."""

    objects: list[list[float]]
    """For each box: truncation, occlusion, alpha, then left, top, right and bottom in pixels."""
    dont_care: list[list[float]]


@dataclass(frozen=True)
class Camera:
    matrices: dict[str, list[float]]
    """By KITTI's names, row after row."""
    size_px: tuple[int, int]
    image: str | None = None
    """The path of the picture that it took."""

    @staticmethod
    def ideal(focal_px: float = 714) -> Camera:
        """It sits at the LiDAR, and looks along x. This very one stands in for a missing camera."""
        matrices: dict[str, list[float]] = {
            "P2": [focal_px, 0, 621, 0, 0, focal_px, 187, 0, 0, 0, 1, 0],
            "R0_rect": [1, 0, 0, 0, 1, 0, 0, 0, 1],
            "Tr_velo_to_cam": [0, -1, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0],
        }
        return Camera(matrices, _KITTI_SIZE_PX)

    @property
    def is_stand_in(self) -> bool:
        return Camera.ideal().matrices.items() <= self.matrices.items()

    @cached_property
    def camera_from_lidar(self) -> Floats:
        return self._matrix("R0_rect") @ self._matrix("Tr_velo_to_cam")

    @property
    def pixels_from_camera(self) -> Floats:
        """(3, 4)"""
        return self._matrix("P2")[:3]

    def moved(self, transform: Floats | None) -> Camera:
        """The same camera, for points that have been moved so."""
        if transform is None:
            return self
        to_camera = self._matrix("Tr_velo_to_cam") @ np.linalg.inv(transform)
        return replace(
            self, matrices=self.matrices | {"Tr_velo_to_cam": to_camera[:3].ravel().tolist()}
        )

    def view(self) -> Region:
        """The ground between the image's left and right edges."""
        return self.between_columns(0, self.size_px[0])

    def between_columns(self, left_px: float, right_px: float) -> Region:
        scaled_column, _, depth = (self.pixels_from_camera @ self.camera_from_lidar)[:, [0, 1, 3]]
        to_the_right = _BEYOND_ANY_MODEL.cut(*(scaled_column - left_px * depth))
        return to_the_right.cut(*(right_px * depth - scaled_column))

    def edges_px(self, corners_m: Floats) -> Floats:
        """(E, 2, 2): the edges of a cuboid, from its corners in the camera's frame."""
        scaled = np.column_stack([corners_m, np.ones(8)]) @ self.pixels_from_camera.T
        edges = scaled[_EDGES[(scaled[_EDGES, 2] > _NEAREST_M).any(1)]]
        # What lies behind the camera would land on the wrong side, so edges end just before it.
        rows, ends = np.nonzero(edges[..., 2] < _NEAREST_M)
        behind, ahead = edges[rows, ends], edges[rows, 1 - ends]
        edges[rows, ends] += (
            (ahead - behind) * (_NEAREST_M - behind[:, 2:]) / (ahead - behind)[:, 2:]
        )
        edges_px: Floats = edges[..., :2] / edges[..., 2:]
        return edges_px

    def lines(self) -> list[str]:
        defaults = dict.fromkeys(_SIZES, self.matrices["P2"]) | {"Tr_imu_to_velo": _NO_MOVE}
        matrices = defaults | self.matrices
        return [f"{name}: {' '.join(f'{x:.12e}' for x in row)}" for name, row in matrices.items()]

    def _matrix(self, name: str) -> Floats:
        full, given = np.eye(4), np.reshape(self.matrices[name], (3, -1))
        full[:3, : given.shape[1]] = given
        return full


def camera_files(folder: Path, name: str) -> list[Path]:
    """Where a frame's calibration would be, and then where its photo."""
    photos = (folder.parent / "image_2" / f"{name}{x}" for x in (".png", ".jpg"))
    return [folder.parent / "calib" / f"{name}.txt", *photos]


def read_camera(folder: Path, name: str) -> Camera | None:
    """The calibration of a frame, from `calib/` beside the folder of its scan or its labels."""
    path, *images = camera_files(folder, name)
    if not path.is_file():
        is_kitti = all((folder.parent / x).is_dir() for x in ("calib", "image_2"))
        if not is_kitti or not folder.name.lower().startswith("velodyne"):
            return None
    matrices = {}
    for place, line in numbered_lines(path):
        key, *words = line.replace(":", " ").split() or [""]
        if known := _NAMES.get(folded(key)):
            matrices[known] = numbers(words, _SIZES[known], place)
            square = np.reshape(matrices[known], (3, -1))[:, :3]
            if known in _NEEDED and abs(np.linalg.det(square)) < 1e-6:
                raise HealLabelError(f"{place}: {key} cannot be inverted. Correct it.")
    if lacking := [x for x in _NEEDED if x not in matrices]:
        raise HealLabelError(f"{path} has no {lacking[0]} line. Use KITTI's object calibration.")

    for image in images:
        if image.is_file():
            with parsing(image, "a picture"), Image.open(image, formats=["PNG", "JPEG"]) as picture:
                return Camera(matrices, picture.size, str(image))
    # Another camera than KITTI's is taken to look through the middle of its image.
    width_px, height_px = round(2 * matrices["P2"][2]), round(2 * matrices["P2"][6])
    is_kittis = abs(width_px - _KITTI_SIZE_PX[0]) < 50 and abs(height_px - _KITTI_SIZE_PX[1]) < 50
    return Camera(matrices, _KITTI_SIZE_PX if is_kittis or width_px < 1 else (width_px, height_px))

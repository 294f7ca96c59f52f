"""A point cloud as its file has it, and the way from there to what a model sees."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.geometry.ground import GROUND_M
from heal_label.geometry.transforms import applied, rigid

_SAMPLE_POINTS = 2000
_FLOAT32_IS_ENOUGH_M = 1000  # its steps are 0.06 mm there
_NO_SENSOR_FRAME_M = 250


@dataclass(frozen=True, eq=False)
class Cloud:
    values: Floats
    """(N, 4): x, y, z and intensity, unconverted. Only far-off coordinates stay float64."""

    @staticmethod
    def of(values: Floats, place: object) -> Cloud:
        """Without the returns that are not finite, or are (0, 0, 0)."""
        limits.require_within(limits.POINTS, len(values), "points", place)
        if len(values) and not -limits.MAGNITUDE < values.min() <= values.max() < limits.MAGNITUDE:
            valid = np.abs(values) < limits.MAGNITUDE
            values = np.where(valid, values, 0)[valid[:, 0] & valid[:, 1] & valid[:, 2]]
        if values.dtype != np.float32 and (np.abs(values[:, :3]) < _FLOAT32_IS_ENOUGH_M).all():
            values = values.astype(np.float32)
        suspects = np.flatnonzero(values[:, 0] == 0)
        if len(empty := suspects[~values[suspects, 1:3].any(1)]):
            values = np.delete(values, empty, axis=0)
        if not len(values):
            raise HealLabelError(f"{place} has no valid point. Leave it out.")
        return Cloud(np.ascontiguousarray(values))

    @cached_property
    def id(self) -> str:
        """The same for the same points, whatever format they came in."""
        return hashlib.sha256(self.values.data).hexdigest()[:32]

    @property
    def sample(self) -> Cloud:
        # An odd step, since sensors repeat their beams with an even one.
        return Cloud(self.values[:: len(self.values) // _SAMPLE_POINTS | 1])

    def centred(self, mount: Floats | None) -> Floats | None:
        """If the mount leaves it in map coordinates: that, then a shift to where a sensor is."""
        xyz_m = self.sample.values[:, :3]
        xyz_m = xyz_m if mount is None else applied(mount, xyz_m)
        if np.abs(xyz_m).max() < _NO_SENSOR_FRAME_M:
            return None
        if np.abs(centre_m := np.median(xyz_m, axis=0)).max() < _NO_SENSOR_FRAME_M:
            return None
        x_m, y_m = centre_m[:2].round().tolist()
        ground_m = ground_height_m(xyz_m - np.array([x_m, y_m, 0]))
        shift = rigid([-x_m, -y_m, round(GROUND_M - ground_m, 2)])
        return shift if mount is None else shift @ mount

    def points(self, placement: Floats | None, intensity_range: Sequence[float]) -> Points:
        points, (low, high) = self.values.astype(np.float32), intensity_range
        if placement is not None:
            points[:, :3] = applied(placement, self.values[:, :3])
        intensities = points[:, 3] - low
        intensities /= high - low
        points[:, 3] = intensities.clip(0, 1, out=intensities)
        return points


def ground_height_m(xyz_m: Floats) -> float:
    """Of the nearer half of the points, a good part is ground, and little lies below it."""
    ranges_m = np.hypot(xyz_m[:, 0], xyz_m[:, 1])
    return float(np.quantile(xyz_m[ranges_m <= np.median(ranges_m), 2], 0.15))

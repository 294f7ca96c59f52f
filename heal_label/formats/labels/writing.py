"""The formats that can be written, and what each cannot hold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats.labels import cvat, kitti, labelcloud, openlabel, openpcdet, sustechpoints
from heal_label.formats.labels.records import Outgoing

_FLOAT32_MILLIMETRES_M = 2**14
_MAX_TILT_DEG = 3  # a LiDAR on a car's roof leans by one or two


@dataclass(frozen=True)
class Writer:
    write: Callable[[Path, Iterable[Outgoing]], None]
    is_for_training: bool = False
    """Then intensity is in 0..1 and boxes are upright. Else both are as the source has them."""
    is_in_camera_frame: bool = False

    def require_writable(self, frame: Outgoing) -> None:
        has_own_level = self.is_in_camera_frame and frame.camera is not None
        if self.is_in_camera_frame and np.abs(frame.values).max() > _FLOAT32_MILLIMETRES_M:
            cause = "its map coordinates would lose their precision"
        elif self.is_for_training and not has_own_level and _leans(frame):
            cause = "its sensor is tilted, and the format has only upright boxes"
        else:
            return
        raise HealLabelError(
            f"{frame.name} cannot be written in its own coordinates: {cause}. Use --coordinates "
            "workspace, or the format openlabel."
        )


WRITERS = {
    "kitti": Writer(kitti.write, is_for_training=True, is_in_camera_frame=True),
    "openpcdet": Writer(openpcdet.write, is_for_training=True),
    "openlabel": Writer(openlabel.write),
    "sustechpoints": Writer(sustechpoints.write),
    "labelcloud": Writer(labelcloud.write),
    "cvat": Writer(cvat.write),
}


def _leans(frame: Outgoing) -> bool:
    """Upside down is no tilt, but lying on its side is."""
    return bool((np.abs(frame.cuboids.axes[:, 2, 2]) < np.cos(np.radians(_MAX_TILT_DEG))).any())

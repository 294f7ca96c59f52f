"""Rigid transforms, as (4, 4) matrices named `target_from_origin`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from heal_label.arrays import Floats


def rigid(translation_m: ArrayLike, rotation: Floats | None = None) -> Floats:
    matrix = np.eye(4)
    matrix[:3, 3] = translation_m
    if rotation is not None:
        matrix[:3, :3] = rotation
    return matrix


def from_mount(mount: Sequence[float]) -> Floats:
    """x, y and z in metres, then perhaps roll, pitch and yaw in degrees, in ROS's order."""
    if not any(mount[3:]):
        return rigid(mount[:3])
    from scipy.spatial.transform import Rotation  # slow to import, and seldom needed

    return rigid(mount[:3], Rotation.from_euler("xyz", mount[3:], degrees=True).as_matrix())


def applied(transform: Floats, xyz_m: Floats) -> Floats:
    """In double precision, whatever the points have."""
    moved: Floats = xyz_m @ transform[:3, :3].T + transform[:3, 3]
    return moved

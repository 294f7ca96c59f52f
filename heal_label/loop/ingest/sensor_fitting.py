"""The preset `auto`: fitting the workspace to a sensor, from its first clouds."""

import math
from collections.abc import Sequence

import numpy as np

from heal_label.formats.clouds import intensity
from heal_label.formats.clouds.cloud import Cloud
from heal_label.geometry.levelling import GroundPlane, find_ground_plane
from heal_label.geometry.transforms import applied, from_mount
from heal_label.workspace.store import Store

_USUAL_INTENSITY = 0.25  # in the scenes of the starter weights, and in KITTI
_COVERED = 0.995
_MIN_REACH_M, _MAX_REACH_M, _STEP_M = 20, 80, 10


def levelling_mount(clouds: Sequence[Cloud]) -> tuple[float, ...]:
    """None at all if no ground shows, as in map coordinates, which are centred anyway."""
    planes = [x for cloud in clouds if (x := find_ground_plane(cloud.values[:, :3]))]
    if not planes:
        return ()
    # Medians, since one scan may have taken a wall or a ramp for the ground.
    up = np.median([x.up for x in planes], axis=0)
    height_m = float(np.median([x.origin_height_m for x in planes]))
    return GroundPlane(up / (np.linalg.norm(up) or 1), height_m).mount


def intensity_range(clouds: Sequence[Cloud]) -> intensity.Range:
    """Sensors that count to 255 use mostly the lowest tenth, which the model would see as black."""
    low, high = intensity.infer_range(clouds)
    median = float(np.median(np.concatenate([x.sample.values[:, 3] for x in clouds])))
    is_dark = 0 < median < _USUAL_INTENSITY / 2 * high
    return low, float(f"{median / _USUAL_INTENSITY:.2g}") if is_dark else high


def fit_reach(store: Store, clouds: Sequence[Cloud], mount: Sequence[float]) -> int:
    """Set how far the model sees. It is the same all round, as x need not point ahead."""
    placement, ranges_m = from_mount(mount or (0, 0, 0)), []
    for cloud in clouds:
        centred = cloud.centred(placement)
        xyz_m = applied(placement if centred is None else centred, cloud.sample.values[:, :3])
        ranges_m.append(np.hypot(xyz_m[:, 0], xyz_m[:, 1]))
    steps = math.ceil(np.quantile(np.concatenate(ranges_m), _COVERED) / _STEP_M)
    reach_m = min(max(steps * _STEP_M, _MIN_REACH_M), _MAX_REACH_M)
    store.state.reach_m = reach_m
    return reach_m

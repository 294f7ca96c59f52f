"""A spinning 64-beam LiDAR, modelled on the one that recorded KITTI."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.jit import kernel

type Xyz = tuple[float, float, float]

BOX: Xyz = (0, 0, 0)
CYLINDER: Xyz = (1, 1, 0)
ELLIPSOID: Xyz = (1, 1, 1)

_ELEVATIONS_RAD = np.radians(np.r_[np.linspace(2.4, -8.33, 32), np.linspace(-8.83, -24, 32)])
_STEP_RAD = math.radians(0.18)
_MAX_RANGE_M = 80.0


class Solid(NamedTuple):
    """The part of a box where sum(roundness × u²) <= 1, with u running from -1 to 1 across it."""

    centre_m: Xyz
    size_m: Xyz
    roundness: Xyz = BOX
    reflectivity: float = 0.3
    opacity: float = 1.0
    """The share of rays that it stops. Glass, leaves and spokes let some through."""
    depth_m: float = 0.0
    """How far inside it a ray may stop, as in foliage."""
    yaw_rad: float = 0.0
    pitch_rad: float = 0.0


class Ground(NamedTuple):
    """A tilted plane."""

    z_m: float
    slope_x: float
    slope_y: float
    reflectivity: float

    def z_at(self, x_m: float, y_m: float) -> float:
        return self.z_m + self.slope_x * x_m + self.slope_y * y_m


def scan(
    ground: Ground, solids: Sequence[Solid], half_angle_rad: float, random: np.random.Generator
) -> Points:
    """Sweep the beams over `half_angle_rad` either side of straight ahead."""
    elevations = _ELEVATIONS_RAD + random.normal(0, 0.001, 64) + random.normal(0, 0.005)
    azimuths = np.arange(-half_angle_rad, half_angle_rad, _STEP_RAD)
    rays = np.empty((len(elevations), len(azimuths), 3))
    rays[..., 0] = np.outer(np.cos(elevations), np.cos(azimuths))
    rays[..., 1] = np.outer(np.cos(elevations), np.sin(azimuths))
    rays[..., 2] = np.sin(elevations)[:, None]

    descent = np.minimum(rays @ (-ground.slope_x, -ground.slope_y, 1), -1e-9)
    ranges_m = ground.z_m / descent
    reflectivity = np.full(ranges_m.shape, ground.reflectivity)
    table = np.array([(*x.centre_m, *x.size_m, *x.roundness, *x[3:]) for x in solids])
    _trace(ranges_m, reflectivity, rays, azimuths, table.reshape(-1, 14), random.random(4099))

    # Dark and distant surfaces return less often.
    reach_m = random.uniform(45, 70) + 150 * reflectivity
    kept = random.uniform(0.85, 1) - np.minimum(ranges_m / reach_m, 1) ** 4
    kept *= np.minimum(0.25 + 12 * reflectivity, 1)
    returned = (ranges_m < _MAX_RANGE_M) & (random.random(ranges_m.shape) < kept)
    count = np.count_nonzero(returned)
    measured_m = ranges_m[returned] + random.normal(0, random.uniform(0.01, 0.03), count)
    intensity = reflectivity[returned] + random.normal(0, random.uniform(0.03, 0.12), count)
    cloud = np.column_stack([rays[returned] * measured_m[:, None], intensity.clip(0, 1)])
    return cloud.astype(np.float32)


@kernel
def _entry(origin: Xyz, ray: Xyz, roundness: Floats) -> float:
    """The distance at which a ray enters the unit solid, or infinity."""
    near, far, a, b, c = 0.0, math.inf, 0.0, 0.0, -1.0
    for axis in range(3):
        first, second = (-1 - origin[axis]) / ray[axis], (1 - origin[axis]) / ray[axis]
        near, far = max(near, min(first, second)), min(far, max(first, second))
        a += roundness[axis] * ray[axis] ** 2
        b += roundness[axis] * ray[axis] * origin[axis]
        c += roundness[axis] * origin[axis] ** 2
    if a > 0:
        if b * b < a * c:
            return math.inf
        root = math.sqrt(b * b - a * c)
        near, far = max(near, (-b - root) / a), min(far, (-b + root) / a)
    return near if 0 < near < far else math.inf


@kernel
def _to_unit(x: float, y: float, z: float, turn: tuple[float, ...], size: Floats) -> Xyz:
    cos_yaw, sin_yaw, cos_pitch, sin_pitch = turn
    x, y = x * cos_yaw + y * sin_yaw, y * cos_yaw - x * sin_yaw
    x, z = x * cos_pitch - z * sin_pitch, z * cos_pitch + x * sin_pitch
    return 2 * x / size[0], 2 * y / size[1], 2 * z / size[2]


@kernel
def _trace(
    ranges_m: Floats,
    reflectivity: Floats,
    rays: Floats,
    azimuths: Floats,
    solids: Floats,
    dice: Floats,
) -> None:
    throw = 0
    for solid in solids:
        x, y, z = solid[:3]
        size, roundness = solid[3:6], solid[6:9]
        brightness, opacity, depth_m, yaw, pitch = solid[9:]
        turn = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
        origin = _to_unit(-x, -y, -z, turn, size)
        # Only the columns that can meet the circle around its footprint.
        radius = math.hypot(size[0] + size[2] * abs(turn[3]), size[1]) / 2
        distance, bearing = math.hypot(x, y), math.atan2(y, x)
        spread = math.asin(radius / distance) if radius < distance else math.pi
        for column in range(len(azimuths)):
            if spread < abs(azimuths[column] - bearing) < 2 * math.pi - spread:
                continue
            for beam in range(len(rays)):
                dx, dy, dz = rays[beam, column]
                hit_m = _entry(origin, _to_unit(dx, dy, dz, turn, size), roundness)
                if hit_m < ranges_m[beam, column]:
                    throw = (throw + 2) % (len(dice) - 1)
                    if dice[throw] < opacity:
                        ranges_m[beam, column] = hit_m + depth_m * dice[throw + 1]
                        reflectivity[beam, column] = brightness

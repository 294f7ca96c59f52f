"""Random streets, scanned and labelled."""

import math
from collections.abc import Sequence

import numpy as np

from heal_label.detection.sample import Sample
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.overlap import iou_bev, points_in_boxes
from heal_label.geometry.region import Region
from heal_label.synthetic import scenery
from heal_label.synthetic.road_users import ROAD_USERS, Shape
from heal_label.synthetic.scanner import Ground, Solid, scan

CAMERA_HALF_ANGLE_RAD = math.radians(41)
CAR_ROOF_M, VAN_ROOF_M = 1.7, 2.3
_REACH_M = 70.0
_MIN_POINTS = 3  # an annotator could not find an object with fewer
_OWN_VEHICLE = 0, 0, 0, 7, 3, 1, 0


def street_scene(
    seed: Sequence[int], half_angle_rad: float = math.pi, sensor_height_m: float = CAR_ROOF_M
) -> Sample:
    """One labelled scan, of all round or of a sector ahead. The same seed gives the same scan."""
    random = np.random.default_rng(seed)
    street = _Street(random, half_angle_rad, sensor_height_m)
    for side in (-1, 1):
        street.line_with_buildings(side)
        street.park_cars(side)
    street.add_traffic()
    street.add_clutter()

    points = scan(street.ground, street.solids, half_angle_rad, random)
    boxes = Boxes(street.geometry, street.labels)
    boxes = boxes[
        points_in_boxes(points, boxes.geometry - [0, 0, -0.05, 0, 0, 0.1, 0]).sum(1) >= _MIN_POINTS
    ]
    return Sample(points, boxes, Region.rectangle(-99, -99, 99, 99), tuple(ROAD_USERS))


class _Street:
    """Places things by their position along and across a road that may bend and slope."""

    def __init__(
        self, random: np.random.Generator, half_angle_rad: float, sensor_height_m: float
    ) -> None:
        self._random = random
        self._start_m = -_REACH_M if half_angle_rad > math.pi / 2 else 0.0
        self._heading_rad = (
            random.normal(0, 0.04) if random.random() < 0.75 else random.uniform(-0.9, 0.9)
        )
        self._bend_per_m = random.normal(0, 0.003)
        self._kerb_m = {-1: random.uniform(2, 7), 1: random.uniform(2.5, 12)}
        self._pavement_m = {
            side: random.uniform(1.5, 4) * random.choice([1, 1, 4]) for side in (-1, 1)
        }
        slope_x, slope_y = random.normal(0, (0.009, 0.015))
        self.ground = Ground(
            random.normal(-sensor_height_m, 0.05), slope_x, slope_y, random.uniform(0.1, 0.35)
        )
        self.solids: list[Solid] = []
        self.geometry: list[tuple[float, ...]] = []
        self.labels: list[str] = []
        self._taken: list[tuple[float, ...]] = [_OWN_VEHICLE]

    def line_with_buildings(self, side: int) -> None:
        random, along_m = self._random, self._start_m - 5
        while along_m < _REACH_M:
            length_m = random.uniform(4, 20)
            shape = scenery.boundary(length_m, random)
            across_m = (
                self._kerb_m[side]
                + self._pavement_m[side]
                + shape.size_m[1] / 2
                + random.exponential(1.5)
            )
            if random.random() < 0.8:
                self._place(shape, along_m + length_m / 2, side * across_m, random.normal(0, 0.03))
            along_m += length_m + random.exponential(1.5)
        # Pavements and verges: low slabs that things stand in rather than on.
        for along_m in np.arange(self._start_m, _REACH_M, 7.0):
            width_m, rough_m = random.uniform(2, 12), float(random.choice([0, 0, 0.6]))
            x, y, z, yaw = self._pose(along_m, side * (self._kerb_m[side] + width_m / 2))
            size = 7.2, width_m, random.uniform(0.1, 0.3)
            self.solids.append(
                Solid((x, y, z), size, reflectivity=0.3, depth_m=rough_m, yaw_rad=yaw)
            )

    def park_cars(self, side: int) -> None:
        random = self._random
        occupancy, yaw = random.uniform(0.1, 0.9), random.choice([0, 0, 0, math.pi / 2, 0.9, -0.9])
        across_m = side * (self._kerb_m[side] + random.uniform(-1, 1) + 2 * bool(yaw))
        for along_m in np.arange(
            self._start_m + random.uniform(0, 5), _REACH_M, 2.8 if yaw else 5.6
        ):
            if random.random() < occupancy / (1 + bool(yaw)):
                facing = (
                    yaw + math.pi * (random.random() < 0.5 + 0.3 * side) + random.normal(0, 0.05)
                )
                self._add(
                    "Car",
                    along_m + random.normal(0, 0.25),
                    across_m + random.normal(0, 0.2),
                    facing,
                )

    def add_traffic(self) -> None:
        random, kerb = self._random, self._kerb_m
        for _ in range(self._how_many(5)):
            across_m = random.uniform(1 - kerb[-1], kerb[1] - 1)
            self._add(
                "Car",
                self._somewhere(),
                across_m,
                math.pi * (across_m > 2) + random.normal(0, 0.08),
            )
        for _ in range(self._how_many(2)):
            self._add("Car", self._somewhere(), random.normal(0, 15), random.uniform(0, math.tau))
        for _ in range(self._how_many(4)):
            facing = float(random.choice([0, math.pi])) + random.normal(
                0, random.choice([0.1, 1.5])
            )
            self._add(
                "Cyclist", self._somewhere(45), random.uniform(-kerb[-1] - 2, kerb[1] + 2), facing
            )
        for _ in range(self._how_many(4)):
            along_m, across_m = self._somewhere(40), random.uniform(-kerb[-1] - 3, kerb[1] + 3)
            facing = random.uniform(0, math.tau)
            for _ in range(random.choice([1, 1, 2, 4])):
                self._add(
                    "Pedestrian",
                    random.normal(along_m, 0.8),
                    random.normal(across_m, 0.8),
                    random.normal(facing, 0.3),
                )

    def add_clutter(self) -> None:
        random = self._random
        for _ in range(self._how_many(45)):
            shape = scenery.CLUTTER[random.integers(len(scenery.CLUTTER))](random)
            side = int(random.choice([-1, 1]))
            across_m = side * (
                self._kerb_m[side]
                + shape.size_m[1] / 2
                + random.exponential(random.choice([2, 10]))
            )
            self._place(
                shape, self._somewhere(), across_m, random.normal(0, random.choice([0.1, 2]))
            )

    def _how_many(self, mean_ahead: float) -> int:
        return int(self._random.poisson(mean_ahead * (_REACH_M - self._start_m) / _REACH_M))

    def _somewhere(self, within_m: float = _REACH_M) -> float:
        return self._random.uniform(max(self._start_m, -within_m), within_m)

    def _add(self, label: str, along_m: float, across_m: float, facing_rad: float) -> None:
        if self._place(ROAD_USERS[label](self._random), along_m, across_m, facing_rad):
            self.geometry.append(self._taken[-1])
            self.labels.append(label)

    def _pose(self, along_m: float, across_m: float) -> tuple[float, float, float, float]:
        yaw = self._heading_rad + self._bend_per_m * along_m
        chord = (self._heading_rad + yaw) / 2
        x = along_m * math.cos(chord) - across_m * math.sin(yaw)
        y = along_m * math.sin(chord) + across_m * math.cos(yaw)
        return x, y, self.ground.z_at(x, y), yaw

    def _place(self, shape: Shape, along_m: float, across_m: float, facing_rad: float) -> bool:
        """False if the spot is taken."""
        x, y, z, yaw = self._pose(along_m, across_m)
        z += abs(self._random.normal(0, 0.04))
        yaw = wrap_angle(yaw + facing_rad)
        box = x, y, z + shape.size_m[2] / 2, *shape.size_m, yaw
        if iou_bev(np.array([box]), np.array(self._taken)).any():
            return False
        self._taken.append(box)
        cos, sin = math.cos(yaw), math.sin(yaw)
        for solid in shape.solids:
            dx, dy, dz = solid.centre_m
            centre = x + dx * cos - dy * sin, y + dx * sin + dy * cos, z + dz
            self.solids.append(solid._replace(centre_m=centre, yaw_rad=yaw))
        return True

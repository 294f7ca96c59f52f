"""Cars, pedestrians and cyclists built from solids: at the origin, facing +x, standing on z = 0."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from numpy.random import Generator

from heal_label.synthetic.scanner import CYLINDER, ELLIPSOID, Solid, Xyz

_ROUNDED: Xyz = (0.8, 0.8, 0.35)
_WHEEL: Xyz = (1, 0, 1)


@dataclass(frozen=True)
class Shape:
    size_m: Xyz
    """The box that an annotator would draw."""
    solids: list[Solid]


def car(random: Generator) -> Shape:
    bulk = random.normal()
    size = (
        min(max(random.normal(3.95 + 0.3 * bulk, 0.25), 2.6), 5.3),
        random.normal(1.65 + 0.07 * bulk, 0.05),
        max(random.normal(1.53 + 0.03 * bulk, 0.11), 1.3),
    )
    length, width, height = (side * random.uniform(0.94, 1) for side in size)
    paint, opacity = random.uniform(0, 0.6) ** 2 * 1.5, min(random.uniform(0.8, 1.4), 1)
    sill, belt = random.uniform(0.15, 0.3), height * random.uniform(0.56, 0.68)
    boot = length * random.choice(
        [random.uniform(0.01, 0.06), random.uniform(0.1, 0.18)], p=[0.7, 0.3]
    )
    rear, front = boot - length / 2, length * random.uniform(0.2, 0.3)
    middle, cabin = (rear + front) / 2, front - rear
    corners = random.uniform(0.5, 0.75), random.uniform(0.45, 0.7), random.uniform(0.1, 0.3)
    nose, glass = belt * random.uniform(0.72, 0.88), random.uniform(0.3, 0.8)

    solids = [
        Solid(
            (0, 0, (sill + nose) / 2), (length, width, nose - sill), corners, paint, opacity, 0.04
        ),
        Solid(
            (-0.04 * length, 0, belt - 0.2),
            (0.9 * length, 0.96 * width, 0.4),
            corners,
            paint,
            opacity,
        ),
        Solid(
            (middle, 0, belt),
            (cabin, 0.92 * width, 2 * (height - belt)),
            (0.85, 0.45, 0.6),
            0.02,
            glass,
        ),
        Solid(
            (middle - 0.1, 0, height - 0.06),
            (0.6 * cabin, 0.72 * width, 0.12),
            corners,
            paint,
            opacity,
        ),
    ]
    for side in (-1, 1):
        seat = middle + 0.1, side * 0.22 * width, belt
        solids.append(Solid(seat, (0.25, 0.4, height - belt + 0.2), _ROUNDED, 0.05))
        for end in (-1, 1):
            hub = end * 0.31 * length, side * (width / 2 - 0.13), 0.31
            solids.append(Solid(hub, (0.62, 0.2, 0.62), _WHEEL, random.uniform(0, 0.25)))
            pillar = middle + end * 0.32 * cabin, side * 0.38 * width, (belt + height) / 2
            solids.append(
                Solid(pillar, (0.14, 0.08, height - belt), reflectivity=paint, pitch_rad=-0.5 * end)
            )
        plate = side * length / 2, 0, random.uniform(0.4, 0.6)
        solids.append(Solid(plate, (0.04, 0.5, 0.12), reflectivity=random.uniform(0.3, 1)))
    return Shape(size, solids)


def pedestrian(random: Generator) -> Shape:
    height = random.normal(1.72, 0.1) if random.random() < 0.95 else random.uniform(1.2, 1.5)
    stride = random.uniform(-0.45, 0.45)
    solids = _person(0, 0.5 * height, height, stride, random.uniform(0, 0.12), random)
    length = 0.55 + 1.2 * abs(stride) + random.normal(0, 0.05)
    return Shape((length, random.uniform(0.52, 0.76), height + 0.05), solids)


def cyclist(random: Generator) -> Shape:
    stature, lean = random.normal(1.74, 0.08), random.uniform(0.15, 0.7)
    hip = random.uniform(0.9, 1.0)
    rider = _person(-0.22, hip, stature, random.uniform(-0.3, 0.3), lean, random)
    size = random.normal(1.76, 0.1), random.uniform(0.5, 0.72), hip + 0.5 * stature * math.cos(lean)
    return Shape(size, bicycle(size[0], random) + rider)


def bicycle(length_m: float, random: Generator) -> list[Solid]:
    metal, axle = random.uniform(0.05, 0.4), length_m / 2 - 0.36
    return [
        *(Solid((x, 0, 0.35), (0.7, 0.07, 0.7), _WHEEL, metal, 0.45) for x in (-axle, axle)),
        Solid((0, 0, 0.62), (1.1, 0.08, 0.5), reflectivity=metal, opacity=0.4),
        Solid((axle - 0.12, 0, 1.02), (0.08, 0.55, 0.06), reflectivity=metal),
    ]


def _person(
    x_m: float,
    hip_m: float,
    stature_m: float,
    stride_rad: float,
    lean_rad: float,
    random: Generator,
) -> list[Solid]:
    top, trousers = random.uniform(0.03, 0.5, 2)
    build = random.uniform(0.9, 1.25)

    def limb(
        joint: Xyz,
        length: float,
        pitch: float,
        girth: tuple[float, float],
        shade: float,
        roundness: Xyz = CYLINDER,
    ) -> Solid:
        """Reaches up from the joint, or down if its length is negative."""
        centre = (
            joint[0] + length / 2 * math.sin(pitch),
            joint[1],
            joint[2] + length / 2 * math.cos(pitch),
        )
        size = girth[0] * build, girth[1] * build, abs(length)
        return Solid(centre, size, roundness, shade, depth_m=0.03, pitch_rad=pitch)

    back = 0.35 * stature_m
    neck = x_m + back * math.sin(lean_rad), 0.0, hip_m + back * math.cos(lean_rad)
    solids = [
        limb((x_m, 0, hip_m - 0.05), back + 0.05, lean_rad, (0.28, 0.42), top, _ROUNDED),
        limb(neck, 0.15 * stature_m, lean_rad, (0.2, 0.17), 0.25, ELLIPSOID),
    ]
    for side in (-1, 1):
        hip, shoulder = (x_m, side * 0.1, hip_m), (neck[0], side * 0.23 * build, neck[2] - 0.04)
        solids.append(
            limb(hip, -0.48 * stature_m, side * stride_rad - lean_rad / 4, (0.17, 0.15), trousers)
        )
        solids.append(
            limb(shoulder, -0.36 * stature_m, -side * stride_rad * 0.7 - lean_rad, (0.1, 0.09), top)
        )
    if random.random() < 0.25:
        solids.append(Solid((x_m - 0.2, 0, hip_m + 0.3), (0.2, 0.3, 0.4), _ROUNDED, trousers))
    return solids


ROAD_USERS: dict[str, Callable[[Generator], Shape]] = {
    "Car": car,
    "Pedestrian": pedestrian,
    "Cyclist": cyclist,
}

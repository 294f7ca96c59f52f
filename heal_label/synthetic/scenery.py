"""What stands beside a street and must not be detected. Each is at the origin, on z = 0."""

from collections.abc import Callable

from numpy.random import Generator

from heal_label.synthetic.road_users import Shape, bicycle
from heal_label.synthetic.scanner import BOX, CYLINDER, ELLIPSOID, Solid, Xyz


def _standing(
    size_m: Xyz, roundness: Xyz, random: Generator, opacity: float = 1, depth_m: float = 0
) -> Shape:
    centre = 0, 0, size_m[2] / 2 - 0.1
    return Shape(
        size_m, [Solid(centre, size_m, roundness, random.uniform(0.05, 0.55), opacity, depth_m)]
    )


def pole(random: Generator) -> Shape:
    thickness, height = random.uniform(0.06, 0.3), float(random.choice([1.1, 2.0, 2.8, 6.0]))
    shape = _standing((thickness, thickness, height), CYLINDER, random)
    if random.random() < 0.5:
        sign = 0.05, random.uniform(0.3, 0.8), random.uniform(0.3, 0.8)
        shape.solids.append(Solid((0, 0, height - 0.3), sign, BOX, random.uniform(0.2, 1)))
    return shape


def tree(random: Generator) -> Shape:
    trunk, crown, clearance = (
        random.uniform(0.15, 0.7),
        random.uniform(1.5, 7),
        random.uniform(1.4, 3),
    )
    shape = _standing((trunk, trunk, clearance + 1), CYLINDER, random)
    centre = 0, 0, clearance + crown / 2
    shape.solids.append(Solid(centre, (crown, crown, crown), ELLIPSOID, 0.3, 0.6, crown / 3))
    return shape


def bush(random: Generator) -> Shape:
    width = random.uniform(0.5, 2.4)
    size = width * random.uniform(1, 2.2), width, random.uniform(0.6, 2.2)
    leaves = random.uniform(0.5, 1), random.uniform(0.1, 0.4) * width
    shape = _standing(size, (0.9, 0.9, 0.6), random, *leaves)
    for _ in range(random.integers(4)):
        x, y, z = random.uniform((-0.4, -0.4, 0.2), (0.4, 0.4, 0.8)) * size
        lump = tuple(random.uniform(0.3, 0.7, 3) * size)
        shape.solids.append(shape.solids[0]._replace(centre_m=(x, y, z), size_m=lump))
    return shape


def crate(random: Generator) -> Shape:
    """Bins, cabinets, stretches of wall and containers."""
    length, width, height = random.uniform((0.3, 0.2, 0.5), (2.2, 1.0, 1.5)) * random.choice(
        [0.7, 1, 2.2]
    )
    return _standing((length, width, height), BOX, random)


def parked_bicycle(random: Generator) -> Shape:
    return Shape((1.8, 0.5, 1.1), bicycle(1.75, random))


def boundary(length_m: float, random: Generator) -> Shape:
    """A stretch along the street: a house, a garden wall, a fence, a hedge or a guard rail."""
    match random.integers(6):
        case 0 | 1:
            return _standing(
                (length_m, random.uniform(4, 10), 8), BOX, random, 1, random.uniform(0, 0.15)
            )
        case 2:
            return _standing((length_m, 0.3, random.uniform(0.5, 2)), BOX, random)
        case 3:
            return _standing(
                (length_m, 0.05, random.uniform(1, 2)), BOX, random, random.uniform(0.2, 0.7)
            )
        case 4:
            return _standing(
                (length_m, random.uniform(0.7, 2.5), random.uniform(0.9, 2.6)),
                (0, 0.7, 0.6),
                random,
                0.9,
                0.45,
            )
        case _:
            return Shape((length_m, 0.2, 0.8), [Solid((0, 0, 0.6), (length_m, 0.1, 0.3))])


CLUTTER: tuple[Callable[[Generator], Shape], ...] = (
    *(pole, tree, bush) * 3,
    *(crate,) * 2,
    parked_bicycle,
)

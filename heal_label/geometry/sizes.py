"""How large the objects of a class usually are."""

from dataclasses import dataclass

type _Lwh = tuple[float, float, float]


@dataclass(frozen=True)
class Size:
    """Of length, width and height."""

    usual_m: _Lwh
    spread_m: _Lwh


# The first four are of KITTI's train frames.
_KNOWN = {
    "car": Size((3.89, 1.62, 1.53), (0.44, 0.11, 0.14)),
    "van": Size((5.15, 1.91, 2.19), (0.85, 0.18, 0.32)),
    "pedestrian": Size((0.82, 0.63, 1.77), (0.25, 0.12, 0.13)),
    "cyclist": Size((1.77, 0.57, 1.72), (0.15, 0.14, 0.1)),
    **dict.fromkeys(["truck", "bus", "tram"], Size((10, 2.6, 3.3), (3, 0.25, 0.5))),
}
_ANY = Size((0.3, 0.3, 1.6), (3, 1.5, 1.5))


def known_size_of(label: str) -> Size | None:
    return _KNOWN.get(label.casefold())


def size_of(label: str) -> Size:
    """For a class that we do not know, one so vague that the points decide."""
    return known_size_of(label) or _ANY

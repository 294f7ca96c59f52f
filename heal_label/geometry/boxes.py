"""Labelled 3D boxes, in OpenPCDet's convention."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from heal_label.arrays import Floats, Ints, Mask

FOOTPRINT = [0, 1, 3, 4, 6]
"""The columns that show from above: x, y, length, width and yaw."""


@dataclass(frozen=True, init=False, eq=False)
class Boxes:
    """K boxes, each with a class name and a confidence.

    A row of `geometry` is the centre x, y, z, then length, width and height, all in metres, then
    yaw in radians counter-clockwise from +x. Scores default to 1, as befits a label.
    """

    geometry: NDArray[np.float64]
    labels: NDArray[np.str_]
    scores: NDArray[np.float64]

    def __init__(
        self, geometry: ArrayLike = (), labels: ArrayLike = (), scores: ArrayLike | None = None
    ) -> None:
        rows = np.array(geometry, np.float64)
        rows = rows if rows.size else rows.reshape(0, 7)
        names = np.array(labels, np.str_)
        confidences = np.ones(names.shape) if scores is None else np.array(scores, np.float64)
        if rows.shape[1:] != (7,) or not rows.shape[:1] == names.shape == confidences.shape:
            raise ValueError(
                "Boxes need geometry (K, 7), labels (K,) and scores (K,), "
                f"not {rows.shape}, {names.shape} and {confidences.shape}"
            )
        if not np.isfinite(rows).all() or (rows[:, 3:6] <= 0).any():
            raise ValueError("Boxes need finite geometry and sizes above zero")
        for field, array in (("geometry", rows), ("labels", names), ("scores", confidences)):
            array.flags.writeable = False
            object.__setattr__(self, field, array)

    def __len__(self) -> int:
        return len(self.geometry)

    def __getitem__(self, rows: Mask | Ints | list[int] | slice) -> Boxes:
        return Boxes(self.geometry[rows], self.labels[rows], self.scores[rows])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Boxes) and self.to_dict() == other.to_dict()

    def of_classes(self, classes: Collection[str]) -> Boxes:
        return self[np.isin(self.labels, list(classes))]

    def renamed(self, new_names: Mapping[str, str]) -> Boxes:
        labels = [new_names.get(x, x) for x in self.labels.tolist()]
        return Boxes(self.geometry, labels, self.scores)

    def with_geometry(self, geometry: Floats) -> Boxes:
        return Boxes(geometry, self.labels, self.scores)

    def to_dict(self) -> dict[str, list[Any]]:
        """Plain lists, such that `Boxes(**boxes.to_dict()) == boxes`."""
        return {field: array.tolist() for field, array in vars(self).items()}

    @staticmethod
    def concatenate(parts: Iterable[Boxes]) -> Boxes:
        columns = zip(*(vars(part).values() for part in (Boxes(), *parts)), strict=True)
        return Boxes(*map(np.concatenate, columns))


def wrap_angle(angle_rad: Floats | float, period_rad: float = 2 * np.pi) -> Any:
    """The equivalent angle in [-period / 2, period / 2)."""
    return (angle_rad + period_rad / 2) % period_rad - period_rad / 2


def axes_of(box: Floats) -> Floats:
    """(3, 3): one box's ahead, left and up, as rows."""
    cos, sin = np.cos(box[6]), np.sin(box[6])
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def footprint_corners(geometry: Floats) -> Floats:
    """(K, 4, 2): front left, rear left, rear right, front right."""
    local = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * geometry[:, None, 3:5] / 2
    cos, sin = np.cos(geometry[:, None, 6]), np.sin(geometry[:, None, 6])
    x = geometry[:, None, 0] + local[..., 0] * cos - local[..., 1] * sin
    y = geometry[:, None, 1] + local[..., 0] * sin + local[..., 1] * cos
    return np.stack([x, y], axis=-1)

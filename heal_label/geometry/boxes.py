"""Labelled 3D boxes, in OpenPCDet's convention."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from heal_label.arrays import Floats, Ints, Mask

FOOTPRINT = [0, 1, 3, 4, 6]
"""The columns that show from above: x, y, length, width and yaw."""
NO_ID = 0
"""Among the ids given to `Boxes`, it asks for a new one."""
_ID_BYTES = 6  # which a number in JavaScript holds exactly


@dataclass(frozen=True, init=False, eq=False)
class Boxes:
    """K boxes, each with a class name, a confidence and an id.

    A row of `geometry` is the centre x, y, z, then length, width and height, all in metres, then
    yaw in radians counter-clockwise from +x. Scores default to 1, as befits a label.

    A box keeps its id when it is moved, relabelled or stored, and no two in one `Boxes` share one.
    `==` compares all but the ids. Derive boxes with the methods here, which carry every column.
    """

    geometry: NDArray[np.float64]
    labels: NDArray[np.str_]
    scores: NDArray[np.float64]
    ids: NDArray[np.int64]

    def __init__(
        self,
        geometry: ArrayLike = (),
        labels: ArrayLike = (),
        scores: ArrayLike | None = None,
        ids: ArrayLike | None = None,
    ) -> None:
        rows = np.array(geometry, np.float64)
        rows = rows if rows.size else rows.reshape(0, 7)
        names = np.array(labels, np.str_)
        confidences = np.ones(names.shape) if scores is None else np.array(scores, np.float64)
        known_ids = np.array(np.full(names.shape, NO_ID) if ids is None else ids, np.int64)
        shapes = names.shape, confidences.shape, known_ids.shape
        if rows.shape[1:] != (7,) or set(shapes) != {rows.shape[:1]}:
            raise ValueError(
                "Boxes need geometry (K, 7), and labels, scores and ids (K,), "
                f"not {rows.shape} and {shapes}"
            )
        if not np.isfinite(rows).all() or (rows[:, 3:6] <= 0).any():
            raise ValueError("Boxes need finite geometry and sizes above zero")
        columns = rows, names, confidences, _unique_ids(known_ids, rows)
        for field, array in zip(fields(self), columns, strict=True):
            array.flags.writeable = False
            object.__setattr__(self, field.name, array)

    def __len__(self) -> int:
        return len(self.geometry)

    def __getitem__(self, rows: Mask | Ints | list[int] | slice) -> Boxes:
        return Boxes(*(column[rows] for column in vars(self).values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Boxes) and all(
            np.array_equal(column, getattr(other, name))
            for name, column in vars(self).items()
            if name != "ids"
        )

    def of_classes(self, classes: Collection[str]) -> Boxes:
        """Only the boxes of these classes."""
        return self[np.isin(self.labels, list(classes))]

    def renamed(self, new_names: Mapping[str, str]) -> Boxes:
        """With each class that `new_names` lists replaced by its new name."""
        return self.with_labels([new_names.get(x, x) for x in self.labels.tolist()])

    def with_geometry(self, geometry: Floats) -> Boxes:
        return Boxes(**vars(self) | {"geometry": geometry})

    def with_labels(self, labels: ArrayLike) -> Boxes:
        return Boxes(**vars(self) | {"labels": labels})

    def with_scores(self, scores: ArrayLike) -> Boxes:
        return Boxes(**vars(self) | {"scores": scores})

    def as_certain(self) -> Boxes:
        """With the score 1, as a label has."""
        return self.with_scores(np.ones(len(self)))

    def to_dict(self) -> dict[str, list[Any]]:
        """Plain lists, such that `Boxes(**boxes.to_dict()) == boxes`."""
        return {field: array.tolist() for field, array in vars(self).items()}

    @staticmethod
    def concatenate(parts: Iterable[Boxes]) -> Boxes:
        """Of two boxes with the same id, the later gets a new one."""
        columns = zip(*(vars(part).values() for part in (Boxes(), *parts)), strict=True)
        return Boxes(*map(np.concatenate, columns))


def _unique_ids(known_ids: NDArray[np.int64], geometry: Floats) -> NDArray[np.int64]:
    """A new id comes from the geometry, so boxes stored without ids always get the same ones."""
    ids, taken = known_ids.tolist(), {NO_ID}
    if len({NO_ID, *ids}) > len(ids):  # all are known and distinct, as in most derived boxes
        return known_ids
    for row in np.argsort(known_ids == NO_ID, kind="stable").tolist():  # known ones go first
        while ids[row] in taken:
            seed = geometry[row].tobytes() + str(ids[row]).encode()
            ids[row] = int.from_bytes(blake2b(seed, digest_size=_ID_BYTES).digest())
        taken.add(ids[row])
    return np.array(ids, np.int64)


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

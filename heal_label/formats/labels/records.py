"""What the label formats read and write."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.camera import Camera, ImageNotes
from heal_label.formats.files import is_plain
from heal_label.geometry.cuboids import Cuboids


@dataclass(frozen=True)
class Labels:
    """One frame's, in the coordinates of its cloud."""

    place: Path
    cuboids: Cuboids
    vocabulary: tuple[str, ...] = ()
    """The classes that annotators are asked for in this format, if that is fixed."""
    image_notes: ImageNotes | None = None
    camera: Camera | None = None
    """The one in whose frame they were given."""


class LabelSet(Protocol):
    """The labels of many frames, by the frames' names."""

    place: Path

    def has(self, name: str) -> bool: ...

    def read(self, name: str, camera: Camera | None) -> Labels: ...


@dataclass(frozen=True)
class Outgoing:
    """A frame to be written. Its points, boxes and camera share their coordinates."""

    name: str
    values: Floats
    cuboids: Cuboids
    is_prediction: bool = False
    camera: Camera | None = None
    image_notes: ImageNotes | None = None

    def score_entry(self, row: int) -> dict[str, float]:
        return {"score": round(self.cuboids.scores[row], 4)} if self.is_prediction else {}


class Entry(NamedTuple):
    """One box, as a file gives it."""

    place: str
    label: str
    centre_m: Sequence[float]
    size_m: Sequence[float]
    angles_rad: Sequence[float]
    """About x, y and z."""
    score: float | None = None


def cuboids_of(entries: Sequence[Entry], order: str, place: object) -> Cuboids:
    """`order` is SciPy's: "xyz" turns about the fixed axes, and "XYZ" about the box's own."""
    angles_rad = np.reshape([x.angles_rad for x in entries], (-1, 3))
    return cuboids_with(entries, Rotation.from_euler(order, angles_rad), place)


def cuboids_with(entries: Sequence[Entry], rotations: Rotation, place: object) -> Cuboids:
    """For rotations that are not angles, in place of the entries' own."""
    limits.require_within(limits.BOXES, len(entries), "boxes in a frame", place)
    for entry in entries:
        if not entry.label.strip() or not is_plain(entry.label.strip()):
            raise HealLabelError(f"{entry.place}: {entry.label!r} is no class name. Correct it.")
        if min(entry.size_m) <= 0:
            raise HealLabelError(f"{entry.place}: a box's sizes must be above zero. Correct it.")
        if entry.score is not None and not 0 <= entry.score <= 1:
            raise HealLabelError(f"{entry.place}: a score must be from 0 to 1. Correct it.")
    return Cuboids(
        [x.label.strip() for x in entries],
        np.reshape([x.centre_m for x in entries], (-1, 3)),
        np.reshape([x.size_m for x in entries], (-1, 3)),
        rotations.as_matrix(),
        np.array([1.0 if x.score is None else x.score for x in entries]),
    )


def joined_class_name(label: str) -> str:
    """For the formats in which a space ends a value."""
    return "_".join(label.split())

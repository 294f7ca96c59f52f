"""What lies under the pointer, and what dragging it does to a box."""

import math
from dataclasses import dataclass

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.geometry.boxes import axes_of
from heal_label.integrations.viewer.editing import moved, turned, with_face_moved
from heal_label.integrations.viewer.scene.viewpoint import Viewpoint

NOSE_M = 0.8
"""How far a heading's arrow reaches beyond its box."""

_REACH_SHARE = 0.012  # of the picture's height
_EDGE_ON_RAD = math.radians(10)
_UP = np.array([0.0, 0, 1])


@dataclass(frozen=True)
class Handle:
    place_m: Floats
    face: tuple[int, int] | None
    """Its axis and its side. The handle at the arrow's tip has none, and turns the box."""


def handles(box: Floats, viewpoint: Viewpoint) -> list[Handle]:
    """Those that can be told from the box's middle, which is for moving it."""
    axes = axes_of(box)
    found = [
        Handle(box[:3] + side * box[3 + axis] / 2 * axes[axis], (axis, side))
        for axis in range(3)
        for side in (1, -1)
        if abs(axes[axis] @ viewpoint.axes[2]) < math.cos(_EDGE_ON_RAD)
    ]
    if viewpoint.pitch_rad > _EDGE_ON_RAD:
        found.append(Handle(box[:3] + (box[3] / 2 + NOSE_M) * axes[0], None))
    middle_px, *places_px = viewpoint.to_pixels(np.array([box[:3], *(x.place_m for x in found)]))
    return [
        handle
        for handle, place_px in zip(found, places_px, strict=True)
        if 1.5 * _reach_px(viewpoint) < math.dist(place_px, middle_px) < math.inf
    ]


def handle_at(pixel: Floats, box: Floats, viewpoint: Viewpoint) -> Handle | None:
    found = handles(box, viewpoint)
    row = _nearest(pixel, np.reshape([x.place_m for x in found], (-1, 3)), viewpoint)
    return None if row is None else found[row]


def point_at(pixel: Floats, points: Points, viewpoint: Viewpoint) -> Floats | None:
    row = _nearest(pixel, points[:, :3], viewpoint)
    return None if row is None else points[row, :3].astype(float)


def boxes_at(pixel: Floats, geometry: Floats, viewpoint: Viewpoint) -> list[int]:
    """The rows of those that the line of sight passes through, nearest first."""
    hits = []
    for row in np.flatnonzero(viewpoint.shows(geometry[:, :3])).tolist():
        box, axes = geometry[row], axes_of(geometry[row])
        start, step = axes @ (viewpoint.eye_m - box[:3]), axes @ viewpoint.ray(pixel)
        crossings = (np.outer([-0.5, 0.5], box[3:6]) - start) / np.where(step, step, 1e-12)
        if 0 < (enters := crossings.min(0).max()) <= crossings.max(0).min():
            hits.append((enters, row))
    return [row for _, row in sorted(hits)]


@dataclass(frozen=True, eq=False)
class Drag:
    """Of a handle, or with none of the whole box."""

    box: Floats
    handle: Handle | None
    start_px: Floats
    viewpoint: Viewpoint

    def box_for(self, pixel: Floats) -> Floats | None:
        """None if the pointer has left the plane in which the drag goes on."""
        sight, face = self.viewpoint.axes[2], self.handle and self.handle.face
        if face:
            axis = axes_of(self.box)[face[0]]
            normal = sight - (sight @ axis) * axis
        else:
            normal = _UP if self.viewpoint.pitch_rad > _EDGE_ON_RAD else sight
        through_m = self.handle.place_m if self.handle else self.box[:3]
        start_m, end_m = (
            self.viewpoint.on_plane(x, through_m, normal) for x in (self.start_px, pixel)
        )
        if start_m is None or end_m is None:
            return None
        if face:
            return with_face_moved(self.box, *face, face[1] * float((end_m - start_m) @ axis))
        if self.handle:
            start, end = (complex(*(x - self.box[:3])[:2]) for x in (start_m, end_m))
            return turned(self.box, float(np.angle(end * start.conjugate())))
        return moved(self.box, end_m - start_m)


def _nearest(pixel: Floats, xyz_m: Floats, viewpoint: Viewpoint) -> int | None:
    distances_px = np.hypot(*(viewpoint.to_pixels(xyz_m) - pixel).T)
    is_near = distances_px.min(initial=np.inf) < _reach_px(viewpoint)
    return int(distances_px.argmin()) if is_near else None


def _reach_px(viewpoint: Viewpoint) -> float:
    return _REACH_SHARE * viewpoint.size_px[1]

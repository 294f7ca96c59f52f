"""From where the scene is seen. The vertical stays upright however it is turned."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from heal_label.arrays import Floats, Mask
from heal_label.geometry.boxes import wrap_angle
from heal_label.geometry.ground import GROUND_M

_USUAL_FOV_RAD, _FLAT_FOV_RAD = math.radians(45), math.radians(1)
_USUAL_PITCH_RAD = math.radians(38)
_TURN_PER_PX_RAD = 0.006
_SPANS_M = 1, 400
_SLICE_MARGIN_M = 1.0


class Angle(StrEnum):
    TOP = "top"
    SIDE = "side"
    FRONT = "front"
    SENSOR = "sensor"
    OBLIQUE = "oblique"


@dataclass(frozen=True)
class Viewpoint:
    target_m: tuple[float, float, float] = (0, 0, GROUND_M)
    heading_rad: float = 0
    pitch_rad: float = _USUAL_PITCH_RAD
    """Downwards."""
    span_m: float = 60
    """From the bottom of the picture to its top, at the target."""
    fov_rad: float = _USUAL_FOV_RAD
    slice_m: float = math.inf
    """What is so much nearer or farther than the target is hidden."""
    size_px: tuple[int, int] = (1, 1)

    @cached_property
    def axes(self) -> Floats:
        """The picture's right, its up, and the line of sight."""
        cos, sin = math.cos(self.heading_rad), math.sin(self.heading_rad)
        level, down = math.cos(self.pitch_rad), math.sin(self.pitch_rad)
        up, ahead = [cos * down, sin * down, level], [cos * level, sin * level, -down]
        return np.array([[sin, -cos, 0], up, ahead])

    @property
    def distance_m(self) -> float:
        return self.span_m / 2 / math.tan(self.fov_rad / 2)

    @property
    def eye_m(self) -> Floats:
        eye_m: Floats = self.target_m - self.distance_m * self.axes[2]
        return eye_m

    @property
    def nearest_m(self) -> float:
        return self.distance_m / 100

    def shows(self, xyz_m: Floats) -> Mask:
        is_within: Mask = np.abs((xyz_m - self.target_m) @ self.axes[2]) < self.slice_m
        return is_within

    def to_pixels(self, xyz_m: Floats) -> Floats:
        """(N, 2), infinite for what is hidden or behind the eye."""
        local = (xyz_m - self.eye_m) @ self.axes.T
        depths_m = np.maximum(local[:, 2:], self.nearest_m)
        pixels = local[:, :2] / depths_m * [1, -1] * self._focal_px + np.divide(self.size_px, 2)
        is_seen = self.shows(xyz_m) & (local[:, 2] > self.nearest_m)
        return np.where(is_seen[:, None], pixels, np.inf)

    def ray(self, pixel: Floats) -> Floats:
        """The direction from the eye through a pixel."""
        across, down = (pixel - np.divide(self.size_px, 2)) / self._focal_px
        direction: Floats = np.array([across, -down, 1]) @ self.axes
        return direction

    def on_plane(self, pixel: Floats, through_m: Floats, normal: Floats) -> Floats | None:
        """None if the plane lies the other way."""
        ray = self.ray(pixel)
        approach, gap_m = ray @ normal, (through_m - self.eye_m) @ normal
        return self.eye_m + ray * gap_m / approach if approach * gap_m > 0 else None

    def orbited(self, by_px: Floats) -> Viewpoint:
        across, down = by_px * _TURN_PER_PX_RAD
        pitch_rad = float(np.clip(self.pitch_rad + down, -0.3, math.pi / 2))
        turned = replace(self, heading_rad=self.heading_rad - across, pitch_rad=pitch_rad)
        return replace(turned, fov_rad=_USUAL_FOV_RAD, slice_m=math.inf)

    def panned(self, by_px: Floats) -> Viewpoint:
        """Over the ground, unless that is seen edge on."""
        right, up = self.axes[:2]
        if self.pitch_rad > math.radians(15):
            up = up * [1, 1, 0] / math.sin(self.pitch_rad) ** 2
        shift_m = (by_px[1] * up - by_px[0] * right) * self.span_m / self.size_px[1]
        return replace(self, target_m=_triple(self.target_m + shift_m))

    def zoomed(self, factor: float, pixel: Floats) -> Viewpoint:
        """What is under the pointer stays there."""
        factor = float(np.clip(factor, *np.divide(_SPANS_M, self.span_m)))
        towards = self.panned((np.divide(self.size_px, 2) - pixel) * (1 - factor))
        return replace(towards, span_m=self.span_m * factor)

    def towards(self, other: Viewpoint, share: float) -> Viewpoint:
        """Part of the way there."""
        if share >= 1:
            return replace(other, size_px=self.size_px)
        return replace(
            self,
            target_m=_triple(self.target_m + share * np.subtract(other.target_m, self.target_m)),
            heading_rad=self.heading_rad + share * wrap_angle(other.heading_rad - self.heading_rad),
            pitch_rad=self.pitch_rad + share * (other.pitch_rad - self.pitch_rad),
            span_m=self.span_m * (other.span_m / self.span_m) ** share,
            fov_rad=self.fov_rad + share * (other.fov_rad - self.fov_rad),
            slice_m=math.inf,
        )

    def at(self, box: Floats, angle: Angle, is_object: bool = True) -> Viewpoint:
        """One that shows a box: of an object, with room around it, or of the whole scene."""
        (length, width, height), yaw, centre_m = box[3:6], box[6], _triple(box[:3])
        room, aspect = 2.2 if is_object else 1.05, self.size_px[0] / self.size_px[1]

        def flat(heading_rad: float, pitch_rad: float, sides_m: list[float]) -> Viewpoint:
            across_m, up_m, deep_m = sides_m
            slice_m = deep_m / 2 + _SLICE_MARGIN_M if is_object else math.inf
            span_m = room * max(across_m / aspect, up_m, 1.5)
            return Viewpoint(
                centre_m, heading_rad, pitch_rad, span_m, _FLAT_FOV_RAD, slice_m, self.size_px
            )

        bearing_rad, range_m = math.atan2(box[1], box[0]), max(math.hypot(*box[:2]), 1)
        match angle:
            case Angle.TOP:  # with the front to the right, as in Label Studio
                return flat(yaw + math.pi / 2, math.pi / 2, [length, width, height])
            case Angle.SIDE:
                return flat(yaw + math.pi / 2, 0, [length, height, width])
            case Angle.FRONT:
                return flat(yaw + math.pi, 0, [width, height, length])
            case Angle.SENSOR:
                if not is_object:
                    centre_m, bearing_rad, range_m = (20, 0, GROUND_M), 0, 20
                distance_m = math.hypot(range_m, centre_m[2])
                span_m = room * max(length, height) if is_object else 1.2 * distance_m
                fov_rad = 2 * math.atan(span_m / 2 / distance_m)
                pitch_rad = math.atan2(-centre_m[2], range_m)
                return Viewpoint(
                    centre_m, bearing_rad, pitch_rad, span_m, fov_rad, size_px=self.size_px
                )
        if is_object:
            span_m = room * max(length, width, height, 3.5)
            return Viewpoint(centre_m, bearing_rad, span_m=span_m, size_px=self.size_px)
        # What is near looms larger, so the middle of the picture is nearer than that of the scene.
        nearer_m = _triple(box[:3] - [length / 8, 0, 0])
        return Viewpoint(nearer_m, span_m=max(0.72 * length, width / aspect), size_px=self.size_px)

    @property
    def _focal_px(self) -> float:
        return self.size_px[1] / 2 / math.tan(self.fov_rad / 2)


def _triple(values: Floats) -> tuple[float, float, float]:
    return float(values[0]), float(values[1]), float(values[2])

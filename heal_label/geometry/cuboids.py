"""Boxes that may lean, as other tools store them and as a tilted sensor sees upright ones."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from heal_label.arrays import Floats, Ints
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.transforms import applied

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Cuboids:
    labels: list[str]
    centres_m: Floats
    """(K, 3)"""
    sizes_m: Floats
    """(K, 3), along each one's own axes, of which the first points ahead."""
    axes: Floats
    """(K, 3, 3), with each one's own axes as the columns."""
    scores: Floats

    @staticmethod
    def of(boxes: Boxes) -> Cuboids:
        axes, yaws = np.tile(np.eye(3), (len(boxes), 1, 1)), boxes.geometry[:, 6]
        axes[:, :2, :2] = np.transpose(
            [[np.cos(yaws), np.sin(yaws)], [-np.sin(yaws), np.cos(yaws)]]
        )
        centres_m, sizes_m = boxes.geometry[:, :3], boxes.geometry[:, 3:6]
        return Cuboids(boxes.labels.tolist(), centres_m, sizes_m, axes, boxes.scores)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def rotations(self) -> Rotation:
        from scipy.spatial.transform import Rotation  # it would delay the viewer

        return Rotation.from_matrix(self.axes)

    @property
    def tilts_deg(self) -> Floats:
        """How far each one is from standing on one of its sides."""
        tilts: Floats = np.degrees(np.arccos(np.abs(self.axes[:, 2]).max(1).clip(max=1)))
        return tilts

    def angles_rad(self, order: str) -> Floats:
        """(K, 3) in one of SciPy's orders of rotation."""
        angles_rad: Floats = self.rotations.as_euler(order, suppress_warnings=True)
        return angles_rad

    def moved(self, transform: Floats) -> Cuboids:
        centres_m = applied(transform, self.centres_m)
        return replace(self, centres_m=centres_m, axes=transform[:3, :3] @ self.axes)

    def upright(self) -> Boxes:
        """Each keeps its centre, sizes and heading. Its most vertical axis becomes its height."""
        rows, up = np.arange(len(self)), np.abs(self.axes[:, 2]).argmax(1)
        ahead: Ints = np.where(up == 0, 2, 0)
        sizes_m = np.take_along_axis(self.sizes_m, np.stack([ahead, 3 - ahead - up, up], 1), 1)
        yaws = wrap_angle(np.arctan2(self.axes[rows, 1, ahead], self.axes[rows, 0, ahead]))
        return Boxes(np.column_stack([self.centres_m, sizes_m, yaws]), self.labels, self.scores)

    def corners_m(self) -> Floats:
        """(K, 8, 3). Bits 2, 1 and 0 of a corner's number say on which end of each axis it is."""
        signs = np.array(list(np.ndindex(2, 2, 2))) - 0.5
        corners: Floats = self.centres_m[:, None] + signs * self.sizes_m[:, None] @ self.axes.mT
        return corners

"""The shape of a PV-RCNN. Presets are in `templates/presets`; each saved model holds its own."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, model_validator

from heal_label.errors import HealLabelError
from heal_label.geometry.region import Region
from heal_label.templates import TEMPLATES

BEV_STRIDE = 8
"""Voxels along one side of a BEV cell."""

Channels = Annotated[int, Field(gt=0, multiple_of=16)]  # the CPU kernels take 16 at a time
Xyz = tuple[float, float, float]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Anchor(_Frozen):
    """One class's typical box, and the BEV IoU at which it counts as an object or as none."""

    label: str
    size_m: Xyz
    bottom_m: float
    matched_iou: float = 0.5
    unmatched_iou: float = 0.35


class Pooling(_Frozen):
    """One two-layer PointNet for each radius, over at most that many neighbours."""

    channels: Channels
    radii_m: tuple[float, ...]
    neighbours: tuple[int, ...]

    @property
    def out_channels(self) -> int:
        return self.channels * len(self.radii_m)


class ProposalRule(_Frozen):
    """Of the best `candidates` anchors, at most `kept` pass non-maximum suppression."""

    candidates: int
    kept: int
    max_iou: float


class Config(_Frozen):
    range_min_m: Xyz
    range_max_m: Xyz
    voxel_m: Xyz
    points_per_voxel: int = 5
    anchors: tuple[Anchor, ...]
    anchors_at_cell_centres: bool
    """Otherwise they run from one end of the range to the other, as in OpenPCDet."""

    sparse_channels: tuple[Channels, Channels, Channels, Channels]
    sparse_out_channels: Channels
    bev_depths: tuple[int, int]
    bev_channels: tuple[Channels, Channels]
    bev_out_channels: tuple[Channels, Channels]

    keypoint_count: int
    min_training_keypoints: int
    """Each training step draws a count from here up, as wider scans spread keypoints thinner."""
    keypoint_channels: int
    point_pooling: Pooling
    voxel_pooling: tuple[Pooling, Pooling, Pooling, Pooling]

    proposals: ProposalRule
    training_proposals: ProposalRule
    training_rois: int
    roi_grid: int
    roi_pooling: Pooling
    head_channels: int
    dropout: float

    proposal_score_weight: float
    """A box's score is a geometric mean of both stages' scores; this is the first's weight."""
    min_score: float = 0.1
    max_iou: float = 0.1

    @model_validator(mode="after")
    def _has_a_whole_grid(self) -> Config:
        """Or the mistake would show only as two tensors of different sizes."""
        axes = zip("xyz", self.range_min_m, self.range_max_m, self.voxel_m, strict=True)
        for axis, low_m, high_m, voxel_m in axes:
            step_m = voxel_m * (1 if axis == "z" else 2 * BEV_STRIDE)
            steps = (high_m - low_m) / step_m
            if steps < 1 or abs(steps - round(steps)) > 1e-3:
                raise ValueError(f"the range along {axis} must be a multiple of {step_m:g} m")
        return self

    @staticmethod
    def preset(name: str) -> Config:
        presets = {path.stem: path for path in (TEMPLATES / "presets").glob("*.toml")}
        if name not in presets:
            raise HealLabelError(
                f"There is no preset {name!r}. Use {' or '.join(sorted(presets))}."
            )
        return Config(**tomllib.loads(presets[name].read_text("utf-8")))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(anchor.label for anchor in self.anchors)

    @property
    def region(self) -> Region:
        return Region.rectangle(*self.range_min_m[:2], *self.range_max_m[:2])

    @property
    def sees_all_round(self) -> bool:
        return self.range_min_m[0] == -self.range_max_m[0]

    @property
    def grid_shape(self) -> tuple[int, int, int]:
        """Voxels along z, y and x."""
        axes = zip(self.range_min_m, self.range_max_m, self.voxel_m, strict=True)
        x, y, z = (round((high - low) / size) for low, high, size in axes)
        return z, y, x

    @property
    def bev_shape(self) -> tuple[int, int]:
        """Cells along y and x."""
        return self.grid_shape[1] // BEV_STRIDE, self.grid_shape[2] // BEV_STRIDE

    def forward_half(self) -> Config:
        return self.model_copy(update={"range_min_m": (0.0, *self.range_min_m[1:])})

    def with_classes(self, classes: Sequence[str]) -> Config:
        """Known classes keep their anchors, and a new one takes the first class's."""
        known = {anchor.label: anchor for anchor in self.anchors}
        anchors = (
            known.get(name, self.anchors[0]).model_copy(update={"label": name}) for name in classes
        )
        return self.model_copy(update={"anchors": tuple(anchors)})

"""The shape of a PV-RCNN. Presets are in `templates/presets`; each saved model holds its own."""

import math
import tomllib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from heal_label.arrays import Floats
from heal_label.detection.pv_rcnn.yaml_options import read_settings
from heal_label.errors import HealLabelError
from heal_label.formats.openpcdet_yaml import is_yaml
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.templates import TEMPLATES

BEV_STRIDE = 8
"""Voxels along one side of a BEV cell."""

_MIN_BOXES_FOR_AN_ANCHOR, _FAR_FROM_AN_ANCHOR = 3, 1.3
_MIN_DEPTH = 24  # or the sparse backbone leaves no layer

type Channels = Annotated[int, Field(gt=0, multiple_of=16)]  # the CPU kernels take 16 at a time
type Xyz = tuple[float, float, float]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Anchor(_Frozen):
    """One class's typical box, and the BEV IoU at which it counts as an object or as none."""

    label: str
    size_m: Xyz
    bottom_m: float
    matched_iou: float = 0.5
    unmatched_iou: float = 0.35

    def fitted_to(self, geometry: Floats) -> Anchor:
        """To their median, if it is far from it. What was learnt is relative to the anchor."""
        if len(geometry) < _MIN_BOXES_FOR_AN_ANCHOR:
            return self
        length_m, width_m, height_m = size_m = (
            np.median(geometry[:, 3:6], axis=0).round(2).clip(0.01)
        )
        if np.abs(np.log(size_m / self.size_m)).max() < math.log(_FAR_FROM_AN_ANCHOR):
            return self
        # A small box seldom lies close to the centre of a cell.
        matched_iou, unmatched_iou = (0.6, 0.45) if length_m * width_m > 3 else (0.4, 0.25)
        return Anchor(
            label=self.label,
            size_m=(length_m, width_m, height_m),
            bottom_m=round(float(np.median(geometry[:, 2] - geometry[:, 5] / 2)), 2),
            matched_iou=matched_iou,
            unmatched_iou=unmatched_iou,
        )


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
    voxel_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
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
        if self.grid_shape[0] < _MIN_DEPTH:
            raise ValueError(f"the range along z must hold at least {_MIN_DEPTH} voxels")
        return self

    @staticmethod
    def preset(name: str) -> Config:
        """One of ours, or the path of an OpenPCDet YAML."""
        if not is_yaml(name):
            return Config(**ChainMap(*preset_lineage(name).values()))
        try:
            return Config(**read_settings(Path(name)))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "grid"
            raise HealLabelError(
                f"Our PV-RCNN cannot follow {name}. Its {place}: {first['msg']}."
            ) from None

    @staticmethod
    def of_openpcdet(preset: str) -> Config:
        """As its checkpoints were trained. Those of KITTI saw only ahead."""
        config = Config.preset(preset)
        return config.forward_half() if preset == "kitti" else config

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

    def reaching(self, reach_m: float) -> Config:
        """All round, rounded up to a whole grid. No weight depends on the range."""
        steps_m = (BEV_STRIDE * 2 * x for x in self.voxel_m[:2])
        x_m, y_m = (round(math.ceil(reach_m / x - 1e-6) * x, 6) for x in steps_m)
        low, high = (-x_m, -y_m, self.range_min_m[2]), (x_m, y_m, self.range_max_m[2])
        return self.model_copy(update={"range_min_m": low, "range_max_m": high})

    def with_anchors_for(self, boxes: Boxes) -> Config:
        anchors = (x.fitted_to(boxes.of_classes([x.label]).geometry) for x in self.anchors)
        return self.model_copy(update={"anchors": tuple(anchors)})

    def renamed(self, new_names: Mapping[str, str]) -> Config:
        anchors = (
            x.model_copy(update={"label": new_names.get(x.label, x.label)}) for x in self.anchors
        )
        return self.model_copy(update={"anchors": tuple(anchors)})

    def with_classes(self, classes: Sequence[str]) -> Config:
        """Known classes keep their anchors, and a new one takes the first class's."""
        known = {anchor.label: anchor for anchor in self.anchors}
        anchors = (
            known.get(name, self.anchors[0]).model_copy(update={"label": name}) for name in classes
        )
        return self.model_copy(update={"anchors": tuple(anchors)})


def preset_lineage(name: str) -> dict[Path, dict[str, Any]]:
    """A preset's file and its content, then those of the preset that it is based on."""
    presets = {path.stem: path for path in (TEMPLATES / "presets").glob("*.toml")}
    if name not in presets:
        raise HealLabelError(f"There is no preset {name!r}. Use {' or '.join(sorted(presets))}.")
    values = tomllib.loads(presets[name].read_text("utf-8"))
    base = values.pop("based_on", None)
    return {presets[name]: values} | (preset_lineage(base) if base else {})

"""Voxel set abstraction and the point head: the whole scene summed up at a few keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.arrays import Ints, Points
from heal_label.detection.pv_rcnn.config import BEV_STRIDE, Config
from heal_label.detection.pv_rcnn.kernels import kernels_for, voxels
from heal_label.detection.pv_rcnn.network.anchor_head import UNLIKELY_LOGIT
from heal_label.detection.pv_rcnn.network.ball_pooling import BallPooling
from heal_label.detection.pv_rcnn.network.bev import BevMap
from heal_label.detection.pv_rcnn.network.layers import dense_layer
from heal_label.detection.pv_rcnn.network.sparse import SparseTensor
from heal_label.detection.pv_rcnn.tensors import to_tensor


@dataclass(frozen=True)
class Keypoints:
    xyz: Tensor
    """(frames, keypoints, 3). The other tensors have a row for each keypoint of the batch."""
    gathered: Tensor
    """Features from the BEV map, the raw points and the four sparse stages, side by side."""
    fused: Tensor


class KeypointEncoder(nn.Module):
    def __init__(self, config: Config, bev_channels: int) -> None:
        super().__init__()
        self._count, self._min_count = config.keypoint_count, config.min_training_keypoints
        self._origin_m = np.array(config.range_min_m, np.float32)
        self._voxel_m = np.array(config.voxel_m, np.float32)
        self.SA_layers = nn.ModuleList(
            map(BallPooling, config.sparse_channels, config.voxel_pooling, strict=True)
        )
        self.SA_rawpoints = BallPooling(1, config.point_pooling)
        poolings = config.point_pooling, *config.voxel_pooling
        self.gathered_channels = bev_channels + sum(x.out_channels for x in poolings)
        self.vsa_point_feature_fusion = nn.Sequential(
            *dense_layer(self.gathered_channels, config.keypoint_channels)
        )

    def forward(
        self,
        clouds: Sequence[Points],
        stages: Sequence[SparseTensor],
        appearance_order: Ints,
        bev: BevMap,
    ) -> Keypoints:
        count = self._count
        if self.training:
            count = int(torch.randint(self._min_count, count + 1, ()))
        raw_points = to_tensor(np.concatenate(clouds), bev.values)
        starts = np.cumsum([0, *map(len, clouds)])
        xyz = raw_points[
            kernels_for(raw_points).farthest_points(raw_points[:, :3], starts, count), :3
        ]
        cells = (xyz - to_tensor(self._origin_m, xyz)) / to_tensor(self._voxel_m, xyz) / BEV_STRIDE
        parts = [
            bev.interpolate(cells[..., 0], cells[..., 1]),
            self.SA_rawpoints(raw_points, starts, xyz),
        ]
        for level, (pooling, stage) in enumerate(zip(self.SA_layers, stages, strict=True)):
            coordinates = voxels.coordinates(stage.keys)
            centres = (coordinates[:, :0:-1].astype(np.float32) + 0.5) * (self._voxel_m * 2**level)
            points = torch.cat([to_tensor(centres + self._origin_m, xyz), stage.features], dim=1)
            if level == 0:
                points = points.index_select(0, to_tensor(appearance_order, points))
            starts = np.searchsorted(coordinates[:, 0], np.arange(len(clouds) + 1))
            parts.append(pooling(points, starts, xyz))
        gathered = torch.cat(parts, dim=1)
        return Keypoints(xyz, gathered, self.vsa_point_feature_fusion(gathered))


class PointHead(nn.Module):
    """The logit of each keypoint lying on an object."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        output = nn.Linear(channels, 1)
        nn.init.constant_(output.bias, UNLIKELY_LOGIT / 2)
        self.cls_layers = nn.Sequential(
            *dense_layer(in_channels, channels), *dense_layer(channels, channels), output
        )

    def forward(self, keypoints: Keypoints) -> Tensor:
        logits: Tensor = self.cls_layers(keypoints.gathered)
        return logits.view(keypoints.xyz.shape[:2])

"""PV-RCNN's stages, put together."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from heal_label.arrays import Ints, Points
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.network.anchor_head import (
    AnchorHead,
    AnchorPredictions,
    anchor_grid,
)
from heal_label.detection.pv_rcnn.network.ball_pooling import PointNet
from heal_label.detection.pv_rcnn.network.bev import WHOLE, BevBackbone, BevMap
from heal_label.detection.pv_rcnn.network.keypoints import KeypointEncoder, Keypoints, PointHead
from heal_label.detection.pv_rcnn.network.roi_head import Refinements, RoiHead
from heal_label.detection.pv_rcnn.network.sparse import SparseTensor
from heal_label.detection.pv_rcnn.network.voxel_backbone import VoxelBackbone, voxelise


@dataclass(frozen=True)
class FirstStage:
    """What the voxels of a batch of clouds tell."""

    clouds: list[Points]
    appearance_order: Ints
    stages: list[SparseTensor]
    bev: BevMap
    anchors: AnchorPredictions


@dataclass(frozen=True)
class Encoding(FirstStage):
    """All that the network makes of them before it looks at any one proposal."""

    keypoints: Keypoints
    keypoint_logits: Tensor


class Network(nn.Module):
    anchor_grid: Tensor
    bev_dtype = torch.float32

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("anchor_grid", anchor_grid(config), persistent=False)
        self.backbone_3d = VoxelBackbone(config)
        self.pfe = KeypointEncoder(config, self.backbone_3d.bev_channels)
        self.backbone_2d = BevBackbone(config, self.backbone_3d.bev_channels)
        self.dense_head = AnchorHead(config)
        self.point_head = PointHead(self.pfe.gathered_channels, config.head_channels)
        self.roi_head = RoiHead(config)

    @property
    def device(self) -> torch.device:
        return self.dense_head.conv_cls.weight.device

    def set_mixed_precision(self, is_on: bool) -> None:
        """For the BEV network and large PointNets. Elsewhere, positions need every digit."""
        self.bev_dtype = torch.bfloat16 if is_on else torch.float32
        for module in self.modules():
            if isinstance(module, PointNet):
                module.is_mixed_precision = is_on

    def first_stage(self, clouds: Sequence[Points]) -> FirstStage | None:
        """None if a cloud has no point within the model's region, or if none has a voxel."""
        clouds = [cloud.compress(self.config.region.contains(cloud), axis=0) for cloud in clouds]
        if not all(map(len, clouds)):
            return None
        voxels = voxelise(clouds, self.config, self.anchor_grid)
        stages = self.backbone_3d(voxels.sparse)
        bev = BevMap.stack_heights(stages[-1], len(clouds))
        if not len(bev.values):
            return None
        return FirstStage(clouds, voxels.appearance_order, stages, bev, self.predict_anchors(bev))

    def encode(self, clouds: Sequence[Points]) -> Encoding | None:
        if (first := self.first_stage(clouds)) is None:
            return None
        keypoints = self.pfe(first.clouds, first.stages[:-1], first.appearance_order, first.bev)
        return Encoding(
            **vars(first), keypoints=keypoints, keypoint_logits=self.point_head(keypoints)
        )

    def predict_anchors(self, bev: BevMap) -> AnchorPredictions:
        # Camera-view frames fill half of an all-round map at most, and the rest teaches nothing.
        crop = bev.occupied_crop() if self.training and self.config.sees_all_round else WHOLE
        dense = bev.dense(crop)
        if self.bev_dtype != torch.float32:
            with torch.autocast(self.device.type, self.bev_dtype):
                dense = dense.to(self.bev_dtype, memory_format=torch.channels_last)
                features = self.backbone_2d(dense).float()
        else:
            # Not left channels last, where the CPU's BatchNorm loses three digits while training.
            features = self.backbone_2d(dense.contiguous())
        predictions: AnchorPredictions = self.dense_head(features, self.anchor_grid[crop])
        return predictions

    def refine(self, encoding: Encoding, rois: Tensor) -> Refinements:
        refinements: Refinements = self.roi_head(encoding.keypoints, encoding.keypoint_logits, rois)
        return refinements

"""PV-RCNN's stages, put together."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from heal_label.arrays import Points
from heal_label.detection.pv_rcnn.anchor_head import AnchorHead, AnchorPredictions, anchor_grid
from heal_label.detection.pv_rcnn.ball_pooling import PointNet
from heal_label.detection.pv_rcnn.bev import WHOLE, BevBackbone, BevMap
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.keypoints import KeypointEncoder, Keypoints, PointHead
from heal_label.detection.pv_rcnn.roi_head import Refinements, RoiHead
from heal_label.detection.pv_rcnn.sparse import SparseTensor
from heal_label.detection.pv_rcnn.voxel_backbone import VoxelBackbone, voxelise


@dataclass(frozen=True)
class Encoding:
    """All that the network makes of a batch of clouds before it looks at any one proposal."""

    stages: list[SparseTensor]
    bev: BevMap
    anchors: AnchorPredictions
    keypoints: Keypoints
    keypoint_logits: Tensor


class Network(nn.Module):
    is_mixed_precision = False

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.anchor_grid = config, anchor_grid(config)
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
        for module in self.modules():
            if isinstance(module, Network | PointNet):
                module.is_mixed_precision = is_on

    def encode(self, clouds: Sequence[Points]) -> Encoding | None:
        """None if a cloud has no point within the model's range."""
        clouds = [cloud[self.config.region.contains(cloud)] for cloud in clouds]
        if not all(map(len, clouds)):
            return None
        voxels = voxelise(clouds, self.config, self.device)
        stages = self.backbone_3d(voxels.sparse)
        bev = BevMap.stack_heights(stages[-1], len(clouds))
        if not len(bev.values):
            return None
        keypoints = self.pfe(clouds, stages[:-1], voxels.appearance_order, bev)
        anchors = self.predict_anchors(bev)
        return Encoding(stages, bev, anchors, keypoints, self.point_head(keypoints))

    def predict_anchors(self, bev: BevMap) -> AnchorPredictions:
        # Camera-view frames fill half of an all-round map at most, and the rest teaches nothing.
        crop = bev.occupied_crop() if self.training and self.config.sees_all_round else WHOLE
        dense = bev.dense(crop)
        if self.is_mixed_precision:
            with torch.autocast(self.device.type, torch.bfloat16):
                dense = dense.to(torch.bfloat16, memory_format=torch.channels_last)
                features = self.backbone_2d(dense).float()
        else:
            # Not left channels last, where the CPU's BatchNorm loses three digits while training.
            features = self.backbone_2d(dense.contiguous())
        predictions: AnchorPredictions = self.dense_head(features, self.anchor_grid[crop])
        return predictions

    def refine(self, encoding: Encoding, rois: Tensor) -> Refinements:
        refinements: Refinements = self.roi_head(encoding.keypoints, encoding.keypoint_logits, rois)
        return refinements

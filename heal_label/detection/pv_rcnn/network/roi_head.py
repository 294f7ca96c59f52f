"""The second stage: pool the keypoints on a grid in each proposal, then score and refine it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.network import box_coding
from heal_label.detection.pv_rcnn.network.ball_pooling import BallPooling
from heal_label.detection.pv_rcnn.network.keypoints import Keypoints
from heal_label.detection.pv_rcnn.network.layers import dense_layer

_FIRST_DROPOUT = 3


@dataclass(frozen=True)
class Refinements:
    """Each tensor is (frames, RoIs, ...)."""

    rois: Tensor
    logits: Tensor
    deltas: Tensor
    hidden: Tensor
    """After the first shared layer, and before any dropout."""

    @property
    def boxes(self) -> Tensor:
        return box_coding.decode_in_own_frame(self.deltas, self.rois)


class RoiHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        channels, self._grid = config.head_channels, config.roi_grid

        def two_layers(in_channels: int) -> list[nn.Module]:
            first, second = dense_layer(in_channels, channels), dense_layer(channels, channels)
            return [*first, nn.Dropout(config.dropout), *second]

        self.roi_grid_pool_layer = BallPooling(config.keypoint_channels, config.roi_pooling)
        pooled_channels = self._grid**3 * config.roi_pooling.out_channels
        self.shared_fc_layer = nn.Sequential(*two_layers(pooled_channels))
        self.cls_layers = nn.Sequential(*two_layers(channels), nn.Linear(channels, 1))
        regression = nn.Linear(channels, 7)
        nn.init.normal_(regression.weight, std=0.001)
        nn.init.zeros_(regression.bias)
        self.reg_layers = nn.Sequential(*two_layers(channels), regression)

    def pool(self, keypoints: Keypoints, keypoint_logits: Tensor, rois: Tensor) -> Tensor:
        """(frames × RoIs, grid points, channels), with z varying fastest over the grid."""
        steps = (torch.arange(self._grid, device=rois.device) + 0.5) / self._grid - 0.5
        grid_points = box_coding.place_in_boxes(torch.cartesian_prod(steps, steps, steps), rois)
        weighted = keypoints.fused * keypoint_logits.sigmoid().view(-1, 1)
        points = torch.cat([keypoints.xyz.flatten(0, 1), weighted], dim=1)
        starts = np.arange(len(rois) + 1) * keypoints.xyz.shape[1]
        pooled: Tensor = self.roi_grid_pool_layer(points, starts, grid_points.flatten(1, 2))
        return pooled.reshape(-1, self._grid**3, pooled.shape[1])

    def forward(self, keypoints: Keypoints, keypoint_logits: Tensor, rois: Tensor) -> Refinements:
        pooled = self.pool(keypoints, keypoint_logits, rois).mT.flatten(1)
        first = nn.Sequential(*list(self.shared_fc_layer)[:_FIRST_DROPOUT])
        shared = self.after_hidden(hidden := first(pooled))
        logits, deltas = self.cls_layers(shared).view(rois.shape[:2]), self.reg_layers(shared)
        return Refinements(rois, logits, deltas.view(rois.shape), hidden.view(*rois.shape[:2], -1))

    @property
    def after_hidden(self) -> nn.Sequential:
        return nn.Sequential(*list(self.shared_fc_layer)[_FIRST_DROPOUT:])

"""The first stage: a class, a box and a direction for each anchor, and the best as proposals."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.detection.pv_rcnn.config import Config, ProposalRule
from heal_label.detection.pv_rcnn.kernels import kernels_for
from heal_label.detection.pv_rcnn.network import box_coding

ANCHOR_YAWS_RAD = 0.0, 1.57
DIRECTION_OFFSET_RAD = 0.78539
"""Where the two direction bins meet: on the diagonal, where few objects point."""

UNLIKELY_LOGIT = -math.log(99)


def anchor_grid(config: Config) -> Tensor:
    """(y, x, class, rotation, 7)"""
    grid = np.empty((*config.bev_shape, len(config.anchors), len(ANCHOR_YAWS_RAD), 7), np.float32)
    for axis, count in enumerate(config.bev_shape[::-1]):
        low, high = config.range_min_m[axis], config.range_max_m[axis]
        inset = (high - low) / count / 2 if config.anchors_at_cell_centres else 0
        centres = np.linspace(low + inset, high - inset, count)
        grid[..., axis] = centres.reshape(-1, *[1] * (2 + axis))
    for index, anchor in enumerate(config.anchors):
        grid[:, :, index, :, 2] = anchor.bottom_m + anchor.size_m[2] / 2
        grid[:, :, index, :, 3:6] = anchor.size_m
    grid[..., 6] = ANCHOR_YAWS_RAD
    return torch.from_numpy(grid)


@dataclass(frozen=True)
class Proposals:
    """Each tensor is (frames, proposals, ...)."""

    boxes: Tensor
    class_logits: Tensor
    is_real: Tensor
    """False for those that only fill up a frame's row."""

    @property
    def logits(self) -> Tensor:
        return self.class_logits.amax(2)

    @property
    def class_ids(self) -> Tensor:
        return self.class_logits.argmax(2)


class PerAnchor(Protocol):
    """A (frames, anchors, values) tensor, or something that looks up rows as one would."""

    def __getitem__(self, frames_and_rows: tuple[int | Tensor, Tensor], /) -> Tensor: ...


@dataclass(frozen=True)
class AnchorPredictions:
    """Each tensor is (frames, anchors, ...), with the anchors in the order of `grid`."""

    grid: Tensor
    class_logits: Tensor
    deltas: PerAnchor
    direction_logits: PerAnchor
    features: Tensor | None = None
    """(frames, channels, y, x): the map that the head has read."""

    def boxes(self, frames: int | Tensor, rows: Tensor) -> Tensor:
        boxes = box_coding.decode(self.deltas[frames, rows], self.grid.reshape(-1, 7)[rows])
        axis_rad = (boxes[..., 6] - DIRECTION_OFFSET_RAD) % math.pi + DIRECTION_OFFSET_RAD
        boxes[..., 6] = axis_rad + math.pi * self.direction_logits[frames, rows].argmax(-1)
        return boxes

    @torch.no_grad()
    def propose(self, rule: ProposalRule) -> Proposals:
        # Much faster than a maximum along so short an axis.
        best = reduce(torch.maximum, self.class_logits.unbind(2))
        rows = best.topk(min(rule.candidates, best.shape[1])).indices
        frames = torch.arange(len(rows), device=rows.device)[:, None]
        boxes = self.boxes(frames, rows)
        kept = kernels_for(boxes).suppress(boxes, rule.max_iou, rule.kept)
        chosen = frames, kept.clamp(min=0)
        return Proposals(boxes[chosen], self.class_logits[frames, rows[chosen]], kept >= 0)


class AnchorHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        channels, classes = sum(config.bev_out_channels), len(config.anchors)
        self.per_cell = classes * len(ANCHOR_YAWS_RAD)
        self.conv_cls = nn.Linear(channels, self.per_cell * classes)
        self.conv_box = nn.Linear(channels, self.per_cell * 7)
        self.conv_dir_cls = nn.Linear(channels, self.per_cell * 2)
        nn.init.constant_(self.conv_cls.bias, UNLIKELY_LOGIT)
        nn.init.normal_(self.conv_box.weight, std=0.001)

    def joined(self) -> tuple[Tensor, Tensor]:
        """The weight and bias of the three layers as one, which reads the map only once."""
        layers = self.conv_cls, self.conv_box, self.conv_dir_cls
        return torch.cat([x.weight for x in layers]), torch.cat([x.bias for x in layers])

    @property
    def widths(self) -> list[int]:
        return [x.out_features for x in (self.conv_cls, self.conv_box, self.conv_dir_cls)]

    def forward(self, features: Tensor, grid: Tensor) -> AnchorPredictions:
        joined = nn.functional.linear(features.permute(0, 2, 3, 1), *self.joined())
        classes, deltas, directions = (
            x.reshape(len(x), -1, x.shape[-1] // self.per_cell)
            for x in joined.split(self.widths, dim=-1)
        )
        return AnchorPredictions(grid, classes, deltas, directions, features)

"""The bird's-eye-view map and the 2D network that reads it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.kernels import voxels
from heal_label.detection.pv_rcnn.network.sparse import SparseTensor
from heal_label.detection.pv_rcnn.tensors import to_tensor

type Crop = tuple[slice, slice]
"""Cells along y and along x."""

WHOLE: Crop = slice(None), slice(None)
_CROP_MARGIN_CELLS = 6
_CROP_STEP_CELLS = 8  # few distinct shapes, as PyTorch prepares a convolution anew for each


@dataclass(frozen=True)
class BevMap:
    """A mostly empty batch of maps: `rows[frame, y, x]` is a row of `values`, or -1 for zeros."""

    values: Tensor
    rows: Ints

    @staticmethod
    def stack_heights(sparse: SparseTensor, frame_count: int) -> BevMap:
        """Channel = feature × depth + z."""
        depth, height, width = sparse.shape
        frame, z, y, x = voxels.coordinates(sparse.keys).T
        cells, row_of_voxel = np.unique((frame * height + y) * width + x, return_inverse=True)
        rows = np.full((frame_count, height, width), -1, np.int32)
        rows.flat[cells] = np.arange(len(cells))
        features = sparse.features
        values = features.new_zeros(len(cells), depth, features.shape[1])
        values[to_tensor(row_of_voxel, features), to_tensor(z, features)] = features
        return BevMap(values.mT.flatten(1), rows)

    def dense(self, crop: Crop = WHOLE) -> Tensor:
        """(frames, channels, y, x). The crop must hold every value."""
        rows = self.rows[:, *crop]
        dense = self.values.new_zeros(rows.size, self.values.shape[1])
        dense.index_copy_(0, to_tensor(np.flatnonzero(rows >= 0), dense), self.values)
        return dense.view(*rows.shape, -1).permute(0, 3, 1, 2)

    def occupied_crop(self) -> Crop:
        def span(occupied: Ints, length: int) -> slice:
            start = (occupied.min() - _CROP_MARGIN_CELLS) // _CROP_STEP_CELLS
            stop = (occupied.max() + _CROP_MARGIN_CELLS) // _CROP_STEP_CELLS + 1
            return slice(max(start * _CROP_STEP_CELLS, 0), min(stop * _CROP_STEP_CELLS, length))

        _, y, x = np.nonzero(self.rows >= 0)
        return span(y, self.rows.shape[1]), span(x, self.rows.shape[2])

    def interpolate(self, x: Tensor, y: Tensor) -> Tensor:
        """Bilinear samples at (frames, N) positions in cells, as (frames × N, channels)."""
        cells, frame = to_tensor(self.rows, x), torch.arange(len(x), device=x.device)[:, None]
        (x0, x1), (y0, y1) = (
            [(position.floor() + step).clamp(0, length - 1) for step in (0, 1)]
            for position, length in ((x, cells.shape[2]), (y, cells.shape[1]))
        )
        # As in OpenPCDet the weights come from the clamped corners, so edges read as zero.
        corners = [
            (cells[frame, row.long(), column.long()], y_weight * x_weight)
            for row, y_weight in ((y0, y1 - y), (y1, y - y0))
            for column, x_weight in ((x0, x1 - x), (x1, x - x0))
        ]
        rows, weights = (torch.stack(part, -1).view(-1, 4) for part in zip(*corners, strict=True))
        return nn.functional.embedding_bag(
            rows.clamp(min=0), self.values, per_sample_weights=weights * (rows >= 0), mode="sum"
        )


def _normalised(layer: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [layer, nn.BatchNorm2d(layer.out_channels, eps=1e-3), nn.ReLU(inplace=True)]


class BevBackbone(nn.Module):
    """Two blocks, at full and at half resolution, whose outputs are joined at full resolution."""

    def __init__(self, config: Config, in_channels: int) -> None:
        super().__init__()
        self.blocks, self.deblocks = nn.ModuleList(), nn.ModuleList()
        for stride, depth, channels, out_channels in zip(
            (1, 2), config.bev_depths, config.bev_channels, config.bev_out_channels, strict=True
        ):
            # OpenPCDet pads in a layer of its own, and its parameter names count that layer.
            layers: list[nn.Module] = [nn.Identity()]
            layers += _normalised(nn.Conv2d(in_channels, channels, 3, stride, 1, bias=False))
            for _ in range(depth):
                layers += _normalised(nn.Conv2d(channels, channels, 3, 1, 1, bias=False))
            self.blocks.append(nn.Sequential(*layers))
            upsample = nn.ConvTranspose2d(channels, out_channels, stride, stride, bias=False)
            self.deblocks.append(nn.Sequential(*_normalised(upsample)))
            in_channels = channels

    def forward(self, dense: Tensor) -> Tensor:
        outputs = []
        for block, deblock in zip(self.blocks, self.deblocks, strict=True):
            dense = block(dense)
            outputs.append(deblock(dense))
        return torch.cat(outputs, dim=1)

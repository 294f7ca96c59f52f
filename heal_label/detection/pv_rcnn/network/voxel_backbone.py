"""From points to voxels, and through four sparse stages to the input of the BEV network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from heal_label.arrays import Ints, Points
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.kernels import voxels
from heal_label.detection.pv_rcnn.network.sparse import KernelShape, SparseBlock, SparseTensor
from heal_label.detection.pv_rcnn.tensors import to_tensor

POINT_CHANNELS = 4
_DOWNSAMPLING = KernelShape(), KernelShape(), KernelShape(padding=(0, 1, 1))
_FLATTENING = KernelShape(size=(3, 1, 1), stride=(2, 1, 1), padding=(0, 0, 0))


@dataclass(frozen=True)
class Voxels:
    sparse: SparseTensor
    appearance_order: Ints
    """The rows in the order in which their first points came. Ball queries depend on it."""


def voxelise(clouds: Sequence[Points], config: Config, beside: torch.Tensor) -> Voxels:
    grid = np.array(config.range_min_m), np.array(config.voxel_m), config.grid_shape
    keys, means, first_points = [], [], []
    for frame, cloud in enumerate(clouds):
        frame_keys, mean, first = voxels.voxelise(cloud, frame, *grid, config.points_per_voxel)
        keys.append(frame_keys)
        means.append(mean)
        first_points.append(first + (frame << 32))
    features = to_tensor(np.concatenate(means), beside)
    sparse = SparseTensor(features, np.concatenate(keys), _sparse_shape(config))
    return Voxels(sparse, np.argsort(np.concatenate(first_points)))


def _sparse_shape(config: Config) -> voxels.Zyx:
    depth, height, width = config.grid_shape
    return depth + 1, height, width  # OpenPCDet's extra layer, so that two remain at the end


class VoxelBackbone(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        channels = config.sparse_channels
        self.conv_input = SparseBlock(POINT_CHANNELS, channels[0])
        self.conv1 = nn.Sequential(SparseBlock(channels[0], channels[0]))
        self.conv2, self.conv3, self.conv4 = (
            nn.Sequential(
                SparseBlock(before, after, window),
                SparseBlock(after, after),
                SparseBlock(after, after),
            )
            for before, after, window in zip(channels, channels[1:], _DOWNSAMPLING, strict=False)
        )
        self.conv_out = SparseBlock(channels[3], config.sparse_out_channels, _FLATTENING)

        shape = _sparse_shape(config)
        for window in (*_DOWNSAMPLING, _FLATTENING):
            shape = window.out_shape(shape)
        self.bev_channels = config.sparse_out_channels * shape[0]

    def forward(self, sparse: SparseTensor) -> list[SparseTensor]:
        """The output of each of the four stages, then the flattened one."""
        sparse = self.conv_input(sparse)
        stages = (self.conv1, self.conv2, self.conv3, self.conv4, self.conv_out)
        return [sparse := stage(sparse) for stage in stages]

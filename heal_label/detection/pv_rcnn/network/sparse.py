"""Sparse 3D convolution, with spconv's arithmetic and its kernel layout."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.kernels import kernels_for, voxels
from heal_label.detection.pv_rcnn.kernels.voxels import Zyx
from heal_label.detection.pv_rcnn.tensors import to_tensor

_SUBMANIFOLD = (3, 3, 3), (1, 1, 1), (1, 1, 1)


@dataclass(frozen=True)
class KernelShape:
    """Size, stride and padding of a kernel that may put output where there was no input."""

    size: Zyx = (3, 3, 3)
    stride: Zyx = (2, 2, 2)
    padding: Zyx = (1, 1, 1)

    def out_shape(self, shape: Zyx) -> Zyx:
        axes = zip(shape, self.size, self.stride, self.padding, strict=True)
        z, y, x = ((length + 2 * pad - size) // stride + 1 for length, size, stride, pad in axes)
        return z, y, x


@dataclass(frozen=True)
class SparseTensor:
    """A row of features for each occupied cell of a batch of grids, in ascending key order."""

    features: Tensor
    keys: Ints
    shape: Zyx
    own_table: Tensor | None = field(default=None, repr=False)
    """The 3×3×3 table from these cells to themselves, once some layer has needed it."""

    def layout_after(self, window: KernelShape | None) -> tuple[SparseTensor, Tensor]:
        """The cells that a convolution writes, and its table. With no window they stay these."""
        if window is None:
            table = self.own_table
            if table is None:
                table = self._table_to(self.keys, *_SUBMANIFOLD)
            return replace(self, own_table=table), table
        geometry = window.size, window.stride, window.padding
        shape = window.out_shape(self.shape)
        keys = voxels.strided_keys(self.keys, *geometry, shape)
        return SparseTensor(self.features, keys, shape), self._table_to(keys, *geometry)

    def _table_to(self, out_keys: Ints, *geometry: Zyx) -> Tensor:
        keys, wanted = (to_tensor(x, self.features) for x in (self.keys, out_keys))
        return kernels_for(keys).neighbour_table(keys, wanted, *geometry)


class SparseConv(nn.Module):
    """Holds the (out, z, y, x, in) kernel, and applies it through a table."""

    def __init__(self, in_channels: int, out_channels: int, size: Zyx) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(out_channels, *size, in_channels))
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))

    @property
    def taps(self) -> Tensor:
        """The kernel as (taps, in, out)."""
        return self.weight.flatten(1, 3).permute(1, 2, 0)

    def forward(self, features: Tensor, table: Tensor) -> Tensor:
        out: Tensor = _Convolution.apply(features, self.taps, table)
        return out


class SparseBlock(nn.Sequential):
    """Convolution, BatchNorm and ReLU. Without a window, the occupied cells stay the same."""

    def __init__(
        self, in_channels: int, out_channels: int, window: KernelShape | None = None
    ) -> None:
        super().__init__(
            SparseConv(in_channels, out_channels, (window or KernelShape()).size),
            nn.BatchNorm1d(out_channels, eps=1e-3),
        )
        self.window = window

    def forward(self, sparse: SparseTensor) -> SparseTensor:
        convolution, norm = self
        out, table = sparse.layout_after(self.window)
        return replace(out, features=norm(convolution(sparse.features, table)).relu_())


def _convolve(features: Tensor, taps: Tensor, table: Tensor) -> Tensor:
    kernels, no_bias = kernels_for(features), features.new_zeros(1, taps.shape[2])
    return kernels.convolve(features, table, kernels.pack(taps), no_bias, -math.inf)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, taps: Tensor, table: Tensor) -> Tensor:
        context.save_for_backward(features, taps, table)
        return _convolve(features, taps, table)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None]:
        features, taps, table = context.saved_tensors
        kernels, gradient, of_features = kernels_for(features), gradients[0].contiguous(), None
        if context.needs_input_grad[0]:
            of_features = _convolve(
                gradient, taps.mT, kernels.transpose_table(table, len(features))
            )
        return of_features, kernels.weight_gradient(features, table, gradient), None

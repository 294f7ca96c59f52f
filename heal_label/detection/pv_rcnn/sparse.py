"""Sparse 3D convolution, with spconv's arithmetic and its kernel layout."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.kernels import products, voxels
from heal_label.detection.pv_rcnn.kernels.voxels import Triple
from heal_label.detection.pv_rcnn.tensors import to_array, to_tensor

_SUBMANIFOLD = (3, 3, 3), (1, 1, 1), (1, 1, 1)


@dataclass(frozen=True)
class Window:
    """Size, stride and padding of a kernel that may put output where there was no input."""

    size: Triple = (3, 3, 3)
    stride: Triple = (2, 2, 2)
    padding: Triple = (1, 1, 1)

    def out_shape(self, shape: Triple) -> Triple:
        axes = zip(shape, self.size, self.stride, self.padding, strict=True)
        z, y, x = ((length + 2 * pad - size) // stride + 1 for length, size, stride, pad in axes)
        return z, y, x


@dataclass(frozen=True)
class SparseTensor:
    """A row of features for each occupied cell of a batch of grids, in ascending key order."""

    features: Tensor
    keys: Ints
    shape: Triple
    own_table: Ints | None = field(default=None, repr=False)
    """The 3×3×3 table from these cells to themselves, once some layer has needed it."""

    def layout_after(self, window: Window | None) -> tuple[SparseTensor, Ints]:
        """The cells that a convolution writes, and its table. With no window they stay these."""
        if window is None:
            table = self.own_table
            if table is None:
                table = voxels.neighbour_table(self.keys, self.keys, *_SUBMANIFOLD)
            return replace(self, own_table=table), table
        geometry = window.size, window.stride, window.padding
        shape = window.out_shape(self.shape)
        keys = voxels.strided_keys(self.keys, *geometry, shape)
        table = voxels.neighbour_table(self.keys, keys, *geometry)
        return SparseTensor(self.features, keys, shape), table


class SparseConv(nn.Module):
    """Holds the (out, z, y, x, in) kernel, and applies it through a table."""

    def __init__(self, in_channels: int, out_channels: int, size: Triple) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(out_channels, *size, in_channels))
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))

    @property
    def taps(self) -> Tensor:
        """The kernel as (taps, in, out)."""
        return self.weight.flatten(1, 3).permute(1, 2, 0)

    def forward(self, features: Tensor, table: Ints) -> Tensor:
        convolve = _CpuConvolution.apply if features.is_cpu else convolve_on_any_device
        out: Tensor = convolve(features, self.taps, table)
        return out


class SparseBlock(nn.Sequential):
    """Convolution, BatchNorm and ReLU. Without a window, the occupied cells stay the same."""

    def __init__(self, in_channels: int, out_channels: int, window: Window | None = None) -> None:
        super().__init__(
            SparseConv(in_channels, out_channels, (window or Window()).size),
            nn.BatchNorm1d(out_channels, eps=1e-3),
        )
        self.window = window

    def forward(self, sparse: SparseTensor) -> SparseTensor:
        convolution, norm = self
        out, table = sparse.layout_after(self.window)
        return replace(out, features=norm(convolution(sparse.features, table)).relu_())


def convolve_on_any_device(features: Tensor, taps: Tensor, table: Ints) -> Tensor:
    out = features.new_zeros(len(table), taps.shape[2])
    for inputs, weight in zip(table.T, taps, strict=True):
        outputs = np.flatnonzero(inputs >= 0)
        gathered = features.index_select(0, to_tensor(inputs[outputs], features))
        out.index_add_(0, to_tensor(outputs, features), gathered @ weight)
    return out


def _convolve_on_cpu(features: Tensor, taps: Tensor, table: Ints) -> Tensor:
    out = features.new_empty(len(table), taps.shape[2])
    no_bias = np.zeros((1, taps.shape[2]), np.float32)
    packed = products.pack(to_array(taps))
    products.convolve(out.numpy(), to_array(features), table, packed, no_bias, -math.inf)
    return out


class _CpuConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, taps: Tensor, table: Ints) -> Tensor:
        context.save_for_backward(features, taps)
        context.table = table
        return _convolve_on_cpu(features, taps, table)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None]:
        features, taps = context.saved_tensors
        gradient = gradients[0].contiguous()
        of_taps, of_features = torch.zeros(torch.get_num_threads(), *taps.shape), None
        products.add_weight_gradient(
            of_taps.numpy(), to_array(features), context.table, to_array(gradient)
        )
        if context.needs_input_grad[0]:
            table = products.transpose_table(context.table, len(features))
            of_features = _convolve_on_cpu(gradient, taps.mT, table)
        return of_features, of_taps.sum(0), None

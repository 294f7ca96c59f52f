"""A layer and the BatchNorm after it, as the one affine map that they are at inference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.arrays import Floats, Ints
from heal_label.detection.pv_rcnn.kernels import products
from heal_label.detection.pv_rcnn.tensors import to_array


def fold(weight: Tensor, norm: nn.Module) -> tuple[Floats, Floats]:
    """For a weight with its output channels last: the new weight, and a (1, out) bias."""
    assert isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d)
    assert norm.running_mean is not None
    assert norm.running_var is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return to_array(weight * scale), to_array(norm.bias - norm.running_mean * scale)[None]


def new_rows(count: int, channels: int) -> Floats:
    """Uninitialised, and aligned so that no vector of the kernels straddles two cache lines."""
    return torch.empty(count, channels).numpy()


@dataclass(frozen=True)
class TableLayer:
    """A convolution through a table, with its bias and usually a ReLU."""

    packed: Floats
    bias: Floats
    floor: float

    @staticmethod
    def of(taps: Floats, bias: Floats, relu: bool = True) -> TableLayer:
        return TableLayer(products.pack(taps), bias, 0.0 if relu else -np.inf)

    def __call__(
        self, features: Floats, table: Ints | None = None, out: Floats | None = None
    ) -> Floats:
        """With no table, each output row reads the input row of the same number."""
        table = np.arange(len(features), dtype=np.int32)[:, None] if table is None else table
        out = new_rows(len(table), self.bias.shape[1]) if out is None else out
        products.convolve(out, features, table, self.packed, self.bias, self.floor)
        return out

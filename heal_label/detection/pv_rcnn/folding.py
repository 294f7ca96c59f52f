"""A layer and the BatchNorm after it, as the one affine map that they are at inference."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from heal_label.detection.pv_rcnn.kernels import kernels_for


def fold(weight: Tensor, norm: nn.Module) -> tuple[Tensor, Tensor]:
    """For a weight with its output channels last: the new weight, and a (1, out) bias."""
    assert isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d)
    assert norm.running_mean is not None
    assert norm.running_var is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return weight * scale, (norm.bias - norm.running_mean * scale)[None]


@dataclass(frozen=True)
class TableLayer:
    """A convolution through a table, with its bias and usually a ReLU."""

    packed: Tensor
    bias: Tensor
    floor: float

    @staticmethod
    def of(taps: Tensor, bias: Tensor, relu: bool = True) -> TableLayer:
        return TableLayer(kernels_for(taps).pack(taps), bias, 0.0 if relu else -torch.inf)

    def __call__(self, features: Tensor, table: Tensor | None = None) -> Tensor:
        """With no table, each output row reads the input row of the same number."""
        if table is None:
            table = torch.arange(len(features), dtype=torch.int32, device=features.device)[:, None]
        return kernels_for(features).convolve(features, table, self.packed, self.bias, self.floor)

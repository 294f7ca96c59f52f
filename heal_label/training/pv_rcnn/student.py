"""HINTED's mixed-density student. It helps to train a network, and is no part of the model."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from heal_label.detection.sample import Sample

_NEAR_M, _KEPT_SHARE = 30, 0.4
_STRIDES = 1, 2, 4
_FIRST_LOGITS = 2.0, -2.0, -2.0  # the head has learnt to read the finest scale


def thinned(sample: Sample, random: np.random.Generator) -> Sample:
    """Its near objects have as few points as far ones."""
    points = sample.points
    is_far = np.hypot(points[:, 0], points[:, 1]) >= _NEAR_M
    return replace(sample, points=points[is_far | (random.random(len(points)) < _KEPT_SHARE)])


class Fusion(nn.Module):
    """A weighted mean of a frame's BEV features at three scales and two densities."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList()
        for logit in _FIRST_LOGITS * 2:
            self.gates.append(gate := nn.Linear(channels, 1))
            nn.init.zeros_(gate.weight)
            nn.init.constant_(gate.bias, logit)

    def forward(self, dense: Tensor, thin: Tensor) -> Tensor:
        """All three are (frames, channels, y, x)."""
        maps = [F.avg_pool2d(x, y, ceil_mode=True) for x in (dense, thin) for y in _STRIDES]
        gated = zip(self.gates, maps, strict=True)
        weights = torch.stack([gate(x.mean((2, 3))).sigmoid() for gate, x in gated])
        shares = (weights / weights.sum(0))[..., None, None]
        # The two densities of a scale are added before they are enlarged.
        parts = [x * share for x, share in zip(maps, shares, strict=True)]
        scales = map(torch.add, parts[: len(_STRIDES)], parts[len(_STRIDES) :], strict=True)
        return sum((F.interpolate(x, dense.shape[2:]) for x in scales), torch.zeros_like(dense))

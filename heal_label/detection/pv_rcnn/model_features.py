"""What the strategies read inside the second stage. It sees only the model's own proposals."""

import math
from functools import cache, lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from heal_label.detection.detector import ModelFeatures
from heal_label.detection.pv_rcnn.network.roi_head import RoiHead
from heal_label.detection.pv_rcnn.tensors import to_array

_PASSES, _DROPOUT = 5, 0.3  # as in the CRB toolbox
_SKETCH = 256


@torch.inference_mode(False)
@torch.enable_grad()
def features_from(head: RoiHead, hidden: Tensor, class_logits: Tensor) -> ModelFeatures:
    """From each proposal's first shared layer, and the first stage's logits of each kept box."""
    hidden = hidden.clone()
    masks = iter(_kept((_PASSES + 1) * len(hidden), hidden.shape[1], hidden.device))

    def dropped(rows: Tensor) -> Tensor:
        return torch.where(next(masks), rows, 0) / (1 - _DROPOUT)

    def through(layers: nn.Sequential, rows: Tensor) -> Tensor:
        for layer in layers:
            rows = dropped(rows) if isinstance(layer, nn.Dropout) else layer(rows)
        return rows

    # One pass more: the mean of the others stands in for its labels.
    second, *rest = list(head.after_hidden)[1:]
    inputs = dropped(hidden.repeat(_PASSES + 1, 1))
    outputs = second(inputs).detach().requires_grad_()
    shared = nn.Sequential(*rest)(outputs)
    logits, deltas = (
        through(x, shared).view(_PASSES + 1, len(hidden), -1)
        for x in (head.cls_layers, head.reg_layers)
    )
    confidences, residuals = logits[1:].detach().sigmoid(), deltas[1:].detach()
    loss = F.binary_cross_entropy_with_logits(logits[0], confidences.mean(0))
    (slopes,) = torch.autograd.grad(loss + F.smooth_l1_loss(deltas[0], residuals.mean(0)), outputs)

    with torch.no_grad():
        # The layer's gradient is a sum of outer products, whose factors can be projected apart.
        of_slopes, of_inputs = _projections(hidden.shape[1], hidden.device)
        gradient = (slopes[: len(hidden)] @ of_slopes * (inputs[: len(hidden)] @ of_inputs)).sum(0)
        features, shares = head.after_hidden(hidden), class_logits.softmax(1)
        return ModelFeatures(
            entropy=float(torch.special.entr(shares).sum() / max(len(shares), 1)),
            variance=float(confidences.var(0).mean() + residuals.var(0).mean()),
            embedding=to_array(torch.cat([features.mean(0), features.amax(0)])),
            gradient=to_array(gradient) / math.sqrt(_SKETCH),
        )


@lru_cache(maxsize=8)
def _kept(rows: int, channels: int, device: torch.device) -> Tensor:
    """For each of the head's three dropouts. Drawn on the CPU, so that all devices agree."""
    chances = torch.rand(3, rows, channels, generator=torch.Generator().manual_seed(0))
    return (chances >= _DROPOUT).to(device)


@cache
def _projections(channels: int, device: torch.device) -> Tensor:
    return torch.randn(2, channels, _SKETCH, generator=torch.Generator().manual_seed(0)).to(device)

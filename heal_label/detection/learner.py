"""One step of gradient descent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.detection.example import Example
from heal_label.detection.pasting import Bank
from heal_label.errors import TrainingError

type Loss = Callable[[Bank | None, Sequence[Example], np.random.Generator], Tensor | None]
"""Of a batch before its augmentation. None if there is nothing in it to learn from."""

_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 10.0


@dataclass(frozen=True)
class Step:
    batch: Sequence[Example]
    seed: Sequence[int]
    rate: float
    norm_momentum: float


class Learner(nn.Module):
    def __init__(self, modules: Sequence[nn.Module], loss_of: Loss) -> None:
        super().__init__()
        self.parts, self._loss_of = nn.ModuleList(modules), loss_of
        self.optimiser = torch.optim.AdamW(
            self.parameters(), betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
        )

    def learn(self, bank: Bank | None, step: Step) -> bool:
        """Whether there was anything to learn."""
        if (loss := self.loss(bank, step)) is not None:
            self.descend(loss, step)
        return loss is not None

    def loss(self, bank: Bank | None, step: Step) -> Tensor | None:
        random = np.random.default_rng(step.seed)
        torch.manual_seed(random.integers(2**63))
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = step.norm_momentum
        return self._loss_of(bank, step.batch, random)

    def descend(self, loss: Tensor, step: Step) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        require_finite(loss + nn.utils.clip_grad_norm_(self.parameters(), _MAX_GRADIENT_NORM))
        self.optimiser.param_groups[0]["lr"] = step.rate
        self.optimiser.step()


def require_finite(*tensors: Tensor) -> None:
    if not all(x.isfinite().all() for x in tensors):
        raise TrainingError(
            "Training diverged, and the current model stays. Lower the learning rate."
        )

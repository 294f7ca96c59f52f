"""One step of gradient descent."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.detection.sample import Sample
from heal_label.errors import TrainingError
from heal_label.training.gt_sampling import GtDatabase

type Loss = Callable[[GtDatabase | None, Sequence[Sample], np.random.Generator], Tensor | None]
"""Of a batch before its augmentation. None if there is nothing in it to learn from."""

_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 10.0


@dataclass(frozen=True)
class Step:
    batch: Sequence[Sample]
    seed: Sequence[int]
    rate: float
    norm_momentum: float


class Learner(nn.Module):
    def __init__(self, modules: Sequence[nn.Module], loss_of: Loss) -> None:
        super().__init__()
        self.parts, self._loss_of = nn.ModuleList(modules), loss_of
        self._most_at_once = sys.maxsize
        self.optimiser = torch.optim.AdamW(
            self.parameters(), betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
        )

    def learn(self, bank: GtDatabase | None, step: Step) -> bool:
        """Whether there was anything to learn."""
        while True:
            try:
                return self._learn_in_parts(bank, step)
            except torch.OutOfMemoryError:
                if (count := min(self._most_at_once, len(step.batch))) == 1:
                    raise
                self._most_at_once = count // 2

    def _learn_in_parts(self, bank: GtDatabase | None, step: Step) -> bool:
        """A batch that is too large for the GPU's memory adds up its gradient from parts."""
        self.optimiser.zero_grad()
        losses, size = [], min(self._most_at_once, len(step.batch))
        for number, part in enumerate(batched(step.batch, size)):
            seed = [*step.seed, number] if number else step.seed
            if (loss := self.loss(bank, replace(step, batch=part, seed=seed))) is not None:
                (loss * (len(part) / len(step.batch))).backward()
                losses.append(loss.detach())
        if losses:
            self._update(torch.stack(losses).sum(), step)
        return bool(losses)

    def loss(self, bank: GtDatabase | None, step: Step) -> Tensor | None:
        random = np.random.default_rng(step.seed)
        torch.manual_seed(random.integers(2**63))
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = step.norm_momentum
        return self._loss_of(bank, step.batch, random)

    def descend(self, loss: Tensor, step: Step) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        self._update(loss, step)

    def _update(self, loss: Tensor, step: Step) -> None:
        require_finite(loss + nn.utils.clip_grad_norm_(self.parameters(), _MAX_GRADIENT_NORM))
        self.optimiser.param_groups[0]["lr"] = step.rate
        self.optimiser.step()


def require_finite(*tensors: Tensor) -> None:
    if not all(x.isfinite().all() for x in tensors):
        raise TrainingError(
            "Training diverged, and the current model stays. Lower the learning rate."
        )

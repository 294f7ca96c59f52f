"""What a training learns from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from heal_label.detection.sample import Sample
from heal_label.training.gt_sampling import GtDatabase

if TYPE_CHECKING:
    from torch import nn


class Dataset:
    """Samples as they were labelled, and the objects to paste into them."""

    def __init__(self, samples: Sequence[Sample], bank: GtDatabase | None = None) -> None:
        self.samples, self.bank = samples, bank
        self.memory: dict[str, Any] = {}
        """Tensors and numbers, which an interrupted training gets back."""

    def __len__(self) -> int:
        return len(self.samples)

    def sample(self, index: int) -> Sample:
        return self.samples[index]

    def follow(self, network: nn.Module, done: float) -> None:
        """Before each step, with the share of the training that is behind it."""

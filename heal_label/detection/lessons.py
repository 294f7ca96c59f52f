"""What a training learns from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from heal_label.detection.example import Example
from heal_label.detection.pasting import Bank

if TYPE_CHECKING:
    from torch import nn


class Lessons:
    """Examples as they were labelled, and the objects to paste into them."""

    def __init__(self, examples: Sequence[Example], bank: Bank | None = None) -> None:
        self.examples, self.bank = examples, bank
        self.memory: dict[str, Any] = {}
        """Tensors and numbers, which an interrupted training gets back."""

    def __len__(self) -> int:
        return len(self.examples)

    def example(self, index: int) -> Example:
        return self.examples[index]

    def follow(self, network: nn.Module, done: float) -> None:
        """Before each step, with the share of the training that is behind it."""

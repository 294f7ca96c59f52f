"""The settings of one training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainConfig:
    """How to train: Adam on a one-cycle schedule that peaks at `learning_rate`."""

    epochs: int
    learning_rate: float
    batch_size: int = 2
    seed: int = 0
    minutes: float = 0
    """Unless it is 0, this takes the place of `epochs`."""
    steps: int = 0
    """And so does this, which costs the same however many frames there are."""
    student: bool = False
    """Learn each frame a second time, with its near points thinned."""
    fusion: bool = False
    """And a third time, from a mixture of the two's features."""
    processes: int = 1
    """Each has a GPU of its own or a share of the cores, and takes `batch_size` frames a step."""

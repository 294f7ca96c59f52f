"""How long work reports on itself, without knowing who is watching."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Protocol


class Activity(StrEnum):
    """The work that `serve` must tell apart. Each value is also the description that is shown."""

    ADDING = "Adding"
    RESCORING = "Rescoring"
    TRAINING = "Training"


class Progress(Protocol):
    """Yields the items unchanged, and may show how far the caller has come."""

    def __call__[Item](self, items: Sequence[Item], description: str, /) -> Iterable[Item]: ...


def silent[Item](items: Sequence[Item], description: str, /) -> Iterable[Item]:
    return items

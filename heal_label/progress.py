"""How long work reports on itself, without knowing who is watching."""

from collections.abc import Iterable, Sequence
from typing import Protocol


class Progress(Protocol):
    """Yields the items unchanged, and may show how far the caller has come."""

    def __call__[Item](self, items: Sequence[Item], description: str, /) -> Iterable[Item]: ...


def silent[Item](items: Sequence[Item], description: str, /) -> Iterable[Item]:
    return items

"""A sequence too large to hold in memory."""

from collections.abc import Callable, Sequence
from typing import Any


class LazySequence[Item](Sequence[Item]):
    """Makes each item from its key whenever it is asked for."""

    def __init__[Key](self, make: Callable[[Key], Item], keys: Sequence[Key]) -> None:
        self._make: Callable[[Any], Item] = make
        self._keys: Sequence[Any] = keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: int) -> Item:  # type: ignore[override]  # no slices
        return self._make(self._keys[index])

"""A sequence too large to hold in memory."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class LazySequence(Sequence[_Item], Generic[_Item]):
    """Makes each item from its key whenever it is asked for."""

    def __init__(self, make: Callable[[_Key], _Item], keys: Sequence[_Key]) -> None:
        self._make: Callable[[Any], _Item] = make
        self._keys: Sequence[Any] = keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: int) -> _Item:  # type: ignore[override]  # no slices
        return self._make(self._keys[index])

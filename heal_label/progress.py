"""How long work reports on itself, without knowing who is watching."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

_Item = TypeVar("_Item")


class Progress(Protocol):
    """Yields the items unchanged, and may show how far the caller has come."""

    def __call__(self, items: Sequence[_Item], description: str, /) -> Iterable[_Item]: ...


def silent(items: Sequence[_Item], description: str, /) -> Iterable[_Item]:
    return items

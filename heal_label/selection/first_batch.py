"""Choosing frames when there is no model to ask."""

from collections.abc import Sequence
from typing import TypeVar

_Frame = TypeVar("_Frame")


def spread_out(recording: Sequence[_Frame]) -> list[_Frame]:
    """The frames in an order that keeps halving the gaps, as neighbours are much alike."""
    bits = len(recording).bit_length()
    order = sorted(range(len(recording)), key=lambda index: f"{index:0{bits}b}"[::-1])
    return [recording[index] for index in order]

"""Orders of frames of which any first few are a fair sample."""

import hashlib
from collections.abc import Sequence


def spread_out[Frame](recording: Sequence[Frame]) -> list[Frame]:
    """The frames in an order that keeps halving the gaps, as neighbours are much alike."""
    bits = len(recording).bit_length()
    order = sorted(range(len(recording)), key=lambda index: f"{index:0{bits}b}"[::-1])
    return [recording[index] for index in order]


def lot_of(frame: str, seed: int | str) -> bytes:
    """A frame's place in a random order, which no other frame's coming or going changes."""
    return hashlib.blake2b(f"{seed} {frame}".encode(), digest_size=8).digest()

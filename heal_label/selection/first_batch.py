"""Choosing frames when there is no model to ask."""

from collections.abc import Sequence


def spread_out(recording: Sequence[str], count: int) -> list[str]:
    """All the frames, beginning with `count` evenly spaced ones, as neighbours are much alike."""
    count = min(count, len(recording))
    chosen = [recording[(2 * step + 1) * len(recording) // (2 * count)] for step in range(count)]
    return list(dict.fromkeys([*chosen, *recording]))

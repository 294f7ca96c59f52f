"""How large an input may be. Each is checked before the memory for it is taken."""

from heal_label.errors import HealLabelError

POINTS = 10_000_000
BOXES = 5_000
MAGNITUDE = 1e9
"""Of a coordinate. No place on Earth is so far away, so anything more stands for "invalid"."""

CLOUD_BYTES = 2**30
TEXT_BYTES = 2**24
"""One frame's labels or calibration, a list of names, or the settings."""
COLLECTION_BYTES = 2**31
"""The labels of many frames in one file. The largest table of nuScenes has 1.3 GB."""
BAG_MEMORY_BYTES = 2**31

UNPACKED_BYTES = 2**38
ARCHIVE_FILES = 1_000_000
ARCHIVE_RATIO = 200
"""Of unpacked to packed size. Point clouds reach 2 to 10."""


def require_within(limit: int, amount: int, unit: str, place: object) -> None:
    if amount > limit:
        raise HealLabelError(
            f"{place} has {amount:,} {unit}, and the limit is {limit:,}. Split it, or leave it out."
        )

"""Point-cloud files: KITTI's `.bin`, four float32 values a point."""

from pathlib import Path

import numpy as np

from heal_label.arrays import Points, finite_only
from heal_label.errors import HealLabelError

SUFFIX = ".bin"
_BYTES_PER_POINT = 16


def read_points(path: Path | str) -> Points:
    """(N, 4) float32: x, y, z and intensity in 0..1, without the returns that are not finite."""
    return parse_points(read_bytes(Path(path)), Path(path))


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise HealLabelError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def parse_points(content: bytes, path: Path) -> Points:
    """`path` only names the file in errors."""
    if not content:
        raise HealLabelError(f"{path} is empty. Copy it again, or leave it out.")
    if len(content) % _BYTES_PER_POINT:
        raise HealLabelError(
            f"{path} is cut short, or is not a KITTI scan: its {len(content)} bytes are not a "
            f"whole number of {_BYTES_PER_POINT}-byte points. Copy it again, or leave it out."
        )
    points = finite_only(np.frombuffer(content, "<f4").reshape(-1, 4).copy())
    if not len(points):
        raise HealLabelError(f"{path} has no finite point. Leave it out.")
    # Also catches a file with three or five columns, whose coordinates land in the fourth.
    low, high = points[:, 3].min(), points[:, 3].max()
    if low < 0 or high > 1:
        raise HealLabelError(
            f"{path} is not a KITTI scan: its intensity runs from {low:g} to {high:g}. "
            "Convert it to float32 x, y, z and intensity in 0..1."
        )
    return points

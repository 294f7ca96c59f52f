"""`.bin`: rows of float32, with no header to say how long a row is."""

from pathlib import Path

import numpy as np

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.clouds.cloud import from_rows
from heal_label.formats.files import suffix_of

_WIDTHS = 3, 4, 5, 6
_PERIOD = 60  # a whole number of rows of each width
_SAMPLE_PERIODS = 256
_CLEARLY_BETTER = 0.3


def read(content: bytes, path: Path, columns: int | None) -> Floats:
    flat = np.frombuffer(content, "<f4", len(content) // 4)
    if len(content) % 4 == 0:
        columns = columns or _evident_width(flat) or (5 if suffix_of(path) == ".pcd.bin" else None)
        if columns is None:
            raise HealLabelError(
                f"{path} does not show how many float32 values make a point. If it is a scan, say "
                "how many with --columns."
            )
    if columns is None or len(content) % (4 * columns):
        raise HealLabelError(
            f"{path} is cut short: its {len(content)} bytes are not a whole number of points of "
            f"{columns or 'any count of'} float32 values. Copy it again, or correct --columns."
        )
    rows = flat.reshape(-1, columns)
    limits.require_within(limits.POINTS, len(rows), "points", path)
    return from_rows(rows)


def _evident_width(flat: Floats) -> int | None:
    """From the values, not the size: a fifth of all four-column files would divide by five too."""
    periods = flat[: len(flat) // _PERIOD * _PERIOD].reshape(-1, _PERIOD)
    sample = periods[:: len(periods) // _SAMPLE_PERIODS | 1]
    if _is_like_kitti(sample if len(sample) > 1 else flat, len(flat)):
        return 4
    width = _repeating_width(sample) if len(sample) else None
    if width is None:
        return None
    xyz = np.abs(sample.reshape(-1, width)[:, :3])
    is_float64 = np.mean((xyz > limits.MAGNITUDE) & (xyz < np.finfo("f4").max)) > 0.01
    return None if is_float64 else width


def _is_like_kitti(sample: Floats, count: int) -> bool:
    """Every fourth value is in 0..1. With another width, coordinates would turn up there."""
    if count % 4:
        return False
    in_unit = ~((sample < 0) | (sample > 1)).reshape(-1, 4)
    has_no_rival = all(count % width for width in _WIDTHS if width != 4)
    return bool(in_unit[:, 3].all() and (has_no_rival or in_unit[:, :3].mean() < 0.5))


def _repeating_width(sample: Floats) -> int | None:
    """Values that lie one row apart are of one quantity, and so are spread alike."""
    tamed = np.arcsinh(np.nan_to_num(sample).clip(-1e3, 1e3))
    spreads = np.sort(tamed, axis=0)
    misfits = {x: np.abs(spreads[:, x:] - spreads[:, :-x]).mean() for x in _WIDTHS}
    fitting = [x for x in _WIDTHS if misfits[x] < _CLEARLY_BETTER * max(misfits.values())]
    if fitting not in ([3], [6], [3, 6]):
        return fitting[0] if len(fitting) == 1 else None

    # Two points of three values repeat after six as well, but then the halves are alike.
    spreads = np.sort(tamed.reshape(-1, 6), axis=0)
    misfit = np.abs(spreads[:, :3] - spreads[:, 3:]).mean()
    scatter = np.abs(spreads - spreads.mean(0)).mean()
    return 3 if misfit < _CLEARLY_BETTER * scatter else 6 if misfit > scatter else None

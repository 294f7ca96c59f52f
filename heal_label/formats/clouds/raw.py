"""`.bin`: rows of float32, with no header to say how long a row is."""

from pathlib import Path

import numpy as np

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.clouds.fields import from_rows
from heal_label.formats.files import suffix_of

_WIDTHS = 3, 4, 5, 6
_PERIOD = 120  # a whole number of pairs of rows, of each width
_SAMPLE_PERIODS = 256
_PERIODS_TO_CONFIRM, _MIN_PERIODS_TO_CONFIRM = 24, 3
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
        width = 4
    elif not len(sample) or not (width := _repeating_width(_tamed(sample))):
        return None
    sample = sample[:: len(sample) // _PERIODS_TO_CONFIRM | 1]
    if len(sample) >= _MIN_PERIODS_TO_CONFIRM and _unlikeness_of_rows(_tamed(sample), width) > 1:
        return None  # a point is twice as long, as when PCL has padded it
    xyz = np.abs(sample.reshape(-1, width)[:, :3])
    absurd = (xyz > limits.MAGNITUDE) & (xyz < np.finfo("f4").max)  # so float16 and float64 read
    return None if absurd.sum() > 0.01 * absurd.size else width


def _tamed(values: Floats) -> Floats:
    """So that neither far points nor invalid ones outweigh the rest."""
    tamed: Floats = np.arcsinh(np.nan_to_num(values).clip(-1e3, 1e3))
    return tamed


def _is_like_kitti(sample: Floats, count: int) -> bool:
    """Every fourth value is in 0..1. With another width, coordinates would turn up there."""
    if count % 4:
        return False
    in_unit = ~((sample < 0) | (sample > 1)).reshape(-1, 4)
    has_no_rival = all(count % width for width in _WIDTHS if width != 4)
    return bool(in_unit[:, 3].all() and (has_no_rival or in_unit[:, :3].mean() < 0.5))


def _repeating_width(sample: Floats) -> int:
    """Values that lie one row apart are of one quantity, and so are spread alike. 0 if none do."""
    spreads = np.sort(sample, axis=0)
    misfits = {x: np.abs(spreads[:, x:] - spreads[:, :-x]).mean() for x in _WIDTHS}
    fitting = [x for x in _WIDTHS if misfits[x] < _CLEARLY_BETTER * max(misfits.values())]
    if fitting not in ([3], [6], [3, 6]):
        return fitting[0] if len(fitting) == 1 else 0
    unlikeness = _unlikeness_of_rows(sample, 3)  # two points of three repeat after six as well
    return 3 if unlikeness < _CLEARLY_BETTER else 6 if unlikeness > 1 else 0


def _unlikeness_of_rows(sample: Floats, width: int) -> float:
    """How far the even rows are from the odd, against how far either scatter."""
    spreads = np.sort(sample.reshape(-1, 2 * width), axis=0)
    misfit = np.abs(spreads[:, :width] - spreads[:, width:]).mean()
    return float(misfit / max(np.abs(spreads - spreads.mean(0)).mean(), 1e-9))

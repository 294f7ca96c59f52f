"""Farthest point sampling and ball queries, with the results of OpenPCDet's CUDA kernels."""

import numpy as np

from heal_label.arrays import Floats, Ints
from heal_label.jit import kernel, parallel_kernel, prange

_RUN = 128  # consecutive points of a scan lie close together, so a run has tight bounds


def farthest_points(xyz: Floats, count: int) -> Ints:
    padded = np.pad(xyz, ((0, -len(xyz) % _RUN), (0, 0)), mode="edge")
    runs = np.ascontiguousarray(padded.T).reshape(3, -1, _RUN)
    return np.resize(_farthest(runs, runs.min(2), runs.max(2), min(count, len(xyz))), count)


class BallIndex:
    """Finds the points near each of some centres, for any radius up to the one given."""

    def __init__(self, xyz: Floats, centres: Floats, max_radius_m: float) -> None:
        self._xyz, self._centres = np.ascontiguousarray(xyz), np.ascontiguousarray(centres)
        # A little over the radius, so that rounding cannot push a neighbour two cells away.
        self._lists = _candidate_lists(self._xyz, self._centres, max_radius_m * 1.001)

    def query(self, found: Ints, radius_m: float, offset: int) -> None:
        """Fill each centre's row with the first points within the radius, counted from `offset`."""
        _query(found, self._xyz, self._centres, *self._lists, np.float32(radius_m) ** 2, offset)


@kernel
def _farthest(runs: Floats, lows: Floats, highs: Floats, count: int) -> Ints:
    chosen = np.zeros(count, np.int64)
    nearest = np.full(runs.shape[1:], np.inf, np.float32)  # squared, to any chosen point
    run_maxima, gaps = nearest[:, 0].copy(), nearest[:, 0].copy()
    # Non-negative floats order like their bits, and LLVM vectorises only an integer maximum.
    nearest_bits, maxima_bits = nearest.view(np.int32), run_maxima.view(np.int32)
    zero = np.float32(0)
    for step in range(1, count):
        x, y, z = runs[:, chosen[step - 1] // _RUN, chosen[step - 1] % _RUN]
        for run in range(len(gaps)):
            dx = max(lows[0, run] - x, x - highs[0, run], zero)
            dy = max(lows[1, run] - y, y - highs[1, run], zero)
            dz = max(lows[2, run] - z, z - highs[2, run], zero)
            gaps[run] = dx * dx + dy * dy + dz * dz
        best = 0
        for run in range(len(gaps)):
            if gaps[run] < run_maxima[run]:  # otherwise no point of the run can come closer
                for i in range(_RUN):
                    dx, dy, dz = runs[0, run, i] - x, runs[1, run, i] - y, runs[2, run, i] - z
                    nearest[run, i] = min(nearest[run, i], dx * dx + dy * dy + dz * dz)
                highest = np.int32(0)
                for i in range(_RUN):
                    highest = max(highest, nearest_bits[run, i])
                maxima_bits[run] = highest
            if maxima_bits[run] > maxima_bits[best]:
                best = run
        within = 0
        while nearest_bits[best, within] != maxima_bits[best]:
            within += 1
        chosen[step] = best * _RUN + within
    return chosen


@kernel
def _candidate_lists(xyz: Floats, centres: Floats, cell_m: float) -> tuple[Ints, Ints, Ints]:
    """On a BEV grid, list for each cell that holds a centre the rows in the 3×3 cells around it.

    Returns each centre's cell, where each cell's list starts, and the lists, each ascending.
    """
    x_min = x_max = y_min = y_max = 0.0
    for i in range(len(xyz)):
        x_min, x_max = min(x_min, xyz[i, 0]), max(x_max, xyz[i, 0])
        y_min, y_max = min(y_min, xyz[i, 1]), max(y_max, xyz[i, 1])
    width, height = int((x_max - x_min) / cell_m) + 3, int((y_max - y_min) / cell_m) + 3

    cells = np.zeros(len(xyz) + len(centres), np.int32)
    for i in range(len(cells)):
        x, y, _ = xyz[i] if i < len(xyz) else centres[i - len(xyz)]
        column, row = (x - x_min) / cell_m + 1, (y - y_min) / cell_m + 1
        if 0 <= column < width and 0 <= row < height:  # a centre beyond has no neighbours anyway
            cells[i] = int(row) * width + int(column)
    wanted = np.zeros(width * height, np.bool_)
    for cell in cells[len(xyz) :]:
        wanted[cell] = True

    around = (-width - 1, -width, 1 - width, -1, 0, 1, width - 1, width, width + 1)
    starts = np.zeros(width * height + 1, np.int64)
    for i in range(len(xyz)):
        for offset in around:
            starts[cells[i] + offset] += wanted[cells[i] + offset]
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    # Filling backwards from each list's end leaves the rows ascending and `starts` at its start.
    rows = np.empty(starts[-1], np.int32)
    for i in range(len(xyz) - 1, -1, -1):
        for offset in around:
            if wanted[cells[i] + offset]:
                starts[cells[i] + offset] -= 1
                rows[starts[cells[i] + offset]] = i
    return cells[len(xyz) :], starts, rows


@parallel_kernel
def _query(
    found: Ints,
    xyz: Floats,
    centres: Floats,
    cells: Ints,
    starts: Ints,
    rows: Ints,
    limit: np.float32,
    offset: int,
) -> None:
    for centre in prange(len(centres)):
        x, y, z = centres[centre, 0], centres[centre, 1], centres[centre, 2]
        count = 0
        for i in range(starts[cells[centre]], starts[cells[centre] + 1]):
            row = np.uintp(rows[i])
            dx, dy, dz = xyz[row, 0] - x, xyz[row, 1] - y, xyz[row, 2] - z
            if dx * dx + dy * dy + dz * dz < limit:
                found[centre, count] = rows[i] + offset
                count += 1
                if count == found.shape[1]:
                    break

"""Matrix products over scattered rows, and the sparse convolution made of them."""

from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features

from heal_label.arrays import Floats, Ints
from heal_label.detection.pv_rcnn.kernels.cpu.lanes import (
    LANES,
    load,
    load_like,
    maximum,
    spread,
    spread_wide,
    store,
)
from heal_label.jit import kernel, parallel_kernel, prange

ROWS_PER_PASS = 6  # 12 registers hold sums: for 16 columns with AVX2, and for 32 with AVX-512
_WIDEST_PANEL = 2 * LANES if get_host_cpu_features().get("avx512f") else LANES
_ROWS_PER_BLOCK = 192  # a block's output stays in the cache while every tap adds to it


def pack(weight: Floats) -> Floats:
    """Lay (..., in, out) out as (..., panels, in, width), the order in which it is read."""
    width = LANES if weight.shape[-1] % _WIDEST_PANEL else _WIDEST_PANEL
    panels = weight.reshape(*weight.shape[:-1], -1, width).swapaxes(-2, -3)
    return np.ascontiguousarray(panels, np.float32)


@kernel
def add_product(
    target: Floats, target_rows: Ints, source: Floats, source_rows: Ints, packed: Floats
) -> None:
    """target[target_rows] += source[source_rows] @ weight, for distinct target rows."""
    if packed.shape[2] == LANES:
        _add_panels(target, target_rows, source, source_rows, packed, spread(0))
    else:
        _add_panels(target, target_rows, source, source_rows, packed, spread_wide(0))


@kernel
def _add_panels(
    target: Floats, target_rows: Ints, source: Floats, source_rows: Ints, packed: Floats, like: Any
) -> None:
    last = len(source_rows) - 1
    for panel in range(len(packed)):
        weight, column = packed[panel], panel * packed.shape[2]
        for i in range(0, last + 1, ROWS_PER_PASS):
            # A short last pass repeats its final row, and so stores the same result twice.
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            i4, i5 = min(i + 4, last), min(i + 5, last)
            x0, x1, x2 = (
                np.uintp(source_rows[i]),
                np.uintp(source_rows[i1]),
                np.uintp(source_rows[i2]),
            )
            x3, x4, x5 = (
                np.uintp(source_rows[i3]),
                np.uintp(source_rows[i4]),
                np.uintp(source_rows[i5]),
            )
            y0 = load_like(target, target_rows[i], column, like)
            y1 = load_like(target, target_rows[i1], column, like)
            y2 = load_like(target, target_rows[i2], column, like)
            y3 = load_like(target, target_rows[i3], column, like)
            y4 = load_like(target, target_rows[i4], column, like)
            y5 = load_like(target, target_rows[i5], column, like)
            for channel in range(len(weight)):
                w = load_like(weight, channel, 0, like)
                y0 = y0 + source[x0, channel] * w
                y1 = y1 + source[x1, channel] * w
                y2 = y2 + source[x2, channel] * w
                y3 = y3 + source[x3, channel] * w
                y4 = y4 + source[x4, channel] * w
                y5 = y5 + source[x5, channel] * w
            store(target, target_rows[i], column, y0)
            store(target, target_rows[i1], column, y1)
            store(target, target_rows[i2], column, y2)
            store(target, target_rows[i3], column, y3)
            store(target, target_rows[i4], column, y4)
            store(target, target_rows[i5], column, y5)


@kernel
def _pairs(table: Ints, tap: int, start: int, outputs: Ints, inputs: Ints) -> int:
    """List the rows that one tap connects in one block, and count them."""
    count = 0
    for row in range(start, min(start + _ROWS_PER_BLOCK, len(table))):
        outputs[count], inputs[count] = row, table[row, tap]
        count += table[row, tap] >= 0
    return count


@kernel
def _convolve_block(
    out: Floats,
    features: Floats,
    table: Ints,
    packed: Floats,
    bias: Floats,
    floor: float,
    start: int,
) -> None:
    stop = min(start + _ROWS_PER_BLOCK, len(table))
    outputs, inputs = np.empty(_ROWS_PER_BLOCK, np.int32), np.empty(_ROWS_PER_BLOCK, np.int32)
    for row in range(start, stop):
        for column in range(0, out.shape[1], LANES):
            store(out, row, column, load(bias, 0, column))
    for tap in range(table.shape[1]):
        count = _pairs(table, tap, start, outputs, inputs)
        add_product(out, outputs[:count], features, inputs[:count], packed[tap])
    for row in range(start, stop):
        for column in range(0, out.shape[1], LANES):
            store(out, row, column, maximum(spread(floor), load(out, row, column)))


@kernel
def interleaved(index: int, count: int) -> int:
    """Shuffle 0..count-1, so that each thread's run of indices holds a like share of the work."""
    return index * 1_000_003 % count  # a prime above any count, so no index comes twice


@parallel_kernel
def convolve(
    out: Floats, features: Floats, table: Ints, packed: Floats, bias: Floats, floor: float
) -> None:
    blocks = -(-len(table) // _ROWS_PER_BLOCK)
    for block in prange(blocks):
        start = interleaved(block, blocks) * _ROWS_PER_BLOCK
        _convolve_block(out, features, table, packed, bias, floor, start)


@kernel
def _add_block_gradient(
    totals: Floats, features: Floats, table: Ints, out_gradient: Floats, start: int
) -> None:
    outputs, inputs = np.empty(_ROWS_PER_BLOCK, np.int32), np.empty(_ROWS_PER_BLOCK, np.int32)
    for tap in range(len(totals)):
        total, count = totals[tap], _pairs(table, tap, start, outputs, inputs)
        for column in range(0, total.shape[1], LANES):
            for c in range(0, len(total), 4):
                w0, w1 = load(total, c, column), load(total, c + 1, column)
                w2, w3 = load(total, c + 2, column), load(total, c + 3, column)
                for pair in range(count):
                    gradient, x = load(out_gradient, outputs[pair], column), np.uintp(inputs[pair])
                    w0 = w0 + features[x, np.uintp(c)] * gradient
                    w1 = w1 + features[x, np.uintp(c + 1)] * gradient
                    w2 = w2 + features[x, np.uintp(c + 2)] * gradient
                    w3 = w3 + features[x, np.uintp(c + 3)] * gradient
                store(total, c, column, w0)
                store(total, c + 1, column, w1)
                store(total, c + 2, column, w2)
                store(total, c + 3, column, w3)


@parallel_kernel
def add_weight_gradient(parts: Floats, features: Floats, table: Ints, out_gradient: Floats) -> None:
    """Add the gradient of `convolve` to `parts` (any count, taps, in, out), whose sum it then is.

    Each part goes to one thread. `in` is a multiple of 4.
    """
    for part in prange(len(parts)):
        for start in range(part * _ROWS_PER_BLOCK, len(table), len(parts) * _ROWS_PER_BLOCK):
            _add_block_gradient(parts[part], features, table, out_gradient, start)

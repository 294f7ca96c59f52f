"""Winograd's F(4×4, 3×3) convolution (Lavin and Gray, 2016): a quarter of the multiplications."""

from typing import Any

import numpy as np

from heal_label.arrays import Floats, Ints
from heal_label.detection.pv_rcnn.kernels.cpu.lanes import LANES, load, maximum, spread, store
from heal_label.detection.pv_rcnn.kernels.cpu.products import ROWS_PER_PASS, add_product, pack
from heal_label.jit import kernel, parallel_kernel, prange

TILE = 4
PATCH = TILE + 2
_TILES_PER_BLOCK = 4 * ROWS_PER_PASS

_KERNEL_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)


def pack_kernel(weight: Floats) -> Floats:
    """Transform (3, 3, in, out) weights for `convolve_tiles`."""
    transform = np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM)
    return pack(np.tensordot(transform, weight.reshape(9, *weight.shape[2:]), axes=1))


@kernel
def _transform_input(
    line: Floats, first: int, step: int, out: Floats, at: int, out_step: int, column: int
) -> None:
    d0, d1 = load(line, first, 0), load(line, first + step, 0)
    d2, d3 = load(line, first + 2 * step, 0), load(line, first + 3 * step, 0)
    d4, d5 = load(line, first + 4 * step, 0), load(line, first + 5 * step, 0)
    store(out, at, column, 4 * d0 - 5 * d2 + d4)
    store(out, at + out_step, column, (d3 + d4) - 4 * (d1 + d2))
    store(out, at + 2 * out_step, column, (d4 - d3) + 4 * (d1 - d2))
    store(out, at + 3 * out_step, column, (d4 - d2) + 2 * (d3 - d1))
    store(out, at + 4 * out_step, column, (d4 - d2) - 2 * (d3 - d1))
    store(out, at + 5 * out_step, column, 4 * d1 - 5 * d3 + d5)


@kernel
def _transform_output(line: Floats, first: int, step: int, column: int) -> tuple[Any, ...]:
    m0, m1 = load(line, first, column), load(line, first + step, column)
    m2, m3 = load(line, first + 2 * step, column), load(line, first + 3 * step, column)
    m4, m5 = load(line, first + 4 * step, column), load(line, first + 5 * step, column)
    return (
        m0 + (m1 + m2) + (m3 + m4),
        (m1 - m2) + 2 * (m3 - m4),
        (m1 + m2) + 4 * (m3 + m4),
        (m1 - m2) + 8 * (m3 - m4) + m5,
    )


@kernel
def _convolve_block(
    out: Floats, out_rows: Ints, features: Floats, patches: Ints, packed: Floats, bias: Floats
) -> None:
    tiles, cells = len(patches), PATCH * PATCH
    # Row `tile * cells + cell` of each. The extra columns keep rows off each other's cache lines.
    spectra = np.empty((tiles * cells, features.shape[1] + LANES), np.float32)
    products = np.zeros((tiles * cells, out.shape[1] + LANES), np.float32)
    patch, half_done = np.empty((cells, LANES), np.float32), np.empty((cells, LANES), np.float32)

    for tile in range(tiles):
        for column in range(0, features.shape[1], LANES):
            for cell in range(cells):
                row = patches[tile, cell]
                store(patch, cell, 0, load(features, row, column) if row >= 0 else spread(0))
            for x in range(PATCH):
                _transform_input(patch, x, PATCH, half_done, x, PATCH, 0)
            for y in range(0, cells, PATCH):
                _transform_input(half_done, y, 1, spectra, tile * cells + y, 1, column)

    rows = np.empty(tiles, np.int32)
    for cell in range(cells):
        for tile in range(tiles):
            rows[tile] = tile * cells + cell
        add_product(products, rows, spectra, rows, packed[cell])

    for tile in range(tiles):
        for column in range(0, out.shape[1], LANES):
            for x in range(PATCH):
                for y, value in enumerate(
                    _transform_output(products, tile * cells + x, PATCH, column)
                ):
                    store(half_done, y * PATCH + x, 0, value)
            for y in range(TILE):
                for x, value in enumerate(_transform_output(half_done, y * PATCH, 1, 0)):
                    row = out_rows[tile, y * TILE + x]
                    if row >= 0:
                        store(out, row, column, maximum(spread(0), value + load(bias, 0, column)))


@parallel_kernel
def convolve_tiles(
    out: Floats, out_rows: Ints, features: Floats, patches: Ints, packed: Floats, bias: Floats
) -> None:
    """A 3×3 convolution with bias and ReLU, on chosen tiles only.

    `patches` (tiles, 36) holds the rows of `features` under each tile, and `out_rows` (tiles, 16)
    the rows of `out` to write. -1 reads as zero, and is not written.
    """
    for block in prange(-(-len(patches) // _TILES_PER_BLOCK)):
        start = block * _TILES_PER_BLOCK
        stop = start + _TILES_PER_BLOCK
        _convolve_block(out, out_rows[start:stop], features, patches[start:stop], packed, bias)

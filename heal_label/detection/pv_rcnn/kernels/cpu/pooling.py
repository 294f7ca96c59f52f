"""A PointNet's second layer and maximum, over real neighbours only."""

import numpy as np

from heal_label.arrays import Floats, Ints
from heal_label.detection.pv_rcnn.kernels.cpu.lanes import LANES, load, maximum, spread, store
from heal_label.detection.pv_rcnn.kernels.cpu.products import add_product, interleaved
from heal_label.jit import kernel, parallel_kernel, prange

_CENTRES_PER_BLOCK = 16


@kernel
def _pool_block(
    out: Floats,
    point_terms: Floats,
    centre_terms: Floats,
    neighbours: Ints,
    packed: Floats,
    bias: Floats,
    if_empty: Floats,
) -> None:
    hidden = np.empty((neighbours.size, point_terms.shape[1]), np.float32)
    starts, count = np.zeros(len(neighbours) + 1, np.int64), 0
    for centre in range(len(neighbours)):
        for row in neighbours[centre]:
            if row < 0:
                break
            for column in range(0, hidden.shape[1], LANES):
                value = load(point_terms, row, column) - load(centre_terms, centre, column)
                store(hidden, count, column, maximum(spread(0), value))
            count += 1
        starts[centre + 1] = count

    products, rows = np.zeros((count, out.shape[1]), np.float32), np.empty(count, np.int32)
    for row in range(count):
        rows[row] = row
    add_product(products, rows, hidden, rows, packed)

    for centre in range(len(neighbours)):
        for column in range(0, out.shape[1], LANES):
            value = load(if_empty, 0, column)
            if starts[centre] < starts[centre + 1]:
                value = load(products, starts[centre], column)
            for row in range(starts[centre] + 1, starts[centre + 1]):
                value = maximum(value, load(products, row, column))
            store(out, centre, column, maximum(spread(0), value + load(bias, 0, column)))


@parallel_kernel
def pool(
    out: Floats,
    point_terms: Floats,
    centre_terms: Floats,
    neighbours: Ints,
    packed: Floats,
    bias: Floats,
    if_empty: Floats,
) -> None:
    blocks = -(-len(neighbours) // _CENTRES_PER_BLOCK)
    for block in prange(blocks):
        start = interleaved(block, blocks) * _CENTRES_PER_BLOCK
        stop = start + _CENTRES_PER_BLOCK
        _pool_block(
            out[start:stop],
            point_terms,
            centre_terms[start:stop],
            neighbours[start:stop],
            packed,
            bias,
            if_empty,
        )

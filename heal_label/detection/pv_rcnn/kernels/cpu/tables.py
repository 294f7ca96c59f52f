"""Tables, by walking along the sorted keys."""

import numpy as np

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.kernels.voxels import Zyx, key_of
from heal_label.jit import kernel, parallel_kernel, prange

_ROWS_PER_BLOCK = 1024


@parallel_kernel
def build(keys: Ints, out_keys: Ints, size: Zyx, stride: Zyx, padding: Zyx) -> Ints:
    table = np.empty((len(out_keys), size[0] * size[1] * size[2]), np.int32)
    for block in prange(-(-len(out_keys) // _ROWS_PER_BLOCK)):
        start = block * _ROWS_PER_BLOCK
        stop = start + _ROWS_PER_BLOCK
        _fill_table(table[start:stop], keys, out_keys[start:stop], size, stride, padding)
    return table


@kernel
def _fill_table(
    table: Ints, keys: Ints, out_keys: Ints, size: Zyx, stride: Zyx, padding: Zyx
) -> None:
    table[:] = -1
    # What each line of taps looks for only ever grows, so one cursor per line replaces a search.
    cursors = np.zeros(size[0] * size[1], np.int64)
    for row, key in enumerate(out_keys):
        z = (key >> 32 & 0xFFFF) * stride[0] - padding[0]
        y = (key >> 16 & 0xFFFF) * stride[1] - padding[1]
        x = (key & 0xFFFF) * stride[2] - padding[2]
        for dz in range(size[0]):
            for dy in range(size[1]):
                line = dz * size[1] + dy
                first = key_of(key >> 48, z + dz, y + dy, x)
                cursor = cursors[line] if row else np.searchsorted(keys, first)
                while cursor < len(keys) and keys[cursor] < first:
                    cursor += 1
                cursors[line] = cursor
                while cursor < len(keys) and keys[cursor] < first + size[2]:
                    table[row, line * size[2] + keys[cursor] - first] = cursor
                    cursor += 1


@kernel
def transpose(table: Ints, input_count: int) -> Ints:
    transposed = np.full((input_count, table.shape[1]), -1, np.int32)
    for row in range(len(table)):
        for tap in range(table.shape[1]):
            if table[row, tap] >= 0:
                transposed[table[row, tap], tap] = row
    return transposed

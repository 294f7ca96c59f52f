"""Voxel grids as sorted integer keys. They decide all sizes, so the host makes them for a GPU too.

A key holds (frame, z, y, x) in 16 bits each. Keys therefore sort in that order, and a neighbour's
key is a constant away. Stepping off the low edge borrows into a key that no voxel has.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from heal_label.arrays import Floats, Ints, Points
from heal_label.jit import kernel

type Zyx = tuple[int, int, int]
"""One number for each of z, y and x."""

SHIFTS = np.array([48, 32, 16, 0])


def coordinates(keys: Ints) -> Ints:
    """(N, 4): frame, z, y, x."""
    fields: Ints = (keys >> SHIFTS[:, None] & 0xFFFF).T
    return fields


def voxelise(
    points: Points, frame: int, origin_m: Floats, size_m: Floats, shape: Zyx, max_points: int
) -> tuple[Ints, Floats, Ints]:
    """Ascending keys, the mean of each voxel's first points, and the index of its first point."""
    keys = _point_keys(points, frame, origin_m.astype(np.float32), size_m.astype(np.float32), shape)
    order = np.argsort(keys, kind="stable")
    return _average(points, keys, order[np.count_nonzero(keys < 0) :], max_points)


@kernel
def strided_keys(keys: Ints, size: Zyx, stride: Zyx, padding: Zyx, shape: Zyx) -> Ints:
    """The ascending keys of every output cell, within `shape`, whose kernel covers a voxel."""
    # One bit for each cell: reading them back in order is far cheaper than sorting keys.
    frames = (keys[-1] >> 48) + 1 if len(keys) else 0
    bits, count = np.zeros((frames, shape[0], shape[1], shape[2] // 64 + 1), np.int64), 0
    for key in keys:
        z_start, z_stop = _covering(key >> 32 & 0xFFFF, size[0], stride[0], padding[0], shape[0])
        y_start, y_stop = _covering(key >> 16 & 0xFFFF, size[1], stride[1], padding[1], shape[1])
        x_start, x_stop = _covering(key & 0xFFFF, size[2], stride[2], padding[2], shape[2])
        for z in range(z_start, z_stop):
            for y in range(y_start, y_stop):
                for x in range(x_start, x_stop):
                    count += ~bits[key >> 48, z, y, x >> 6] >> (x & 63) & 1
                    bits[key >> 48, z, y, x >> 6] |= 1 << (x & 63)

    out_keys, count = np.empty(count, np.int64), 0
    for (frame, z, y, word), remaining in np.ndenumerate(bits):
        while remaining:
            out_keys[count] = key_of(frame, z, y, 64 * word + trailing_zeros(remaining))
            remaining &= remaining - 1
            count += 1
    return out_keys


@kernel
def key_of(frame: int, z: int, y: int, x: int) -> int:
    return (frame << 48) + (z << 32) + (y << 16) + x


@kernel
def _point_keys(points: Points, frame: int, origin: Floats, size: Floats, shape: Zyx) -> Ints:
    keys = np.full(len(points), -1, np.int64)
    for i in range(len(points)):
        # True float32 division: anything else puts some points in another voxel than spconv does.
        x = (points[i, 0] - origin[0]) / size[0]
        y = (points[i, 1] - origin[1]) / size[1]
        z = (points[i, 2] - origin[2]) / size[2]
        if 0 <= z < shape[0] and 0 <= y < shape[1] and 0 <= x < shape[2]:
            keys[i] = key_of(frame, int(z), int(y), int(x))
    return keys


@kernel
def _average(points: Points, keys: Ints, order: Ints, max_points: int) -> tuple[Ints, Floats, Ints]:
    first_points = np.empty(len(order), np.int64)
    voxel_keys = np.empty(len(order), np.int64)
    means = np.zeros((len(order), points.shape[1]), np.float32)
    count = start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and keys[order[stop]] == keys[order[start]]:
            stop += 1
        used = min(stop - start, max_points)
        for column in range(points.shape[1]):
            for i in range(start, start + used):
                means[count, column] += points[order[i], column]
            means[count, column] /= used
        first_points[count], voxel_keys[count] = order[start], keys[order[start]]
        count, start = count + 1, stop
    return voxel_keys[:count], means[:count], first_points[:count]


@kernel
def _covering(cell: int, size: int, stride: int, padding: int, length: int) -> tuple[int, int]:
    """Start and stop of the output cells that cover an input cell, along one axis."""
    start = max((cell + padding - size) // stride + 1, 0)
    return start, min((cell + padding) // stride + 1, length)

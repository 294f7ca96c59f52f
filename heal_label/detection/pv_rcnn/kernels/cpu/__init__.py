"""The `Kernels` of a CPU, in numba."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.kernels.cpu import neighbours, pooling, products, tables
from heal_label.detection.pv_rcnn.kernels.voxels import Zyx
from heal_label.detection.pv_rcnn.tensors import to_array
from heal_label.geometry import overlap


def neighbour_table(keys: Tensor, out_keys: Tensor, size: Zyx, stride: Zyx, padding: Zyx) -> Tensor:
    return torch.from_numpy(tables.build(keys.numpy(), out_keys.numpy(), size, stride, padding))


def transpose_table(table: Tensor, input_count: int) -> Tensor:
    return torch.from_numpy(tables.transpose(table.numpy(), input_count))


def pack(weight: Tensor) -> Tensor:
    return torch.from_numpy(products.pack(to_array(weight)))


def convolve(features: Tensor, table: Tensor, packed: Tensor, bias: Tensor, floor: float) -> Tensor:
    out = features.new_empty(len(table), bias.shape[1])
    inputs = to_array(features), table.numpy(), packed.numpy(), bias.numpy()
    products.convolve(out.numpy(), *inputs, floor)
    return out


def weight_gradient(features: Tensor, table: Tensor, out_gradient: Tensor) -> Tensor:
    shape = table.shape[1], features.shape[1], out_gradient.shape[1]
    parts = torch.zeros(torch.get_num_threads(), *shape)
    products.add_weight_gradient(*map(to_array, (parts, features, table, out_gradient)))
    return parts.sum(0)


def farthest_points(xyz: Tensor, starts: Ints, count: int) -> Tensor:
    points = to_array(xyz)
    rows = [a + neighbours.farthest_points(points[a:b], count) for a, b in pairwise(starts)]
    return torch.from_numpy(np.stack(rows))


def ball_query(
    xyz: Tensor, starts: Ints, centres: Tensor, radii_m: Sequence[float], counts: Sequence[int]
) -> list[Tensor]:
    points, found = to_array(xyz), [np.full((*centres.shape[:2], x), -1, np.int32) for x in counts]
    for frame, (start, stop) in enumerate(pairwise(starts)):
        index = neighbours.BallIndex(points[start:stop], to_array(centres[frame]), max(radii_m))
        for rows, radius_m in zip(found, radii_m, strict=True):
            index.query(rows[frame], radius_m, int(start))
    return [torch.from_numpy(x).flatten(0, 1) for x in found]


def pool(
    point_terms: Tensor,
    centre_terms: Tensor,
    neighbours: Tensor,
    packed: Tensor,
    bias: Tensor,
    if_empty: Tensor,
) -> Tensor:
    out = torch.empty_like(centre_terms)
    pooling.pool(
        *map(to_array, (out, point_terms, centre_terms, neighbours, packed, bias, if_empty))
    )
    return out


def suppress(boxes: Tensor, max_iou: float, limit: int) -> Tensor:
    kept = np.full((len(boxes), limit), -1)
    for frame, geometry in enumerate(to_array(boxes)):
        rows = overlap.suppress(geometry, -np.arange(len(geometry), dtype=float), max_iou, limit)
        kept[frame, : len(rows)] = rows
    return torch.from_numpy(kept)

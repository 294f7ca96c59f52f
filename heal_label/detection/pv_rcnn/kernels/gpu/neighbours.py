"""Farthest point sampling and ball queries. They round as the CPU's do, and so choose alike."""

from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.kernels.gpu.launching import launch
from heal_label.detection.pv_rcnn.tensors import to_tensor

_SAMPLING = {"POINTS": 4096, "num_warps": 16, "enable_fp_fusion": False}
_QUERYING = {"CENTRES": 16, "POINTS": 256, "enable_fp_fusion": False}


def farthest_points(xyz: Tensor, starts: Ints, count: int) -> Tensor:
    chosen = xyz.new_empty(len(starts) - 1, count, dtype=torch.int64)
    nearest, bounds = torch.full_like(xyz[:, 0], torch.inf), to_tensor(starts.astype(np.int32), xyz)
    launch(_farthest, (len(chosen),), chosen, nearest, xyz.T, len(xyz), bounds, count, **_SAMPLING)
    return chosen.gather(1, to_tensor(np.arange(count) % np.diff(starts)[:, None], xyz))


def ball_query(
    xyz: Tensor, starts: Ints, centres: Tensor, radii_m: Sequence[float], counts: Sequence[int]
) -> list[Tensor]:
    frames, per_frame, _ = centres.shape
    found = [xyz.new_full((frames * per_frame, x), -1, dtype=torch.int32) for x in counts]
    points = xyz.T.contiguous(), len(xyz), to_tensor(starts.astype(np.int32), xyz)
    grid = triton.cdiv(per_frame, _QUERYING["CENTRES"]), frames
    for rows, radius_m, count in zip(found, radii_m, counts, strict=True):
        limit = float(np.float32(radius_m) ** 2)
        launch(_query, grid, rows, *points, centres, per_frame, limit, count, **_QUERYING)
    return found


@triton.jit
def _squared_distances(
    axes: tl.tensor,
    length: tl.tensor,
    rows: tl.tensor,
    stop: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    z: tl.tensor,
) -> tl.tensor:
    """`axes` is (3, length)."""
    dx = tl.load(axes + rows, rows < stop, 0.0) - x
    dy = tl.load(axes + length + rows, rows < stop, 0.0) - y
    dz = tl.load(axes + 2 * length + rows, rows < stop, 0.0) - z
    return dx * dx + dy * dy + dz * dz


@triton.jit(do_not_specialize=["length", "count"])
def _farthest(
    chosen: tl.tensor,
    nearest: tl.tensor,
    axes: tl.tensor,
    length: tl.tensor,
    starts: tl.tensor,
    count: tl.tensor,
    POINTS: tl.constexpr,
) -> None:
    frame = tl.program_id(0)
    start, stop = tl.load(starts + frame), tl.load(starts + frame + 1)
    last = start
    for step in range(tl.minimum(count, stop - start)):
        tl.store(chosen + frame * count + step, last)
        x, y = tl.load(axes + last), tl.load(axes + length + last)
        z = tl.load(axes + 2 * length + last)
        # Each lane keeps its own best, so that a step takes one reduction.
        best, best_rows = tl.full((POINTS,), -1.0, tl.float32), tl.zeros((POINTS,), tl.int32)
        for first in range(start, stop, POINTS):
            rows = first + tl.arange(0, POINTS)
            gaps = _squared_distances(axes, length, rows, stop, x, y, z)
            gaps = tl.minimum(gaps, tl.load(nearest + rows, rows < stop, -1.0))
            tl.store(nearest + rows, gaps, rows < stop)
            best_rows = tl.where(gaps > best, rows, best_rows)
            best = tl.maximum(gaps, best)
        last = tl.min(tl.where(best == tl.max(best), best_rows, stop - 1))
        tl.debug_barrier()


@triton.jit(do_not_specialize=["length", "per_frame"])
def _query(
    found: tl.tensor,
    axes: tl.tensor,
    length: tl.tensor,
    starts: tl.tensor,
    centres: tl.tensor,
    per_frame: tl.tensor,
    limit: tl.tensor,
    COUNT: tl.constexpr,
    CENTRES: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    frame, within = tl.program_id(1), tl.program_id(0) * CENTRES + tl.arange(0, CENTRES)
    is_centre, own = within < per_frame, frame.to(tl.int64) * per_frame + within
    x = tl.load(centres + 3 * own, is_centre, 0.0)[:, None]
    y = tl.load(centres + 3 * own + 1, is_centre, 0.0)[:, None]
    z = tl.load(centres + 3 * own + 2, is_centre, 0.0)[:, None]
    first, stop = tl.load(starts + frame), tl.load(starts + frame + 1)
    taken = tl.where(is_centre, 0, COUNT)
    while (first < stop) & (tl.min(taken) < COUNT):
        rows = (first + tl.arange(0, POINTS))[None, :]
        is_near = (_squared_distances(axes, length, rows, stop, x, y, z) < limit) & (rows < stop)
        hits = tl.sum(is_near.to(tl.int32), 1)
        if tl.max(hits) > 0:
            places = taken[:, None] + tl.cumsum(is_near.to(tl.int32), 1) - 1
            tl.store(found + own[:, None] * COUNT + places, rows, is_near & (places < COUNT))
        taken += hits
        first += POINTS

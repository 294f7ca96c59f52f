"""Greedy non-maximum suppression of rotated boxes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from heal_label.detection.pv_rcnn.kernels.gpu.launching import launch


def suppress(boxes: Tensor, max_iou: float, limit: int) -> Tensor:
    frames, count, _ = boxes.shape
    kept = boxes.new_full((frames, limit), -1, dtype=torch.int64)
    alive = boxes.new_ones(frames, count, dtype=torch.int32)
    launch(_suppress, (frames,), kept, alive, boxes, count, max_iou, limit, BOXES=1024, num_warps=8)
    return kept


@triton.jit
def _bounded(values: tl.tensor, bound: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(values, -bound), bound)


@triton.jit
def _area_under(
    x0: tl.tensor,
    y0: tl.tensor,
    x1: tl.tensor,
    y1: tl.tensor,
    half_length: tl.tensor,
    half_width: tl.tensor,
) -> tl.tensor:
    """The integral of y over x along an edge, with both held within a rectangle at the origin.

    Summed around a polygon, that is the area which the two share.
    """
    left, right = _bounded(x0, half_length), _bounded(x1, half_length)
    run = tl.where(x1 == x0, 1.0, x1 - x0)
    one, other = y0 + (left - x0) / run * (y1 - y0), y0 + (right - x0) / run * (y1 - y0)
    low, high = tl.minimum(one, other), tl.maximum(one, other)
    span = tl.maximum(high - low, 1e-12)
    below = tl.minimum(tl.maximum((-half_width - low) / span, 0.0), 1.0)
    above = tl.minimum(tl.maximum((high - half_width) / span, 0.0), 1.0)
    between = (_bounded(low, half_width) + _bounded(high, half_width)) / 2
    return (right - left) * ((above - below) * half_width + (1 - above - below) * between)


@triton.jit
def _overlaps(box: tl.tensor, others: tl.tensor, max_iou: tl.tensor) -> tl.tensor:
    """Both are pointers to rows of seven values."""
    length, width, yaw = tl.load(box + 3), tl.load(box + 4), tl.load(box + 6)
    lengths, widths, turn = tl.load(others + 3), tl.load(others + 4), tl.load(others + 6) - yaw
    dx, dy = tl.load(others) - tl.load(box), tl.load(others + 1) - tl.load(box + 1)
    # The others' centres, and the way to a corner and to the next, in the box's own frame.
    x, y = dx * tl.cos(yaw) + dy * tl.sin(yaw), dy * tl.cos(yaw) - dx * tl.sin(yaw)
    cos, sin = tl.cos(turn) / 2, tl.sin(turn) / 2
    ax, ay = lengths * cos - widths * sin, lengths * sin + widths * cos
    bx, by = lengths * cos + widths * sin, lengths * sin - widths * cos
    shared = tl.zeros_like(x)
    for _ in tl.static_range(4):
        shared += _area_under(x + ax, y + ay, x + bx, y + by, length / 2, width / 2)
        ax, ay, bx, by = bx, by, -ax, -ay
    return shared > max_iou * (length * width + lengths * widths - shared)


@triton.jit(do_not_specialize=["count", "limit"])
def _suppress(
    kept: tl.tensor,
    alive: tl.tensor,
    boxes: tl.tensor,
    count: tl.tensor,
    max_iou: tl.tensor,
    limit: tl.tensor,
    BOXES: tl.constexpr,
) -> None:
    frame = tl.program_id(0)
    kept, alive, boxes = kept + frame * limit, alive + frame * count, boxes + frame * count * 7
    best, taken = count * 0, count * 0
    while (best < count) & (taken < limit):
        tl.store(kept + taken, best)
        following = count
        for first in range(best, count, BOXES):
            rows = first + tl.arange(0, BOXES)
            is_left = tl.load(alive + rows, (rows > best) & (rows < count), 0) != 0
            others = boxes + 7 * tl.minimum(rows, count - 1)
            is_left &= ~_overlaps(boxes + 7 * best, others, max_iou)
            tl.store(alive + rows, is_left.to(tl.int32), rows < count)
            following = tl.minimum(following, tl.min(tl.where(is_left, rows, count)))
        best, taken = following, taken + 1
        tl.debug_barrier()

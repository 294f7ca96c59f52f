"""Matrix products that gather their rows as they read them."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from heal_label.detection.pv_rcnn.kernels.gpu.launching import launch

_ROWS, _MOST_INPUTS, _MOST_OUTPUTS = 64, 32, 64  # of one tile
_ROWS_GATHERED_AT_ONCE = 2**15


def pack(weight: Tensor) -> Tensor:
    return weight.detach().contiguous()


def convolve(features: Tensor, table: Tensor, packed: Tensor, bias: Tensor, floor: float) -> Tensor:
    out = features.new_empty(len(table), bias.shape[1])
    grid, shape = _tiling(out, packed)
    arguments = features, table, packed, bias, floor, len(table), table.shape[1]
    launch(_convolve, grid, out, *arguments, *shape)
    return out


def weight_gradient(features: Tensor, table: Tensor, out_gradient: Tensor) -> Tensor:
    padded = nn.functional.pad(features, (0, 0, 0, 1))  # which -1 reads
    total = features.new_zeros(table.shape[1] * features.shape[1], out_gradient.shape[1])
    parts = (x.split(_ROWS_GATHERED_AT_ONCE) for x in (table, out_gradient))
    for rows, gradient in zip(*parts, strict=True):
        total.addmm_(padded[rows].flatten(1).T, gradient)
    return total.view(table.shape[1], features.shape[1], -1)


def pool(
    point_terms: Tensor,
    centre_terms: Tensor,
    neighbours: Tensor,
    packed: Tensor,
    bias: Tensor,
    if_empty: Tensor,
) -> Tensor:
    out = torch.empty_like(centre_terms)
    grid, shape = _tiling(out, packed)
    arguments = point_terms, centre_terms, neighbours, packed, bias, if_empty, *neighbours.shape
    launch(_pool, grid, out, *arguments, *shape)
    return out


def _tiling(out: Tensor, weight: Tensor) -> tuple[tuple[int, int], tuple[int, ...]]:
    """The grid; and the weight's inputs and outputs, then a tile's rows, inputs and outputs."""
    inputs, outputs = weight.shape[-2:]
    tile_inputs, tile_outputs = (
        min(max(triton.next_power_of_2(count), 16), most)
        for count, most in ((inputs, _MOST_INPUTS), (outputs, _MOST_OUTPUTS))
    )
    grid = triton.cdiv(len(out), _ROWS), triton.cdiv(outputs, tile_outputs)
    return grid, (inputs, outputs, _ROWS, tile_inputs, tile_outputs)


@triton.jit
def _tile(
    matrix: tl.tensor, rows: tl.tensor, has_row: tl.tensor, columns: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """Zeros where a row or a column is lacking."""
    places = matrix + rows[:, None].to(tl.int64) * WIDTH + columns[None, :]
    return tl.load(places, has_row[:, None] & (columns < WIDTH)[None, :], 0.0)


@triton.jit
def _finish(
    out: tl.tensor,
    values: tl.tensor,
    bias: tl.tensor,
    floor: tl.tensor,
    rows: tl.tensor,
    has_row: tl.tensor,
    columns: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    values = tl.maximum(values + tl.load(bias + columns, columns < WIDTH, 0.0)[None, :], floor)
    places = out + rows[:, None] * WIDTH + columns[None, :]
    tl.store(places, values, has_row[:, None] & (columns < WIDTH)[None, :])


@triton.jit(do_not_specialize=["count"])
def _convolve(
    out: tl.tensor,
    features: tl.tensor,
    table: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    floor: tl.tensor,
    count: tl.tensor,
    TAPS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    columns = tl.program_id(1) * TILE_OUT + tl.arange(0, TILE_OUT)
    total = tl.zeros((TILE_ROWS, TILE_OUT), tl.float32)
    for tap in range(TAPS):
        sources = tl.load(table + rows * TAPS + tap, rows < count, -1)
        for start in range(0, IN, TILE_IN):
            channels = start + tl.arange(0, TILE_IN)
            inputs = _tile(features, sources, sources >= 0, channels, IN)
            weight = _tile(weights, tap * IN + channels, channels < IN, columns, OUT)
            total = tl.dot(inputs, weight, total, input_precision="ieee")
    _finish(out, total, bias, floor, rows, rows < count, columns, OUT)


@triton.jit(do_not_specialize=["count"])
def _pool(
    out: tl.tensor,
    point_terms: tl.tensor,
    centre_terms: tl.tensor,
    neighbours: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    if_empty: tl.tensor,
    count: tl.tensor,
    NEIGHBOURS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    columns = tl.program_id(1) * TILE_OUT + tl.arange(0, TILE_OUT)
    highest = tl.full((TILE_ROWS, TILE_OUT), float("-inf"), tl.float32)
    for place in range(NEIGHBOURS):
        sources = tl.load(neighbours + rows * NEIGHBOURS + place, rows < count, -1)
        total = tl.zeros((TILE_ROWS, TILE_OUT), tl.float32)
        for start in range(0, IN, TILE_IN):
            channels = start + tl.arange(0, TILE_IN)
            hidden = _tile(point_terms, sources, sources >= 0, channels, IN)
            hidden -= _tile(centre_terms, rows, rows < count, channels, IN)
            weight = _tile(weights, channels, channels < IN, columns, OUT)
            total = tl.dot(tl.maximum(hidden, 0.0), weight, total, input_precision="ieee")
        highest = tl.where((sources >= 0)[:, None], tl.maximum(highest, total), highest)
    is_empty = tl.load(neighbours + rows * NEIGHBOURS, rows < count, -1) < 0
    stand_in = tl.load(if_empty + columns, columns < OUT, 0.0)
    highest = tl.where(is_empty[:, None], stand_in[None, :], highest)
    _finish(out, highest, bias, 0.0, rows, rows < count, columns, OUT)

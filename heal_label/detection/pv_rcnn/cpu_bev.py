"""The BEV network on a CPU, computed only where the frame differs from an empty scene.

Most of a BEV map is empty, and there each layer gives what it gives for an empty scene. That
response is the same everywhere but near the edges, so it is worked out once, on a tiny map.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from heal_label.arrays import Floats, Ints, Mask
from heal_label.detection.pv_rcnn.folding import TableLayer, fold
from heal_label.detection.pv_rcnn.kernels.cpu import products, winograd
from heal_label.detection.pv_rcnn.kernels.cpu.lanes import LANES
from heal_label.detection.pv_rcnn.kernels.cpu.winograd import PATCH, TILE
from heal_label.detection.pv_rcnn.network.anchor_head import AnchorHead, AnchorPredictions
from heal_label.detection.pv_rcnn.network.bev import BevBackbone, BevMap
from heal_label.detection.pv_rcnn.tensors import to_array
from heal_label.jit import parallel_kernel, prange


@dataclass(frozen=True)
class _Map:
    """`rows[y, x]` is a row of `values`, or -1 for zeros. The empty scene's rows come first."""

    values: Floats
    rows: Ints
    empty_count: int

    @staticmethod
    def stretched(tiny: Tensor, shape: tuple[int, int]) -> _Map:
        """A tiny (1, channels, y, x) response, with its middle repeated to fill the shape."""
        values = to_array(tiny[0].flatten(1).T)
        y, x = (
            np.maximum(np.minimum(np.arange(length), size // 2), np.arange(size - length, size))
            for length, size in zip(shape, tiny.shape[2:], strict=True)
        )
        _, first, inverse = np.unique(
            values.view(f"V{values[0].nbytes}"), return_index=True, return_inverse=True
        )
        rows = inverse.reshape(tiny.shape[2:])[y[:, None], x].astype(np.int32)
        return _Map(values[first], rows, len(first))

    def with_room_for(self, changed: Mask) -> _Map:
        """This empty-scene map with new rows, still to be written, for the changed cells."""
        # PyTorch aligns it, so that no vector of the kernels straddles two cache lines.
        values = torch.empty(self.empty_count + int(changed.sum()), self.values.shape[1]).numpy()
        values[: self.empty_count] = self.values
        rows = self.rows.copy()
        rows[changed] = np.arange(self.empty_count, len(values))
        return _Map(values, rows, self.empty_count)

    def reach(self, stride: int) -> Mask:
        """The output cells whose 3×3 kernel covers a changed cell."""
        changed = np.pad(self.rows >= self.empty_count, 1)
        changed = changed[:-2] | changed[1:-1] | changed[2:]
        reached: Mask = changed[:, :-2] | changed[:, 1:-1] | changed[:, 2:]
        return reached[::stride, ::stride]


def _windows(rows: Ints, size: int, stride: int, padding: int, wanted: Mask) -> Ints:
    """The rows under a square window at each wanted step, with -1 beyond the map."""
    padded = np.pad(rows, (padding, size), constant_values=-1)
    windows = sliding_window_view(padded, (size, size))[::stride, ::stride]
    return windows[np.nonzero(wanted)].reshape(-1, size * size)


class _DirectLayer:
    """Skips zeros, which makes it the faster way through the nearly empty input. Can stride."""

    def __init__(self, weight: Floats, bias: Floats, empty: _Map, stride: int) -> None:
        self._packed, self._bias = products.pack(weight.reshape(9, *weight.shape[2:])), bias
        self._empty, self._stride = empty, stride

    def __call__(self, source: _Map) -> _Map:
        changed = source.reach(self._stride)
        out = self._empty.with_room_for(changed)
        table = _windows(source.rows, 3, self._stride, 1, changed)
        new = out.values[out.empty_count :]
        products.convolve(new, source.values, table, self._packed, self._bias, 0.0)
        return out


class _WinogradLayer:
    def __init__(self, weight: Floats, bias: Floats, empty: _Map) -> None:
        self._packed, self._bias, self._empty = winograd.pack_kernel(weight), bias, empty

    def __call__(self, source: _Map) -> _Map:
        changed = source.reach(stride=1)
        out = self._empty.with_room_for(changed)
        padded = np.pad(changed, [(0, -length % TILE) for length in changed.shape])
        strips = np.logical_or.reduce([padded[y::TILE] for y in range(TILE)])
        tiles = np.logical_or.reduce([strips[:, x::TILE] for x in range(TILE)])
        out_rows = _windows(np.where(changed, out.rows, -1), TILE, TILE, 0, tiles)
        patches = _windows(source.rows, PATCH, TILE, 1, tiles)
        winograd.convolve_tiles(
            out.values, out_rows, source.values, patches, self._packed, self._bias
        )
        return out


class _Branch:
    """One block's upsampling, and its share of the anchor head."""

    def __init__(self, deblock: nn.Module, head_weight: Tensor, head_bias: Tensor) -> None:
        upsample, norm, _ = deblock.children()
        weight, bias = fold(upsample.get_parameter("weight").permute(0, 2, 3, 1), norm)
        self._scale = scale = weight.shape[1]
        self._upsample = TableLayer.of(weight.reshape(1, len(weight), -1), bias.tile(scale**2))
        spare = 0, -len(head_bias) % LANES
        self._head = TableLayer.of(
            nn.functional.pad(head_weight.T, spare)[None],
            nn.functional.pad(head_bias, spare)[None],
            relu=False,
        )

    def __call__(self, source: _Map) -> tuple[Floats, Ints]:
        """The head's output, and its row for each cell at full resolution."""
        scale = self._scale
        upsampled = self._upsample(torch.from_numpy(source.values))
        within = np.arange(scale**2).reshape(scale, 1, scale)
        rows = source.rows[:, None, :, None] * scale**2 + within
        return self._head(upsampled.view(len(upsampled) * scale**2, -1)).numpy(), rows.ravel()


@dataclass(frozen=True)
class _Output:
    """One layer of the head, summed over both branches only for the anchors that are asked for."""

    shares: list[tuple[Floats, Ints]]
    columns: Ints
    """(anchors in a cell, values)"""

    def __getitem__(self, frames_and_rows: tuple[int | Tensor, Tensor], /) -> Tensor:
        cells, within = np.divmod(to_array(frames_and_rows[1]), len(self.columns))
        first, second = (x[rows[cells][..., None], self.columns[within]] for x, rows in self.shares)
        return torch.from_numpy(first + second)

    def dense(self) -> Tensor:
        out = torch.empty(len(self.shares[0][1]), self.columns.size)
        _sum_rows(out.numpy(), *self.shares[0], *self.shares[1], self.columns[0, 0])
        return out.view(1, -1, self.columns.shape[1])


class IncrementalBev:
    """What `BevBackbone` and `AnchorHead` compute together, for one frame."""

    def __init__(self, backbone: BevBackbone, head: AnchorHead, shape: tuple[int, int]) -> None:
        # Cells, at full resolution, from the edge to where no layer notices it any more.
        margin = sum(
            2**i * (len(list(x.children())) // 3 + 1) for i, x in enumerate(backbone.blocks)
        )
        convolutions = [x for x in backbone.blocks.modules() if isinstance(x, nn.Conv2d)]
        tiny = torch.zeros(1, convolutions[0].in_channels, *(min(n, 2 * margin) for n in shape))
        self._blocks: list[list[_DirectLayer | _WinogradLayer]] = []
        for block in backbone.blocks:
            layers: list[_DirectLayer | _WinogradLayer] = []
            self._blocks.append(layers)
            _, *modules = block.children()
            for convolution, norm in zip(modules[::3], modules[1::3], strict=True):
                assert isinstance(convolution, nn.Conv2d)
                tiny, stride = norm(convolution(tiny)).relu(), convolution.stride[0]
                shape = shape[0] // stride, shape[1] // stride
                weight, bias = fold(convolution.weight.permute(2, 3, 1, 0), norm)
                folded = to_array(weight), to_array(bias)
                empty = _Map.stretched(tiny, shape)
                layers.append(
                    _WinogradLayer(*folded, empty)
                    if layers
                    else _DirectLayer(*folded, empty, stride)
                )

        weight, bias = head.joined()
        widths = [x.out_channels for x in backbone.modules() if isinstance(x, nn.ConvTranspose2d)]
        shares = weight.split(widths, dim=1)
        self._branches = list(
            map(_Branch, backbone.deblocks, shares, (bias, bias * 0), strict=True)
        )
        layer_columns = np.split(np.arange(len(bias)), np.cumsum(head.widths)[:-1])
        self._columns = [columns.reshape(head.per_cell, -1) for columns in layer_columns]

    def __call__(self, bev: BevMap, grid: Tensor) -> AnchorPredictions:
        (rows,) = bev.rows
        features, shares = _Map(to_array(bev.values), rows, 0), []
        for layers, branch in zip(self._blocks, self._branches, strict=True):
            for layer in layers:
                features = layer(features)
            shares.append(branch(features))
        classes, deltas, directions = (_Output(shares, columns) for columns in self._columns)
        return AnchorPredictions(grid, classes.dense(), deltas, directions)


@parallel_kernel
def _sum_rows(
    out: Floats, first: Floats, first_rows: Ints, second: Floats, second_rows: Ints, column: int
) -> None:
    for row in prange(len(out)):
        a, b = first[first_rows[row], column:], second[second_rows[row], column:]
        for i in range(out.shape[1]):
            out[row, i] = a[i] + b[i]

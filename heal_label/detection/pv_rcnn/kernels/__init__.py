"""The innermost loops, in one form for the CPU and one for a GPU. Tests hold the two equal.

A convolution is described by a *table*: `table[i, k]` is the input row that output row `i` reads
through kernel tap `k`, or -1 where there is none. The points of a batch lie frame after frame, and
`starts` has each frame's first row, and then the end. All sizes are known on the host, so no
kernel makes it wait for a GPU.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol, cast

from torch import Tensor

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.kernels.voxels import Zyx


class Kernels(Protocol):
    def neighbour_table(
        self, keys: Tensor, out_keys: Tensor, size: Zyx, stride: Zyx, padding: Zyx
    ) -> Tensor:
        """The table of a convolution from `keys` to `out_keys`, both ascending."""

    def transpose_table(self, table: Tensor, input_count: int) -> Tensor:
        """For each input row and tap, the output row that reads it."""

    def pack(self, weight: Tensor) -> Tensor:
        """(..., in, out), laid out as `convolve` and `pool` read it."""

    def convolve(
        self, features: Tensor, table: Tensor, packed: Tensor, bias: Tensor, floor: float
    ) -> Tensor:
        """max(bias + sum over taps of features[table[:, tap]] @ weight[tap], floor).

        `bias` is (1, out). A floor of 0 is a ReLU, and one of -inf is none.
        """

    def weight_gradient(self, features: Tensor, table: Tensor, out_gradient: Tensor) -> Tensor:
        """Of `convolve` with no floor, as (taps, in, out)."""

    def farthest_points(self, xyz: Tensor, starts: Ints, count: int) -> Tensor:
        """(frames, count) rows, each farthest from those before. Short clouds repeat."""

    def ball_query(
        self,
        xyz: Tensor,
        starts: Ints,
        centres: Tensor,
        radii_m: Sequence[float],
        counts: Sequence[int],
    ) -> list[Tensor]:
        """For each radius, (frames × centres, count): the first rows strictly within, then -1."""

    def pool(
        self,
        point_terms: Tensor,
        centre_terms: Tensor,
        neighbours: Tensor,
        packed: Tensor,
        bias: Tensor,
        if_empty: Tensor,
    ) -> Tensor:
        """relu(bias + max over each centre's neighbours of relu(point - centre) @ weight).

        A centre with no neighbours takes `if_empty` as that maximum.
        """

    def suppress(self, boxes: Tensor, max_iou: float, limit: int) -> Tensor:
        """Of (frames, N, 7) boxes, best first: the (frames, limit) rows that NMS keeps, then -1."""


def kernels_for(tensor: Tensor) -> Kernels:
    return cast(Kernels, import_module(f"{__name__}.{'cpu' if tensor.is_cpu else 'gpu'}"))

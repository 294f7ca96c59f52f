"""Set abstraction: each centre gets the maximum of a small network over the points around it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.config import Pooling
from heal_label.detection.pv_rcnn.kernels.neighbours import BallIndex
from heal_label.detection.pv_rcnn.layers import dense_layer
from heal_label.detection.pv_rcnn.tensors import to_array, to_tensor

_LARGE = 2**22  # values, from which on it is their traffic that takes the time


class PointNet(nn.Sequential):
    """Two layers over (offset from the centre, features) of each neighbour, then the maximum."""

    is_mixed_precision = False

    def __init__(self, feature_channels: int, channels: int) -> None:
        super().__init__(
            *dense_layer(3 + feature_channels, channels), *dense_layer(channels, channels)
        )

    def forward(self, points: Tensor, centres: Tensor, neighbours: Ints) -> Tensor:  # type: ignore[override]
        first, first_norm, _, second, second_norm, _ = self
        # OpenPCDet repeats the first neighbour to fill a ball, and BatchNorm counts the repeats.
        rows = np.where(neighbours < 0, neighbours[:, :1], neighbours)
        # The first layer is linear, so it runs once a point, and not once a pair. An empty ball
        # has zeros for input: its -1 reads the added row, and its centre counts as the origin.
        point_terms = nn.functional.pad(first(points), (0, 0, 0, 1))
        filled = to_tensor(rows[:, :1] >= 0, points)
        centre_terms = nn.functional.linear(centres * filled, first.get_parameter("weight")[:, :3])
        # Neighbour-major order makes the maximum a fast reduction over whole slabs.
        gathered = point_terms.index_select(
            0, to_tensor(rows.T.ravel() % len(point_terms), points).long()
        )
        hidden = (gathered.view(-1, *centre_terms.shape) - centre_terms).flatten(0, 1)
        # Only now, with the positions relative, may it lose digits.
        is_coarse = self.is_mixed_precision and hidden.numel() > _LARGE
        # Channels first, since the CPU's BatchNorm sums so many rows badly the other way round.
        hidden = (hidden.bfloat16() if is_coarse else hidden).T.contiguous()
        del gathered
        hidden = first_norm(hidden[None]).relu_()
        hidden = second_norm((second.get_parameter("weight").to(hidden) @ hidden[0])[None])
        pooled: Tensor = hidden[0].unflatten(1, (-1, len(centres))).amax(1).relu().T.to(points)
        return pooled


class BallPooling(nn.Module):
    def __init__(self, feature_channels: int, pooling: Pooling) -> None:
        super().__init__()
        self._pooling = pooling
        self.mlps = nn.ModuleList(
            PointNet(feature_channels, pooling.channels) for _ in pooling.radii_m
        )

    def forward(self, points: Tensor, frame_sizes: Sequence[int], centres: Tensor) -> Tensor:
        """Pool (N, 3 + features) points, frame after frame, at (frames, M, 3) centres."""
        clouds = np.split(to_array(points[:, :3]), np.cumsum(frame_sizes)[:-1])
        indices = [
            BallIndex(cloud, frame_centres, max(self._pooling.radii_m))
            for cloud, frame_centres in zip(clouds, to_array(centres), strict=True)
        ]
        pooled = []
        balls = zip(self.mlps, self._pooling.radii_m, self._pooling.neighbours, strict=True)
        for point_net, radius_m, count in balls:
            found = [index.query(radius_m, count) for index in indices]
            for rows, start in zip(found[1:], np.cumsum(frame_sizes), strict=False):
                rows[rows >= 0] += start
            pooled.append(point_net(points, centres.flatten(0, 1), np.concatenate(found)))
        return torch.cat(pooled, dim=1)

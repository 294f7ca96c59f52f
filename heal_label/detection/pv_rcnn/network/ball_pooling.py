"""Set abstraction: each centre gets the maximum of a small network over the points around it."""

import torch
from torch import Tensor, nn

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.config import Pooling
from heal_label.detection.pv_rcnn.kernels import kernels_for
from heal_label.detection.pv_rcnn.network.layers import dense_layer

_LARGE = 2**22  # values, from which on it is their traffic that takes the time


class PointNet(nn.Sequential):
    """Two layers over (offset from the centre, features) of each neighbour, then the maximum."""

    is_mixed_precision = False

    def __init__(self, feature_channels: int, channels: int) -> None:
        super().__init__(
            *dense_layer(3 + feature_channels, channels), *dense_layer(channels, channels)
        )

    def forward(self, points: Tensor, centres: Tensor, neighbours: Tensor) -> Tensor:  # type: ignore[override]
        first, first_norm, _, second, second_norm, _ = self
        # OpenPCDet repeats the first neighbour to fill a ball, and BatchNorm counts the repeats.
        rows = torch.where(neighbours < 0, neighbours[:, :1], neighbours)
        # The first layer is linear, so it runs once a point, and not once a pair. An empty ball
        # has zeros for input: its -1 reads the added row, and its centre counts as the origin.
        point_terms = nn.functional.pad(first(points), (0, 0, 0, 1))
        filled = rows[:, :1] >= 0
        centre_terms = nn.functional.linear(centres * filled, first.get_parameter("weight")[:, :3])
        # Neighbour-major order makes the maximum a fast reduction over whole slabs.
        gathered = point_terms.index_select(0, rows.T.flatten().long() % len(point_terms))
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

    def forward(self, points: Tensor, starts: Ints, centres: Tensor) -> Tensor:
        """Pool (N, 3 + features) points, frame after frame, at (frames, M, 3) centres."""
        balls = self._pooling.radii_m, self._pooling.neighbours
        found = kernels_for(points).ball_query(points[:, :3].detach(), starts, centres, *balls)
        pairs = zip(self.mlps, found, strict=True)
        return torch.cat([net(points, centres.flatten(0, 1), rows) for net, rows in pairs], dim=1)

"""The network rearranged for fast inference. Its results differ only by rounding."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from heal_label.detection.pv_rcnn.cpu_bev import IncrementalBev
from heal_label.detection.pv_rcnn.folding import TableLayer, fold
from heal_label.detection.pv_rcnn.kernels import kernels_for
from heal_label.detection.pv_rcnn.network.anchor_head import AnchorPredictions
from heal_label.detection.pv_rcnn.network.ball_pooling import PointNet
from heal_label.detection.pv_rcnn.network.bev import BevMap
from heal_label.detection.pv_rcnn.network.model import Network
from heal_label.detection.pv_rcnn.network.sparse import SparseBlock, SparseConv, SparseTensor


class _FoldedSparseBlock(nn.Module):
    def __init__(self, block: SparseBlock) -> None:
        super().__init__()
        convolution, norm = block
        assert isinstance(convolution, SparseConv)
        self._window, self._layer = block.window, TableLayer.of(*fold(convolution.taps, norm))

    def forward(self, sparse: SparseTensor) -> SparseTensor:
        out, table = sparse.layout_after(self._window)
        return replace(out, features=self._layer(sparse.features, table))


class _FoldedPointNet(nn.Module):
    def __init__(self, point_net: PointNet) -> None:
        super().__init__()
        first, first_norm, _, second, second_norm, _ = point_net
        weight, bias = fold(first.get_parameter("weight").T, first_norm)
        self._of_points = TableLayer.of(weight[None], bias, relu=False)
        self._of_centres = TableLayer.of(weight[None, :3], bias * 0, relu=False)
        weight, second_bias = fold(second.get_parameter("weight").T, second_norm)
        self._second = kernels_for(weight).pack(weight), second_bias, bias.relu() @ weight

    def forward(self, points: Tensor, centres: Tensor, neighbours: Tensor) -> Tensor:
        terms = self._of_points(points), self._of_centres(centres)
        return kernels_for(points).pool(*terms, neighbours, *self._second)


class FrozenNetwork(Network):
    """It shares the weights of another. On a CPU it takes one cloud at a time."""

    @torch.no_grad()
    def __init__(self, network: Network) -> None:
        with torch.random.fork_rng(devices=[]):  # its random weights are replaced at once
            super().__init__(network.config)
        self.load_state_dict(network.state_dict(), assign=True)
        self.anchor_grid = network.anchor_grid
        self.eval()
        self._incremental_bev = None
        if self.anchor_grid.is_cpu:
            parts = self.backbone_2d, self.dense_head, self.config.bev_shape
            self._incremental_bev = IncrementalBev(*parts)
        for name, module in list(self.named_modules()):
            if isinstance(module, SparseBlock):
                self.set_submodule(name, _FoldedSparseBlock(module))
            elif isinstance(module, PointNet):
                self.set_submodule(name, _FoldedPointNet(module))

    def predict_anchors(self, bev: BevMap) -> AnchorPredictions:
        if self._incremental_bev is None:
            return super().predict_anchors(bev)
        return self._incremental_bev(bev, self.anchor_grid)

"""The network rearranged for fast inference on a CPU. Its results differ only by rounding."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.arrays import Ints
from heal_label.detection.pv_rcnn.anchor_head import AnchorPredictions
from heal_label.detection.pv_rcnn.ball_pooling import PointNet
from heal_label.detection.pv_rcnn.bev import BevMap
from heal_label.detection.pv_rcnn.cpu_bev import IncrementalBev
from heal_label.detection.pv_rcnn.folding import TableLayer, fold, new_rows
from heal_label.detection.pv_rcnn.kernels import pooling, products
from heal_label.detection.pv_rcnn.network import Network
from heal_label.detection.pv_rcnn.sparse import SparseBlock, SparseConv, SparseTensor
from heal_label.detection.pv_rcnn.tensors import to_array


class _FoldedSparseBlock(nn.Module):
    def __init__(self, block: SparseBlock) -> None:
        super().__init__()
        convolution, norm = block
        assert isinstance(convolution, SparseConv)
        self._window, self._layer = block.window, TableLayer.of(*fold(convolution.taps, norm))

    def forward(self, sparse: SparseTensor) -> SparseTensor:
        out, table = sparse.layout_after(self._window)
        features = self._layer(to_array(sparse.features), table)
        return replace(out, features=torch.from_numpy(features))


class _FoldedPointNet(nn.Module):
    def __init__(self, point_net: PointNet) -> None:
        super().__init__()
        first, first_norm, _, second, second_norm, _ = point_net
        weight, bias = fold(first.get_parameter("weight").T, first_norm)
        self._of_points = TableLayer.of(weight[None], bias, relu=False)
        self._of_centres = TableLayer.of(weight[None, :3], bias * 0, relu=False)
        weight, second_bias = fold(second.get_parameter("weight").T, second_norm)
        self._second = products.pack(weight), second_bias, np.maximum(bias, 0) @ weight

    def forward(self, points: Tensor, centres: Tensor, neighbours: Ints) -> Tensor:
        point_terms = self._of_points(to_array(points))
        centre_terms = self._of_centres(to_array(centres))
        out = new_rows(*centre_terms.shape)
        pooling.pool(out, point_terms, centre_terms, neighbours, *self._second)
        return torch.from_numpy(out)


class CpuNetwork(Network):
    """A frozen copy of a network, which takes one cloud at a time."""

    @torch.no_grad()
    def __init__(self, network: Network) -> None:
        with torch.random.fork_rng(devices=[]):  # its random weights are replaced at once
            super().__init__(network.config)
        self.load_state_dict(network.state_dict(), assign=True)
        self.eval()
        self._bev = IncrementalBev(self.backbone_2d, self.dense_head, self.config.bev_shape)
        for name, module in list(self.named_modules()):
            if isinstance(module, SparseBlock):
                self.set_submodule(name, _FoldedSparseBlock(module))
            elif isinstance(module, PointNet):
                self.set_submodule(name, _FoldedPointNet(module))

    def predict_anchors(self, bev: BevMap) -> AnchorPredictions:
        return self._bev(bev, self.anchor_grid)

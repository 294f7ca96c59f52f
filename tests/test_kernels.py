"""Each kernel against the plain way to compute the same thing."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from heal_label.detection.pv_rcnn.kernels import voxels
from heal_label.detection.pv_rcnn.kernels.neighbours import BallIndex, farthest_points
from heal_label.detection.pv_rcnn.sparse import SparseConv, SparseTensor, Window


def cloud(count, seed=0):
    return np.random.default_rng(seed).normal(0, 3, (count, 3)).astype(np.float32)


@pytest.mark.parametrize("count", [1, 5, 128, 1000])
def test_farthest_points(count):
    xyz, expected = cloud(count), [0]
    while len(expected) < min(count, 50):
        expected.append(((xyz[:, None] - xyz[expected]) ** 2).sum(2).min(1).argmax())
    assert farthest_points(xyz, 50).tolist() == np.resize(expected, 50).tolist()


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_ball_query(count):
    xyz, centres = cloud(count), np.vstack([cloud(200, seed=1) * 2, np.float32([[1e9, 0, 0]])])
    found = BallIndex(xyz, centres, 1.5).query(1.0, 8)
    for centre, rows in zip(centres, found, strict=True):
        near = np.flatnonzero(((xyz - centre) ** 2).sum(1) < 1)[:8].tolist()
        assert rows.tolist() == near + [-1] * (8 - len(near))


@pytest.mark.parametrize("window", [None, Window(), Window((3, 1, 1), (2, 1, 1), (0, 0, 0))])
def test_sparse_convolution_and_its_gradients_equal_a_dense_one(window):
    torch.manual_seed(0)
    occupied = torch.rand(2, 7, 10, 9) < 0.2
    keys = occupied.nonzero().numpy() @ (1 << np.array([48, 32, 16, 0]))
    features = torch.randn(len(keys), 16, requires_grad=True)
    shape = window or Window(stride=(1, 1, 1))
    convolution = SparseConv(16, 32, shape.size)
    out, table = SparseTensor(features, keys, (7, 10, 9)).layout_after(window)
    ours = convolution(features, table)

    dense = torch.zeros(2, 7, 10, 9, 16).index_put((occupied,), features).movedim(4, 1)
    full = F.conv3d(dense, convolution.weight.movedim(4, 1), None, shape.stride, shape.padding)
    written = full.any(1) if window else occupied
    assert np.array_equal(voxels.coordinates(out.keys), written.nonzero())
    expected = full.movedim(1, 4)[written]
    torch.testing.assert_close(ours, expected)
    inputs, upstream = (features, convolution.weight), torch.randn_like(ours)
    gradients = [torch.autograd.grad(x, inputs, upstream) for x in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)

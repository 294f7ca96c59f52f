"""Both forms of each kernel against the plain way to compute the same thing."""

from functools import partial
from importlib import import_module
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from heal_label.detection.pv_rcnn import kernels
from heal_label.detection.pv_rcnn.kernels import voxels
from heal_label.detection.pv_rcnn.network.sparse import KernelShape, SparseConv, SparseTensor
from heal_label.geometry.overlap import iou_bev


@pytest.fixture(params=["cpu", "gpu"])
def form(request, monkeypatch):
    device = request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"
    module = import_module(f"{kernels.__name__}.{request.param}")
    monkeypatch.setattr(kernels, "import_module", lambda _: module)
    return SimpleNamespace(**vars(module), tensor=partial(torch.as_tensor, device=device))


def cloud(count, seed=0):
    return np.random.default_rng(seed).normal(0, 3, (count, 3)).astype(np.float32)


def test_farthest_points(form):
    starts = np.cumsum([0, 1, 5, 128, 5000])
    xyz = cloud(starts[-1]).round()  # which makes for ties
    chosen = form.farthest_points(form.tensor(xyz), starts, 20)
    for rows, (start, stop) in zip(chosen.tolist(), pairwise(starts), strict=True):
        own, expected = xyz[start:stop], [0]
        while len(expected) < min(len(own), 20):
            expected.append(((own[:, None] - own[expected]) ** 2).sum(2).min(1).argmax())
        assert rows == (start + np.resize(expected, 20)).tolist()


def test_ball_query(form):
    starts = np.cumsum([0, 1, 0, 1500])
    xyz, centres = cloud(starts[-1]), cloud(3 * 41, seed=1).reshape(3, -1, 3)
    centres[:, 0], centres[:, 1] = [1e9, 0, 0], xyz[0]
    found = form.ball_query(form.tensor(xyz), starts, form.tensor(centres), (1, 4), (12, 8))
    for table, radius_m, count in zip(found, (1, 4), (12, 8), strict=True):
        for frame, centre in np.ndindex(centres.shape[:2]):
            gaps = ((xyz - centres[frame, centre]) ** 2).sum(1)
            near = [x for x in range(*starts[frame:][:2]) if gaps[x] < radius_m**2]
            assert table[41 * frame + centre].tolist() == [*near, *[-1] * count][:count]


@pytest.mark.parametrize(
    ("window", "channels"),
    [
        (None, (16, 32)),
        (KernelShape(), (16, 16)),
        (KernelShape((3, 1, 1), (2, 1, 1), (0, 0, 0)), (48, 80)),
    ],
)
@pytest.mark.slow
def test_sparse_convolution_and_its_gradients_equal_a_dense_one(form, window, channels):
    torch.manual_seed(0)
    occupied = torch.rand(2, 7, 8, 5) < 0.2
    keys = occupied.nonzero().numpy() @ (1 << voxels.SHIFTS)
    features = torch.randn(len(keys), channels[0], requires_grad=True)
    shape, moved = window or KernelShape(stride=(1, 1, 1)), form.tensor(features)
    convolution = SparseConv(*channels, shape.size).to(moved.device)
    out, table = SparseTensor(moved, keys, (7, 8, 5)).layout_after(window)
    ours = convolution(moved, table).cpu()

    dense = torch.zeros(2, 7, 8, 5, channels[0]).index_put((occupied,), features).movedim(4, 1)
    weight = convolution.weight.cpu().movedim(4, 1)
    full = F.conv3d(dense, weight, None, shape.stride, shape.padding)
    written = full.any(1) if window else occupied
    assert np.array_equal(voxels.coordinates(out.keys), written.nonzero())
    expected = full.movedim(1, 4)[written]
    torch.testing.assert_close(ours, expected)
    inputs, upstream = (features, convolution.weight), torch.randn_like(ours)
    gradients = [torch.autograd.grad(x, inputs, upstream) for x in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_pooling(form):
    torch.manual_seed(0)
    points, centres, weight, bias, if_empty = (torch.randn(x, 48) for x in (30, 70, 48, 1, 1))
    neighbours = torch.randint(30, (70, 5), dtype=torch.int32)
    neighbours[torch.arange(5) >= torch.arange(70)[:, None] % 6] = -1
    products = (points[neighbours] - centres[:, None]).relu() @ weight
    highest = products.masked_fill(neighbours[..., None] < 0, -torch.inf).amax(1)
    expected = (torch.where(neighbours[:, :1] < 0, if_empty, highest) + bias).relu()
    inputs = map(form.tensor, (points, centres, neighbours, form.pack(weight), bias, if_empty))
    torch.testing.assert_close(form.pool(*inputs).cpu(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("count", "max_iou", "limit"), [(1, 0.5, 3), (60, 0.01, 40), (1100, 0.3, 25)]
)
@pytest.mark.slow
def test_suppression(form, count, max_iou, limit):
    low, high = [-4, -4, 0, 1, 0.5, 1, -4], [4, 4, 1, 5, 2, 2, 4]
    boxes = np.random.default_rng(0).uniform(low, high, (2, count, 7)).astype(np.float32)
    boxes[0, 1::3] = boxes[0, 0]
    boxes[0, 2::3, 6] = 0  # edges that are parallel
    boxes[1, 1:1050] = boxes[1, 0] if count > 1050 else boxes[1, 1:1050]
    kept = form.suppress(form.tensor(boxes), max_iou, limit)
    for rows, own in zip(kept.tolist(), boxes, strict=True):
        iou, expected = iou_bev(own, own), []
        for row in range(count):
            expected += [row] if (iou[row, expected] <= max_iou).all() else []
        assert rows == [*expected, *[-1] * limit][:limit]

"""The network around the GPU's kernels. On a machine with a GPU, these run on it."""

import copy
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import heal_label as hl
from heal_label.detection.pv_rcnn.config import ProposalRule
from heal_label.detection.pv_rcnn.inference import Inference
from heal_label.loop.detectors import starter_weights
from heal_label.progress import silent
from heal_label.synthetic.street import CAMERA_HALF_ANGLE_RAD, street_scene
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.epochs import train
from heal_label.training.pv_rcnn.objective import Objective
from tests.support import gpu_path

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def network():
    """The starter weights, with less to do."""
    detector = hl.load_detector(starter_weights("kitti-small"), device="cpu").reaching(20)
    few = ProposalRule(candidates=64, kept=24, max_iou=0.5)
    less = {"keypoint_count": 64, "min_training_keypoints": 64, "training_rois": 8}
    config = detector.network.config
    return detector.with_config(
        config.model_copy(update=less | {"proposals": few, "training_proposals": few})
    ).network


@pytest.fixture(scope="module")
def samples():
    scenes = (street_scene([5, x], CAMERA_HALF_ANGLE_RAD) for x in (2, 3))
    return [replace(x, points=x.points[x.points[:, 2] > -1.4][::4]) for x in scenes]


def assert_same(ours, expected):
    assert [x.boxes.labels.tolist() for x in ours] == [x.boxes.labels.tolist() for x in expected]
    for one, other in zip(ours, expected, strict=True):
        np.testing.assert_allclose(one.boxes.geometry, other.boxes.geometry, atol=1e-3)
        np.testing.assert_allclose(one.boxes.scores, other.boxes.scores, atol=1e-3)
        torch.testing.assert_close(one.hidden.cpu(), other.hidden.cpu(), atol=1e-3, rtol=1e-3)


def test_a_batch_finds_what_the_cpu_finds_in_each_cloud(network, samples, gpu):
    beyond, above = np.float32([[[500, 0, 0, 0]], [[5, 0, 30, 0]]])
    clouds = [beyond, samples[0].points, above, samples[1].points]
    expected = Inference(network).find(clouds)
    assert [bool(len(x.boxes)) for x in expected] == [False, True, False, True]
    with gpu_path.inference(network, gpu) as inference:
        assert_same(inference.find(clouds), expected)


def test_a_training_step_has_the_cpus_loss_and_gradients(network, samples, gpu):
    def step(device):
        learner = copy.deepcopy(network).to(device).train()
        for module in learner.modules():
            module.training &= not isinstance(module, torch.nn.Dropout)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            (loss := Objective(learner).loss_of(None, samples, np.random.default_rng(0))).backward()
        return [loss.item(), *(x.grad.norm().item() for x in learner.parameters())]

    expected = step("cpu")
    with gpu_path.gpu_kernels(gpu):
        assert step(gpu) == pytest.approx(expected, rel=1e-2, abs=1e-4)


def test_batches_shrink_until_they_fit_in_memory(network, samples):
    inference, sizes, room = Inference(network), [], 1
    clouds = [x.points for x in samples] * 3
    expected, candidates = inference.find(clouds), inference.candidates

    def limited(batch, first_stage_only):
        sizes.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return candidates(batch, first_stage_only)

    inference.candidates, inference._at_once = limited, 8
    assert_same(inference.find(clouds), expected)
    assert sizes == [6, 3, *[1] * 6]
    room = 0
    with pytest.raises(hl.HealLabelError, match="does not fit in the memory"):
        inference.find(clouds)


def test_a_training_step_is_split_until_it_fits_in_memory():
    def trained(room):
        def loss_of(bank, batch, random):
            if len(batch) > room:
                raise torch.OutOfMemoryError
            return (layer(torch.tensor(batch)[:, None]) - 1).square().mean()

        torch.manual_seed(0)
        layer, dataset = torch.nn.Linear(1, 1), Dataset([float(x) for x in range(5)])
        train(layer, loss_of, dataset, TrainConfig(9, 0.1, batch_size=5), silent, None)
        return layer.state_dict()

    torch.testing.assert_close(trained(room=2), trained(room=5))
    with pytest.raises(hl.HealLabelError, match="does not fit in the GPU's memory"):
        trained(room=0)


def test_half_precision_changes_little_and_is_given_up_if_it_overflows(network, samples, gpu):
    def both_ways(network):
        inference = Inference(network.to(gpu))
        inference.network._incremental_bev, inference._fits_in_half = None, True
        return [inference.find([samples[0].points], x) for x in (False, True)]

    ((exact,), (half,)), loud = both_ways(copy.deepcopy(network)), copy.deepcopy(network)
    assert 0 < np.abs(half.boxes.geometry[0] - exact.boxes.geometry[0]).max() < 0.01
    convolution, norm = loud.backbone_2d.blocks[0][1:3]
    with torch.no_grad():
        for tensor, factor in (
            (convolution.weight, 1e7),
            (norm.running_mean, 1e7),
            (norm.running_var, 1e14),
        ):
            tensor *= factor
    assert_same(*both_ways(loud))


@pytest.mark.usefixtures("gpu")
def test_every_kernel_compiles_for_an_h100_and_nothing_waits_for_the_device():
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    command = [sys.executable, "-W", "error:TRITON", gpu_path.__file__]
    compiled = subprocess.check_output(command, env=environment)
    assert compiled.split() == [b"_convolve", b"_farthest", b"_pool", b"_query", b"_suppress"]

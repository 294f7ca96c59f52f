"""Training in two processes, through DDP on the CPU."""

import copy
import os

import numpy as np
import pytest
import torch

import heal_label as hl
from heal_label.detection.sample import Sample
from heal_label.loop.detectors import starter_weights
from heal_label.synthetic.street import CAMERA_HALF_ANGLE_RAD, street_scene
from heal_label.training.ddp import data_parallel
from heal_label.training.learner import Learner, Step
from heal_label.training.pv_rcnn.objective import Objective
from heal_label.workers.machine import cores, cores_shared
from tests.support.samples import children, configure


def gradient(learner):
    return torch.cat([x.grad.flatten() for x in learner.parameters()])


def test_a_team_descends_the_mean_of_its_members_gradients():
    network = hl.load_detector(starter_weights("kitti-small"), device="cpu").reaching(30).network
    learner = Learner([network.train()], Objective(network).loss_of)
    scenes = [street_scene([5, x], CAMERA_HALF_ANGLE_RAD) for x in (2, 3)]
    empty = Sample(np.empty((0, 4), np.float32), hl.Boxes(), scenes[0].region, scenes[0].classes)

    def step(batch, *rank):
        return Step(batch, seed=[1, 2, 3, *rank], rate=0, norm_momentum=0.1)

    def own_gradient(rank):
        with cores_shared(2):
            (alone := copy.deepcopy(learner)).loss(None, step([scenes[rank]], rank)).backward()
        return gradient(alone)

    def assert_along(expected):
        """The length is clipped."""
        assert torch.cosine_similarity(gradient(learner), expected, 0) > 0.9999

    own, before = [own_gradient(0), own_gradient(1)], cores()
    assert torch.cosine_similarity(*own, 0) < 0.9
    with data_parallel(learner, 2) as team:
        assert team.learn(None, step(scenes))
        assert_along(sum(own))
        assert not team.learn(None, step([empty, empty]))
        assert team.learn(None, step([empty, scenes[1]]))
        assert_along(own[1])
        children(os.getpid(), "heal_label.workers.process")[0].kill()
        with pytest.raises(hl.HealLabelError, match="process has ended"):
            team.learn(None, step(scenes))
    assert cores() == before


class FailingLoss(torch.nn.Linear):
    def loss_of(self, bank, batch, random):
        loss = self.weight.sum()
        if batch == ["forward"]:
            raise MemoryError
        if batch == ["backward"]:
            loss.register_hook(lambda _: self.loss_of(bank, ["forward"], random))
        return loss


@pytest.mark.parametrize("failure", ["forward", "backward"])
def test_nobody_waits_for_a_helper_that_has_failed(failure):
    module = FailingLoss(1, 1, bias=False)
    with data_parallel(Learner([module], module.loss_of), 2) as team, pytest.raises(MemoryError):
        team.learn(None, Step(["fine", failure], seed=[0], rate=0, norm_momentum=0.1))


def test_two_processes_train_a_model_in_half_the_steps(workspace, scenes):
    workspace.add(scenes, labelled=True, split="train")
    configure(workspace, "training", processes=2, batch_size=1)
    steps = []

    def counted(items, description):
        steps.extend(items if description == "Training" else [])
        return items

    report = hl.Workspace.open(workspace.root, counted).train(epochs=1)
    assert (report.round, len(steps)) == (1, 3)
    old, new = (
        hl.load_detector(x, device="cpu").network.dense_head.conv_cls.weight
        for x in (starter_weights("kitti-small"), workspace.root / report.model)
    )
    assert 0 < (new - old).abs().max() < 0.1
    assert not children(os.getpid(), "heal_label.workers.process")

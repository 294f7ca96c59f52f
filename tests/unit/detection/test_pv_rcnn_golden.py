"""Our PV-RCNN against OpenPCDet's outputs, stage by stage."""

import os
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch

from heal_label.detection.pv_rcnn.detector import load_detector
from heal_label.detection.pv_rcnn.inference import Inference
from heal_label.detection.pv_rcnn.kernels.voxels import coordinates
from heal_label.detection.pv_rcnn.network import box_coding
from heal_label.detection.pv_rcnn.network.voxel_backbone import voxelise
from heal_label.detection.sample import Sample
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.overlap import iou_3d, iou_bev
from heal_label.geometry.region import Region
from heal_label.training.pv_rcnn import targets
from heal_label.training.pv_rcnn.losses import all_losses
from tests.support import gpu_path

pytestmark = pytest.mark.slow

TOLERANCE = 2e-4
FRAMES = "000000", "000001"
WITH_GPU_KERNELS = "TEST_GPU" in os.environ  # the interpreter takes a minute a frame


def plain(values):
    return values.cpu().numpy() if torch.is_tensor(values) else values


def error(ours, golden):
    assert tuple(ours.shape) == golden.shape
    return np.abs(plain(ours) - golden) / (1 + np.abs(golden))


def assert_close(ours, golden):
    assert error(ours, golden).max() < TOLERANCE


def pair_up(boxes, golden):
    """For each golden box, the row of ours that is nearest."""
    return np.abs(golden[:, None] - plain(boxes)).sum(2).argmin(1)


@pytest.fixture(scope="module")
def detector(openpcdet_checkpoint):
    return load_detector(openpcdet_checkpoint, preset="kitti", device="cpu")


@pytest.fixture(scope="module", params=FRAMES)
def golden(reference, request):
    return dict(np.load(reference / "pv_rcnn" / f"kitti_{request.param}.npz"))


@pytest.fixture(scope="class", params=["CPU", "unfolded", *["GPU"] * WITH_GPU_KERNELS])
def run(detector, golden, request):
    """A network and its encoding of the golden frame. Its patches end with the class."""
    with ExitStack() as stack:
        network = detector.network
        if request.param == "CPU":
            network = Inference(network).network
        elif request.param == "GPU":
            device = request.getfixturevalue("gpu")
            network = stack.enter_context(gpu_path.inference(network, device)).network
        stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        with torch.no_grad():
            encoding = network.encode([golden["points"]])
        yield network, encoding


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


@pytest.mark.usefixtures("no_grad")
class TestInference:
    def test_voxels(self, detector, golden):
        voxels = voxelise([golden["points"]], detector.network.config, torch.empty(0))
        order = voxels.appearance_order
        assert np.array_equal(coordinates(voxels.sparse.keys)[order, 1:], golden["voxel_coords"])
        assert_close(voxels.sparse.features[order], golden["voxel_features"])

    def test_sparse_stages(self, run, golden):
        names = "conv1", "conv2", "conv3", "conv4", "out"
        for name, stage in zip(names, run[1].stages, strict=True):
            assert np.array_equal(coordinates(stage.keys)[:, 1:], golden[f"{name}_coords"])
            assert_close(stage.features[golden[f"{name}_rows"]], golden[f"{name}_features"])
            assert_close(stage.features.mean(0), golden[f"{name}_mean"])

    def test_bev_backbone(self, run, golden):
        network, encoding = run
        dense = encoding.bev.dense()
        assert_close(dense[0].flatten(1).T[golden["bev_rows"]], golden["bev_in"])
        out = network.backbone_2d(dense)[0].flatten(1).T
        assert_close(out[golden["bev_rows"]], golden["bev_out"])
        assert_close(out.double().mean(0), golden["bev_out_mean"])

    def test_anchor_head(self, run, golden):
        anchors, rows = run[1].anchors, torch.from_numpy(golden["rpn_rows"]).long()
        assert_close(anchors.class_logits[0, rows], golden["rpn_logits"])
        assert_close(anchors.deltas[0, rows], golden["rpn_deltas"])
        assert_close(anchors.direction_logits[0, rows], golden["rpn_dir"])
        assert_close(anchors.boxes(0, rows), golden["rpn_boxes"])

    def test_keypoints(self, run, golden):
        keypoints, rows = run[1].keypoints, golden["keypoint_rows"]
        assert np.array_equal(plain(keypoints.xyz[0]), golden["keypoints"])
        assert_close(keypoints.gathered[rows], golden["keypoint_concat"])
        assert_close(keypoints.fused[rows], golden["keypoint_features"])
        assert_close(run[1].keypoint_logits[0].sigmoid(), golden["keypoint_scores"])

    def test_proposals_and_their_refinement(self, run, golden):
        network, encoding = run
        proposals = encoding.anchors.propose(network.config.proposals)
        order = pair_up(proposals.boxes[0], golden["rois"])
        assert sorted(order) == list(range(100))
        assert_close(proposals.boxes[0, order], golden["rois"])
        assert_close(proposals.logits[0, order], golden["roi_logits"])
        assert np.array_equal(plain(proposals.class_ids[0, order]) + 1, golden["roi_labels"])

        refined = network.refine(encoding, proposals.boxes[:, order])
        worst = np.maximum(
            error(refined.boxes[0], golden["rcnn_boxes"]).max(1),
            error(refined.logits[0], golden["rcnn_logits"]),
        )
        assert (worst < TOLERANCE).sum() >= 97

    def test_second_stage_given_the_golden_rois(self, run, golden):
        network, encoding = run
        rois = torch.from_numpy(golden["rois"])[None].to(network.device)
        pooled = network.roi_head.pool(encoding.keypoints, encoding.keypoint_logits, rois)
        assert_close(pooled[:2], golden["roi_pooled"])
        refined = network.refine(encoding, rois)
        assert_close(refined.logits[0], golden["rcnn_logits"])
        assert_close(refined.deltas[0], golden["rcnn_deltas"])
        assert_close(refined.boxes[0], golden["rcnn_boxes"])

    def test_detections(self, detector, golden):
        boxes, expected = detector.detect(golden["points"]), golden["final_boxes"].copy()
        expected[:, 6] = wrap_angle(expected[:, 6])
        assert_close(boxes.geometry, expected)
        assert_close(boxes.scores, golden["final_scores"])
        assert list(boxes.labels) == [detector.classes[i - 1] for i in golden["final_labels"]]

    def test_overlaps(self, golden):
        # OpenPCDet counts corners within 1 cm as inside, where we clip exactly.
        for ours, name in ((iou_bev, "iou_bev"), (iou_3d, "iou_3d")):
            assert np.abs(ours(golden["rois"], golden["rcnn_boxes"]) - golden[name]).max() < 0.012


class TestTraining:
    @pytest.fixture(scope="class")
    @staticmethod
    def batch(reference):
        return dict(np.load(reference / "pv_rcnn" / "train_batch.npz"))

    @pytest.fixture(scope="class")
    @staticmethod
    def step(reference, batch, openpcdet_checkpoint):
        network = load_detector(openpcdet_checkpoint, device="cpu").network.train()
        config = network.config
        for module in network.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()
        clouds = [np.load(reference / "pv_rcnn" / f"kitti_{x}.npz")["points"] for x in FRAMES]
        truths = []
        for cloud, rows in zip(clouds, batch["gt_boxes"], strict=True):
            rows = rows[rows[:, 7] > 0]
            boxes = Boxes(rows[:, :7], [config.classes[int(i) - 1] for i in rows[:, 7]])
            everywhere = Region.rectangle(-99, -99, 99, 99)
            truths.append(
                targets.Truth.of(Sample(cloud, boxes, everywhere, config.classes), config)
            )
        encoding = network.encode(clouds)
        refined = network.refine(encoding, torch.from_numpy(batch["rois"]))
        matched = map(
            targets.match_rois, batch["rois"], batch["roi_labels"] - 1, truths, strict=True
        )
        # OpenPCDet's IoU is inexact, so the confidence loss is compared on its values.
        roi_targets = [
            replace(x, iou=iou) for x, iou in zip(matched, batch["roi_iou"], strict=True)
        ]
        losses = all_losses(encoding, refined, roi_targets, truths, config)
        sum(losses.values()).backward()
        return network, encoding, truths, losses

    def test_targets(self, step, batch):
        network, encoding, truths, _ = step
        grid, deltas = network.anchor_grid.numpy(), []
        for frame, truth in enumerate(truths):
            labels, boxes = targets.anchor_targets(grid, truth, network.config.anchors)
            assert np.array_equal(labels, batch["anchor_labels"][frame])
            anchors = grid.reshape(-1, 7)[labels > 0]
            deltas.append(box_coding.encode(torch.from_numpy(boxes), torch.from_numpy(anchors)))
            xyz = encoding.keypoints.xyz[frame].numpy()
            assert np.array_equal(
                targets.keypoint_labels(xyz, truth), batch["keypoint_labels"][frame]
            )
            iou = targets.match_rois(
                batch["rois"][frame], batch["roi_labels"][frame] - 1, truth
            ).iou
            # Its corner margin errs most on near-equal small boxes, where it even exceeds 1.
            # The confidence target is 1 from 0.75 on, so nothing there reaches a loss.
            assert np.abs(iou.clip(0, 0.75) - batch["roi_iou"][frame].clip(0, 0.75)).max() < 0.015
            assert np.array_equal(iou > targets.FOREGROUND_IOU, batch["roi_reg_mask"][frame])
        assert_close(torch.cat(deltas), batch["anchor_targets"])

    def test_the_seven_losses(self, step, batch):
        losses = {f"loss_{name}": loss.item() for name, loss in step[3].items()}
        losses["loss_total"] = sum(losses.values())
        expected = {name: float(batch[name]) for name in batch if name.startswith("loss_")}
        assert losses == pytest.approx(expected, rel=1e-4)

    def test_gradient_norms(self, step, batch):
        norms = {name: p.grad.norm().item() for name, p in step[0].named_parameters()}
        expected = dict(zip(batch["grad_keys"].tolist(), batch["grad_norms"], strict=True))
        assert norms == pytest.approx(expected, rel=2e-2)

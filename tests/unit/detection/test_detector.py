from dataclasses import replace

import numpy as np
import pytest
import torch

import heal_label as hl
from heal_label.detection.detector import SecondView, detect_both_views
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.detection.pv_rcnn.frozen import FrozenNetwork
from heal_label.detection.sample import Sample
from heal_label.evaluation.average_precision import Evaluation
from heal_label.geometry.overlap import iou_bev
from heal_label.geometry.region import Region
from heal_label.loop.detectors import starter_weights
from heal_label.synthetic.street import CAMERA_HALF_ANGLE_RAD, street_scene
from heal_label.training import trainer
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.pv_rcnn import targets
from heal_label.training.pv_rcnn.losses import all_losses
from heal_label.training.pv_rcnn.objective import Objective


@pytest.fixture(scope="module")
def starter():
    return hl.load_detector(starter_weights("kitti-small"), device="cpu")


@pytest.fixture(scope="module")
def scene():
    return street_scene([5, 0], CAMERA_HALF_ANGLE_RAD)


def car_ap(detector, samples):
    results = Evaluation([(x, detector.detect(x.points)) for x in samples], ["Car"])
    return results.average_precisions()["Car"]["bev"]["0.5"]


class TestCheckpoints:
    def test_the_old_kernel_layout_and_numpy_scalars(
        self, openpcdet_state, openpcdet_checkpoint, tmp_path
    ):
        old = {
            k: v.permute(1, 2, 3, 4, 0) if v.ndim == 5 else v for k, v in openpcdet_state.items()
        }
        content = {"model_state": old, "optimizer_state": {"lr": np.float64(0.01)}}
        torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
        loaded = [hl.load_detector(x) for x in (tmp_path / "old.pth", openpcdet_checkpoint)]
        torch.testing.assert_close(*(x.network.state_dict() for x in loaded), rtol=0, atol=0)
        assert loaded[0].second_view is SecondView.MIRROR

    @pytest.mark.parametrize("is_zip", [True, False])
    def test_a_pickled_object_is_refused_and_not_run(self, tmp_path, is_zip):
        class Payload:
            def __reduce__(self):
                return (tmp_path / "ran").touch, ()

        torch.save(
            {"model_state": Payload()},
            tmp_path / "object.pth",
            _use_new_zipfile_serialization=is_zip,
        )
        with pytest.raises(hl.HealLabelError, match="could run code"):
            hl.load_detector(tmp_path / "object.pth")
        assert not (tmp_path / "ran").exists()

    def test_another_shape_is_named(self, openpcdet_state, tmp_path):
        state = openpcdet_state | {"dense_head.conv_cls.weight": torch.zeros(2, 512, 1, 1)}
        torch.save({"model_state": state}, tmp_path / "car.pth")
        with pytest.raises(hl.HealLabelError, match=r"conv_cls.weight is \(2, 512, 1, 1\) where"):
            hl.load_detector(tmp_path / "car.pth")

    @pytest.mark.parametrize("name", ["cut.pth", "old.pth", "cut.safetensors"])
    def test_a_file_cut_short(self, starter, tmp_path, name):
        path = tmp_path / name
        state, is_zip = starter.network.state_dict(), name != "old.pth"
        torch.save(state, path, _use_new_zipfile_serialization=is_zip)
        if "safe" in name:
            starter.save(path)
        path.write_bytes(path.read_bytes()[:100_000])
        with pytest.raises(hl.HealLabelError, match="damaged"):
            hl.load_detector(path)

    def test_our_own_file_detects_the_same(self, starter, scene, tmp_path):
        starter.save(tmp_path / "model.safetensors")
        loaded = hl.load_detector(tmp_path / "model.safetensors", device="cpu")
        assert loaded.detect(scene.points) == starter.detect(scene.points)

    def test_an_unusable_device_is_named(self):
        with pytest.raises(hl.HealLabelError, match="'cuda:99'"):
            hl.load_detector(starter_weights("kitti-small"), device="cuda:99")


class TestStarterWeights:
    def test_are_small(self):
        assert starter_weights("kitti-small").stat().st_size <= 5_000_000

    def test_find_the_cars_of_unseen_scenes(self, starter):
        assert car_ap(starter, [street_scene([5, i], CAMERA_HALF_ANGLE_RAD) for i in range(8)]) > 65

    def test_see_the_same_objects_after_a_half_turn(self, starter, scene):
        assert starter.second_view is SecondView.HALF_TURN
        first, second = detect_both_views(starter, scene.points)
        assert first != second
        assert (iou_bev(first.geometry[:3], second.geometry).max(1) > 0.5).all()

    def test_keep_what_they_know_among_other_classes(self, starter, scene):
        found = starter.with_classes(["Boat", "Car"]).detect(scene.points)
        assert set(found.labels) == {"Car"}
        best = starter.detect(scene.points).of_classes(["Car"])[:3]
        np.testing.assert_allclose(found.geometry[:3], best.geometry, atol=1e-4)


@pytest.mark.slow
def test_the_fast_path_equals_the_plain_one_up_to_the_map_edges(starter):
    points = np.random.default_rng(0).uniform([-70, -40, -3, 0], [70, 40, 1, 1], (300, 4))
    clouds = [np.vstack([points, street_scene([5, 1]).points]).astype(np.float32)]
    with torch.no_grad():
        plain, fast = (x.encode(clouds) for x in (starter.network, FrozenNetwork(starter.network)))
    for part in (
        lambda x: x.anchors.class_logits,
        lambda x: x.anchors.deltas[0, torch.arange(x.anchors.class_logits.shape[1])],
        lambda x: x.keypoint_logits,
    ):
        torch.testing.assert_close(part(fast), part(plain), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "points",
    [[], [[500, 0, 0, 0]], [[5, 0, 30, 0]], [[5, 0, -1, 0]], [[5, 0, np.nan, 0], [5, 0, -1, 0]]],
)
def test_next_to_no_points_give_no_boxes(starter, points):
    assert len(starter.detect(np.float32(points).reshape(-1, 4))) == 0


class TestTraining:
    @pytest.mark.slow
    def test_learns_a_scene_from_scratch(self):
        scene = street_scene([5, 2], CAMERA_HALF_ANGLE_RAD)
        region = Region.rectangle(0, -10, 24, 10)
        sample = Sample(
            scene.points[region.contains(scene.points)], scene.boxes, region, scene.classes
        )
        untrained = PvRcnn.untrained(Config.preset("kitti-small"), seed=0, device="cpu")
        trained = trainer.trained(
            untrained, Dataset([sample]), TrainConfig(epochs=110, learning_rate=0.01, batch_size=1)
        )

        def loss(detector):
            """On turns and scales that it has not met. AP after so few steps is mostly luck."""
            network, random = detector.network.train(), np.random.default_rng(99)
            return np.mean(
                [Objective(network).loss_of(None, [sample], random).item() for _ in range(6)]
            )

        assert loss(trained) < 0.7 * loss(untrained)

    @pytest.mark.slow
    def test_is_seeded(self, starter, scene):
        first, again, other = (
            trainer.trained(starter, Dataset([scene]), TrainConfig(2, 0.001, seed=seed)).detect(
                scene.points
            )
            for seed in (1, 1, 2)
        )
        np.testing.assert_allclose(first.geometry, again.geometry, atol=1e-3)
        assert first != other

    @pytest.mark.slow
    def test_an_empty_label_teaches_background(self, starter, scene):
        with_boxes, without = (
            trainer.trained(starter, Dataset([sample]), TrainConfig(12, 0.007))
            .detect(scene.points)
            .scores.sum()
            for sample in (scene, replace(scene, boxes=hl.Boxes()))
        )
        assert without < with_boxes / 2

    @pytest.mark.parametrize(("scale", "lift_m"), [(1, 99), (0, 0)])
    def test_frames_with_nothing_in_range_are_an_error(self, starter, scene, scale, lift_m):
        far = replace(scene, points=scene.points * scale + np.float32([0, 0, lift_m, 0]))
        with pytest.raises(hl.HealLabelError, match="nothing to learn"):
            trainer.trained(starter, Dataset([far]), TrainConfig(1, 0.001))

    def test_what_was_not_labelled_is_not_background(self, starter, scene):
        van = hl.Boxes([[10, 0, -1, 5, 2, 2, 0]], ["Van"])
        config, region = starter.network.config, Region.rectangle(0, -5, 20, 5)
        truth = targets.Truth.of(Sample(scene.points, van, region, config.classes), config)
        places = np.float32([[15, 0, -1], [10, 0, -1], [30, 0, -1]])  # free, the van, not shown
        expected = [targets.BACKGROUND, targets.IGNORED, targets.IGNORED]
        assert targets.keypoint_labels(places, truth).tolist() == expected

        grid = starter.network.anchor_grid.numpy()
        labels, _ = targets.anchor_targets(grid, truth, config.anchors)
        nearest = np.abs(grid.reshape(-1, 7)[:, None, :2] - places[:, :2]).sum(2).argmin(0)
        assert labels[nearest].tolist() == expected

        only_cars = targets.Truth.of(Sample(scene.points, van, region, ("Car",)), config)
        rois = np.float32([[15, 0, -1, 1, 1, 1, 0]] * 2)
        assert targets.match_rois(rois, np.array([0, 1]), only_cars).trusted.tolist() == [
            True,
            False,
        ]

    def test_a_class_that_was_not_asked_for_gets_no_gradient(self, starter, scene):
        network, sample = starter.network, replace(scene, boxes=hl.Boxes(), classes=("Car",))
        truth, encoding = targets.Truth.of(sample, network.config), network.encode([scene.points])
        rois = torch.tensor([[[15, 0, -1, 4, 2, 2, 0.0]]])
        matched = targets.match_rois(rois[0].numpy(), np.array([0]), truth)
        losses = all_losses(
            encoding, network.refine(encoding, rois), [matched], [truth], network.config
        )
        (gradient,) = torch.autograd.grad(losses["rpn_cls"], encoding.anchors.class_logits)
        assert gradient[0].any(0).tolist() == [True, False, False]
        assert losses["point"] == 0

"""Training in a workspace, and the models that it keeps."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import heal_label as hl
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.formats.camera import read_camera
from heal_label.loop.rounds import train
from heal_label.loop.scoring import predictions
from heal_label.training import epochs
from heal_label.training.pv_rcnn import targets
from heal_label.workspace.records import labels
from heal_label.workspace.store import Store
from tests.support import samples
from tests.support.samples import interrupted_at, weights


@pytest.fixture
def scans(scenes):
    return sorted(scenes.rglob("*.bin"))


@pytest.mark.slow
def test_an_interrupted_training_ends_as_an_unbroken_one(workspace, scans, tmp_path, monkeypatch):
    monkeypatch.setattr(epochs, "_SNAPSHOT_EVERY_S", 0)
    unbroken = hl.Workspace.init(tmp_path / "unbroken")
    for each in (workspace, unbroken):
        each.add(scans[0], labelled=True)
    assert not unbroken.train(epochs=4).is_resumed
    with pytest.raises(KeyboardInterrupt):
        hl.Workspace.open(workspace.root, interrupted_at(2)).train(epochs=4)
    assert workspace.status().round == 0

    workspace.add(scans[1], labelled=True)
    trained = hl.Workspace.open(workspace.root, interrupted_at(1)).train(epochs=4)
    assert (trained.is_resumed, trained.frames, workspace.status().new_labels) == (True, 1, 1)
    torch.testing.assert_close(weights(workspace, 1), weights(unbroken, 1), atol=1e-4, rtol=1e-3)
    assert not list(workspace.root.glob("models/unfinished*"))


@pytest.mark.slow
def test_other_options_start_anew(workspace, scans, monkeypatch):
    monkeypatch.setattr(epochs, "_SNAPSHOT_EVERY_S", 0)
    workspace.add(scans[0], labelled=True)
    with pytest.raises(KeyboardInterrupt):
        hl.Workspace.open(workspace.root, interrupted_at(1)).train(epochs=4)
    trained = workspace.train(minutes=0.01)
    assert (trained.is_resumed, trained.epochs, trained.minutes) == (False, None, 0.01)


@pytest.mark.parametrize(
    "label", ["", "500 0 -1 4 2 1.5 0 Car", "9 0 9 40 40 1.5 0 Car", "9 0 -1 40 40 1.5 0 Boat"]
)
def test_labels_without_objects_leave_the_model_alone(workspace, tmp_path, label):
    scan = samples.save(tmp_path / "set/points/1.npy", samples.cloud())
    samples.write(tmp_path / "set/labels/1.txt", label)
    assert workspace.add(
        scan, labelled=True, label_format="openpcdet", labelled_for=["Car"]
    ).labelled
    with pytest.raises(hl.HealLabelError, match="nothing to learn"):
        workspace.train()
    assert [x.round for x in workspace.models()] == [0]


def test_a_worse_model_is_kept_but_not_used(cli, workspace, scans, monkeypatch):
    workspace.add(*scans[:2], labelled=True, split="val")
    workspace.add(scans[2], labelled=True)
    with monkeypatch.context() as patch:
        blank = PvRcnn.untrained(Config.preset("kitti-small"), seed=0, device="cpu")
        patch.setattr(train, "trained", lambda *_: blank)
        assert "not used, as its mean AP on validation frames fell" in cli("train").stdout
    status = workspace.status()
    assert (status.round, status.new_labels, workspace.evaluate(1)["Car"]["3d"]["0.5"]) == (0, 0, 0)

    trained = workspace.train(epochs=1)
    assert (trained.round, trained.objection, workspace.status().round) == (2, None, 2)
    listed = json.loads(cli("models", "--json").stdout)
    assert [(x["is_current"], x["frames"]) for x in listed] == [(False, 0), (False, 1), (True, 1)]
    assert listed[2]["origin"] == listed[0]["path"]
    assert listed[2]["metrics"]["average_precisions"] == workspace.evaluate()
    assert listed[0]["metrics"]["mean_ap"] == trained.mean_ap_before > 20
    assert "not promoted" in cli("models").stdout


def test_a_rejected_model_ends_imported_detections_too(workspace, scans, tmp_path, monkeypatch):
    workspace.add(scans[0], labelled=True)
    workspace.add(scans[1])
    places = [samples.write(tmp_path / x / scans[1].with_suffix(".txt").name, "") for x in "ab"]
    workspace.import_detections(*(x.parent for x in places), "mirror")
    blank = PvRcnn.untrained(Config.preset("kitti-small"), seed=0, device="cpu")
    monkeypatch.setattr(train, "trained", lambda *_: blank)
    assert workspace.train().objection
    assert (workspace.status().detections, workspace.status().round) == (None, 0)


def test_new_labels_are_those_that_differ_from_the_last_trainings(workspace, scans, monkeypatch):
    monkeypatch.setattr(train, "trained", lambda self, *_: self)
    workspace.add(*scans[:2], labelled=True, split="val")
    workspace.add(*scans[2:4], labelled=True)
    workspace.train()
    workspace.add(*scans[:2], labelled=True, split="train")
    assert workspace.status().new_labels == 2
    workspace.add(scans[1], labelled=True, split="val")
    assert workspace.status().new_labels == 1
    for _ in range(2):
        workspace.correct(scans[2].stem, hl.Boxes())
    assert workspace.status().new_labels == 2
    workspace.train()
    workspace.rollback()  # or `serve` would train at once what has just been taken back
    assert workspace.status().new_labels == 0


@pytest.mark.slow
def test_going_back_and_starting_again(cli, workspace, scans):
    workspace.add(scans[0], labelled=True)
    workspace.add(scans[1])
    workspace.score()
    before = workspace.queue()
    for restart in (False, False, True):
        workspace.train(epochs=1, restart=restart)
    assert [x.origin[7:14] for x in workspace.models()[1:]] == ["round-0", "round-1", "round-0"]
    workspace.score()
    assert workspace.queue() != before
    assert "round 2" in cli("rollback").stdout
    cli("rollback", 0)
    assert (workspace.score().scored, workspace.queue()) == (1, before)


@pytest.mark.slow
def test_confidences_measured_on_validation_frames_decide_the_pre_annotations(workspace, scans):
    def shown():
        boxes = hl.Boxes(np.ones((4, 7)), ["Car"] * 4, [0.7, 0.5, least + 0.001, least - 0.001])
        return predictions.worth_showing(Store.open(workspace.root), boxes).scores.tolist()

    workspace.add(*scans, labelled=True, split="val")
    workspace.score()
    least = Store.open(workspace.root).state.thresholds["least"]["Car"]
    assert 0.1 < least < 0.49
    assert least != pytest.approx(0.3, abs=0.002)
    assert shown() == [0.7, 0.5, least + 0.001]
    path = workspace.root / "heal-label.toml"
    path.write_text(path.read_text().replace("[queue]", "[queue]\nmin_confidence = 0.6"))
    assert shown() == [0.7]


def test_dont_care_is_not_background(workspace, kitti):
    workspace.add(kitti / "training/velodyne/000001.bin", labelled=True)
    store, camera = Store.open(workspace.root), read_camera(kitti / "training/velodyne", "000001")
    sample, config = labels.sample(store, 1), Config.preset("kitti-small")
    places = np.float32([[40, y, -1] for y in np.arange(-20, 20, 0.25)])
    scaled = (
        np.c_[places, np.ones(len(places))]
        @ (camera.pixels_from_camera @ camera.camera_from_lidar).T
    )
    column = scaled[:, 0] / scaled[:, 2]
    rectangles = labels.get(store, 1).image_notes["dont_care"]
    is_within = np.any([(left < column) & (column < right) for left, _, right, _ in rectangles], 0)
    assert is_within.sum() > 10
    assert (targets.Truth.of(sample, config).vouches_for(places) == ~is_within).mean() > 0.98
    assert targets.Truth.of(replace(sample, passed_over=()), config).vouches_for(places).all()


def test_an_export_has_openpcdets_own_names_shapes_and_values(
    cli, openpcdet_checkpoint, openpcdet_state, tmp_path
):
    cli("init", "--checkpoint", openpcdet_checkpoint)
    cli("export-model", tmp_path / "out.pth")
    state = torch.load(tmp_path / "out.pth", weights_only=True)["model_state"]
    torch.testing.assert_close(state, openpcdet_state, atol=0, rtol=0)
    assert "exists already" in cli("export-model", tmp_path / "out.pth", status=1).stderr

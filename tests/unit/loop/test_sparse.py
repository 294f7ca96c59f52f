"""Partly labelled frames, from the task to the training."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import heal_label as hl
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.network.anchor_head import anchor_grid
from heal_label.detection.sample import Sample
from heal_label.geometry.region import Region
from heal_label.integrations.label_studio.results import to_extent
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.integrations.viewer.session import Session
from heal_label.loop.detectors import starter_weights
from heal_label.loop.rounds.teaching import draw_unlabelled
from heal_label.selection.doubt import MatchedDetections
from heal_label.synthetic.recording import Recording
from heal_label.training import epochs
from heal_label.training.gt_sampling import GtDatabase
from heal_label.training.pseudo_labels import PseudoLabels, Thresholds, thresholds_from, two_means
from heal_label.training.pv_rcnn import targets
from heal_label.training.pv_rcnn.objective import Objective
from heal_label.training.pv_rcnn.student import thinned
from heal_label.training.teacher import Teacher
from heal_label.workspace.listing import Filters
from heal_label.workspace.records import labels
from heal_label.workspace.store import Store
from tests.support.samples import (
    assert_same_boxes,
    cloud,
    configure,
    interrupted_at,
    labelled,
    save,
    weights,
    write,
)

CLASSES = "Car", "Pedestrian", "Cyclist"
EVERYWHERE = Region.rectangle(-70, -40, 70, 40)


def cars(*places_m, scores=None, aside_m=0):
    rows = [[x, aside_m, -1, 4, 2, 1.5, 0] for x in places_m]
    return hl.Boxes(rows, ["Car"] * len(rows), scores)


def partial(boxes, rejected=(), solid=(10, 20, 30, 40, 50, 60)):
    points = np.float32([[x, 0, z, 0.5] for x in solid for z in np.linspace(-1.7, -0.5, 9)])
    return Sample(points, boxes, EVERYWHERE, CLASSES, is_partial=True, rejected=cars(*rejected))


def label_of(workspace, frame):
    return labels.current(Store.open(workspace.root), frame)


@pytest.fixture
def one_box_each(workspace, scenes):
    return with_one_box_each(workspace, scenes)


def with_one_box_each(workspace, scenes):
    workspace.add(scenes, labelled=True, partial=True)
    store = Store.open(workspace.root)
    with store.transaction():
        for label in (labels.get(store, x) for x in labels.current_ids(store, "train")):
            labels.append(store, replace(label, boxes=label.boxes.of_classes(["Car"])[:1]))
    return workspace


def test_ordinary_training_knows_background_only_where_someone_has_looked():
    config = Config.preset("kitti-small")
    grid, truth = anchor_grid(config).numpy(), targets.Truth.of(partial(cars(10), [20]), config)
    found, _ = targets.anchor_targets(grid, truth, config.anchors)
    x, y = grid.reshape(-1, 7)[found == targets.BACKGROUND, :2].T
    assert set(np.round(x, -1)) == {10, 20}
    assert np.abs(y).max() <= 1
    places = np.float32([[10, 0, -1], [20, 0, -1], [30, 0, -1]])
    assert targets.keypoint_labels(places, truth).tolist() == [1, 0, targets.IGNORED]
    rois = targets.match_rois(cars(10, 20, 30).geometry, np.zeros(3, int), truth)
    assert rois.trusted.tolist() == [True, True, False]


def test_a_loss_that_ignores_nothing_gets_no_unknown_object():
    left = partial(cars(10), [20]).erased(CLASSES).points
    assert set(left[left[:, 2] > -1.3, 0]) == {10, 20}


def test_thresholds_are_the_two_clusters_of_the_boxes_that_are_known():
    assert two_means(np.array([0.9, 0.3, 0.8, 0.5, 1.0])) == pytest.approx((0.4, 0.9))
    found = cars(10, 20, 30, 40, 50, scores=[0.4, 0.5, 0.8, 0.9, 0.1])
    seen = MatchedDetections.of(found, found)
    (of_cars,) = thresholds_from([(partial(cars(10, 20, 30, 40)), seen)]).values()
    np.testing.assert_allclose([of_cars.likely, of_cars.sure], [[0.65, 1], [0.85, 1]])
    assert thresholds_from([(partial(cars(10, 20)), seen)]) == {}


def test_mining_leaves_a_persons_word_alone_and_erases_what_is_ambiguous():
    sample = partial(cars(10.3), rejected=[20])
    first = cars(10, 20, 30, 40, 50, scores=[0.9, 0.9, 0.9, 0.6, 0.9])
    seen = MatchedDetections.of(first, hl.Boxes.concatenate([first[:4], cars(50, aside_m=1.2)]))
    mined = PseudoLabels.of(
        sample, seen, {"Car": Thresholds(np.array([0.5, 0.6]), np.array([0.8, 0.8]))}
    )
    places = [x.geometry[:, 0].tolist() for x in (mined.sure, mined.likely, mined.ambiguous)]
    assert places == [[30], [30, 40], [50]]
    completed = mined.completing(sample)
    assert completed.boxes.geometry[:, 0].tolist() == [10.3, 30, 40]
    assert set(completed.points[:, 0]) == {10, 20, 30, 40, 60}
    assert not completed.is_partial


@pytest.mark.slow
def test_the_teacher_averages_the_network_and_fills_the_bank(one_box_each):
    store = Store.open(one_box_each.root)
    samples = [labels.sample(store, x) for x in labels.current_ids(store, "train")]
    detector = hl.load_detector(starter_weights("kitti-small"), device="cpu")
    teacher = Teacher(detector, samples, len(samples), bank := GtDatabase.of(samples))
    teacher.follow(detector.network, 0)
    assert len(teacher.bank.boxes) > len(bank.boxes)
    assert sum(len(teacher.sample(x).boxes) for x in range(6)) > 12

    alone = Teacher(detector, samples[:1], 1, bank)  # too few to tell what a right box looks like
    alone.follow(detector.network, 0)
    assert alone.sample(0).is_partial

    name, bias = "dense_head.conv_cls.bias", detector.network.dense_head.conv_cls.bias.detach()
    before = bias.clone()
    bias += 1
    teacher.follow(detector.network, 0.03)
    torch.testing.assert_close(teacher.memory["average"][name], before + 0.2)
    torch.testing.assert_close(teacher.memory["teaching"][name], before)


def test_thinning_takes_only_near_points():
    points = cloud(count=9000)
    left = thinned(replace(partial(cars()), points=points), np.random.default_rng(0)).points
    (near, far), (near_left, far_left) = (
        np.bincount(np.hypot(x[:, 0], x[:, 1]) >= 30) for x in (points, left)
    )
    assert (near_left / near, far_left) == (pytest.approx(0.4, abs=0.02), far)


@pytest.mark.slow
def test_the_fused_map_reaches_the_loss(one_box_each):
    store = Store.open(one_box_each.root)
    sample = labels.sample(store, labels.current_ids(store, "train")[0])

    def gradients(fusion):
        network = hl.load_detector(starter_weights("kitti-small"), device="cpu").network.train()
        objective = Objective(network, student=True, fusion=fusion)
        torch.manual_seed(0)
        objective.loss_of(None, [sample], np.random.default_rng(0)).backward()
        return objective.aids, network.backbone_2d.blocks[0][1].weight.grad

    ((fusion,), with_it), (_, without) = gradients(True), gradients(False)
    assert len(fusion.gates) == 6
    assert all(x.grad.abs().max() > 0 for x in fusion.parameters())
    assert (with_it - without).norm() > 0.05 * without.norm()


@pytest.mark.slow
def test_an_interrupted_teacher_goes_on_and_its_boxes_stay_out_of_the_labels(
    one_box_each, tmp_path, monkeypatch
):

    monkeypatch.setattr(epochs, "_SNAPSHOT_EVERY_S", 0)
    (pool := Recording(tmp_path / "pool", series=9, length=1)).write()
    one_box_each.add(pool.folder)
    workspace = configure(one_box_each, "training", unlabelled=1, fusion=True, batch_size=4)
    unbroken = hl.Workspace.open(shutil.copytree(workspace.root, tmp_path / "unbroken"))
    before, whole = labelled(workspace), unbroken.train(epochs=1)
    with pytest.raises(KeyboardInterrupt):
        hl.Workspace.open(workspace.root, interrupted_at(1)).train(epochs=1)
    assert workspace.train(epochs=1).is_resumed
    torch.testing.assert_close(weights(workspace, 1), weights(unbroken, 1), atol=1e-4, rtol=1e-3)

    assert labelled(workspace) == before
    record = json.loads((unbroken.root / "models" / "round-1-mined.json").read_text())
    assert record["source"].startswith("Model-labelled")
    assert len(record["frames"]) == 7
    assert whole.mined_boxes == sum(len(x["labels"]) for x in record["frames"].values()) > 0
    assert "trained on" in workspace.add(pool.folder, labelled=True, split="val").problems[0]


def test_the_teacher_gets_no_frame_that_is_held_out(workspace, tmp_path):
    for seed, split in enumerate(("train", "val")):
        workspace.add(save(tmp_path / split / f"{split}.bin", cloud(seed)), split=split)
    store = Store.open(configure(workspace, "training", unlabelled=1).root)
    assert draw_unlabelled(store, 5, 0) == [x.frame for x in workspace.queue() if x.name == "train"]


def test_a_sparse_task_goes_through_to_training(studio, workspace, scenes, cli):
    workspace.add(scenes)
    cli("push", "--boxes", 4, "--sparse", 2)
    annotator = StandIn(studio, workspace.status().project_id)
    first = annotator.next_task()
    served = first["predictions"][0]["result"]
    assert len(first["data"]["crops"]) == 2
    annotator.submit(first, [x for x in served if x["id"] == "box1"])  # without the tick, too
    second = annotator.next_task()
    annotator.submit(second, second["predictions"][0]["result"])
    assert annotator.next_task() is None

    # The teacher needs more labelled boxes than these three to learn what a right one looks like.
    (more := Recording(scenes.with_name("more"), series=9, length=6)).write()
    report = with_one_box_each(workspace, more.folder).cycle(0, epochs=1)
    assert (report.pulled.partial, report.pulled.boxes, report.pulled.rejected_boxes) == (2, 3, 1)
    assert report.trained.mined_boxes > 0
    assert (workspace.status().frames["labelled"], workspace.status().partial_frames) == (0, 8)

    frame = first["data"]["frame"]
    gone = label_of(workspace, frame).rejected
    workspace.correct(frame, cars(33))
    assert (workspace.pull().written_back, workspace.pull().labels) == (1, 0)
    workspace.decide(frame, "back", "Box the rest")
    workspace.push(0)
    again = annotator.next_task()
    results = again["predictions"][0]["result"]
    annotation = annotator.submit(again, results)
    workspace.pull()
    assert label_of(workspace, frame).rejected[1:] == gone
    finished = [x for x in results if x["id"] != "extent"] + [to_extent(is_partial=False)]
    studio.json("PATCH", f"api/annotations/{annotation}", json={"result": finished})
    workspace.pull()
    assert (workspace.status().frames["labelled"], workspace.status().partial_frames) == (1, 7)


def test_a_sparse_answer_does_not_replace_a_whole_label(studio, workspace, scenes):
    workspace.add(scenes)
    workspace.push(1, sparse=1)
    task = (annotator := StandIn(studio, workspace.status().project_id)).next_task()
    workspace.add(scenes, labelled=True)
    before = labelled(workspace)
    annotator.submit(task, task["predictions"][0]["result"])
    assert len(workspace.pull().overruled) == 1
    assert labelled(workspace) == before


def test_a_validation_task_is_whole_and_does_not_count_if_left_halfway(studio, workspace, scenes):
    workspace.add(scenes, split="val")
    workspace.push(1, sparse=1)
    annotator = StandIn(studio, workspace.status().project_id)
    task = annotator.next_task()
    assert task["predictions"][0]["result"] == []
    annotator.submit(task, [to_extent(is_partial=True)])
    assert (workspace.pull().partial, workspace.status().validation_frames) == (1, 0)
    with pytest.raises(hl.HealLabelError, match="no validation frames"):
        workspace.evaluate()


def test_partial_labels_never_pass_as_complete_through_files(workspace, tmp_path, cli):
    for seed, name in enumerate(("some", "all")):
        save(tmp_path / name / "points" / f"{name}.npy", cloud(seed))
        write(tmp_path / name / "labels" / f"{name}.txt", "9 0 -1 4 2 1.5 0 Car")
    refusal = cli("add", tmp_path / "some", "--partial", "--split", "val", status=1)
    assert "cannot judge" in refusal.output
    cli("add", tmp_path / "some", "--labelled", "--partial")
    cli("add", tmp_path / "some", "--labelled")
    assert "--partial" in cli("export", "--format", "kitti", tmp_path / "x", status=1).output
    workspace.add(tmp_path / "all", labelled=True)
    assert workspace.export(whole := tmp_path / "whole").partial_left_out == 1
    workspace.export(apart := tmp_path / "apart", partial=True)
    assert [[x.stem for x in y.glob("labels/*")] for y in (whole, apart)] == [["all"], ["some"]]
    assert hl.Workspace.init(tmp_path / "other").add(apart, labelled=True).partial == 1

    write(edited := tmp_path / "edited" / "some.txt", "9.5 0 -1 4 2 1.5 0 Car")
    assert workspace.add(tmp_path / "some" / "points", labels=edited.parent).partial == 1
    cli("decide", "complete", "some")
    assert workspace.export(whole).frames == 2


@pytest.mark.slow
def test_a_reviewer_marks_a_frame_as_partial_and_then_as_complete(workspace, scenes):
    workspace.add(scenes)
    workspace.score()
    session = Session(workspace.root, workspace.pull, Filters())
    frame, offered = session.case.frame.id, session.editor.boxes
    with pytest.raises(hl.HealLabelError, match="the model's"):
        session.save_as_partial()
    moved = offered[[1]].with_geometry(offered.geometry[[1]] + [0.2, 0, 0, 0, 0, 0, 0])
    session.editor.replace_all(hl.Boxes.concatenate([moved, offered[2:]]))
    session.save_as_partial()
    label = label_of(workspace, frame)
    assert_same_boxes(label.boxes.geometry, moved.geometry)
    assert_same_boxes(label.rejected.geometry, offered.geometry[0])
    assert [x for x in session.findings if x.row is None] == []
    assert len(Session(workspace.root, None, Filters(state="partial")).listing) == 1
    session.save_as_complete()
    assert not label_of(workspace, frame).is_partial
    assert [x for x in session.findings if x.row is None] != []


@pytest.mark.slow
def test_a_sparse_simulation_spends_its_budget_on_questions(workspace, scenes, tmp_path):
    (held_out := Recording(tmp_path / "held out", series=8, length=1)).write()
    workspace.add(scenes, labelled=True)
    workspace.add(held_out.folder, labelled=True, split="val")
    (point,) = workspace.simulate("heal", 1, boxes=6, sparse=2, steps=1)["heal"]
    assert (point.frames, point.boxes) == (3, 6)
    assert point.boxes == sum(point.boxes_by_class.values()) + point.rejected

"""Frames set aside to judge the models."""

import numpy as np
import pytest
import samples

import heal_label as hl
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.loop.assignment import prepare
from heal_label.loop.suggestions import Suggester
from heal_label.workspace import labels
from heal_label.workspace.store import Store


@pytest.fixture
def drive(tmp_path):
    paths = (tmp_path / f"drive/{x}.npy" for x in range(900))
    return [samples.save(path, samples.cloud(x, count=50)) for x, path in enumerate(paths)]


def splits(workspace):
    return np.array([x.split for x in sorted(workspace.queue(), key=lambda x: int(x.name))])


def test_blocks_lie_apart_from_all_that_can_be_trained_on(workspace, drive, tmp_path):
    assert workspace.add(*drive).reserved == 30
    at_once = splits(workspace)
    val, train = (np.flatnonzero(at_once == x) for x in ("val", "train"))
    assert np.abs(val[:, None] - train).min() == 21
    assert (workspace.add(*drive).reserved, splits(workspace).tolist()) == (0, at_once.tolist())

    trickled = hl.Workspace.init(tmp_path / "trickled")
    for part in [drive[:300], *np.array_split(drive[300:], 60)]:
        trickled.add(*part)
    assert splits(trickled).tolist() == at_once.tolist()

    settings = hl.Workspace.init(tmp_path / "other").root / "heal-label.toml"
    settings.write_text(settings.read_text().replace("# seed = 0", "seed = 1"))
    (other := hl.Workspace.open(settings.parent)).add(*drive)
    assert splits(other).tolist() != at_once.tolist()


def test_what_a_strategy_may_have_picked_over_is_not_reserved(workspace, drive):
    assert workspace.add(*drive[:299]).reserved == 0
    assert workspace.add(*drive[299:]).reserved == 20
    assert set(splits(workspace)[:299]) == {"train"}


def test_a_second_pass_keeps_its_distance_too(workspace, drive, tmp_path):
    assert workspace.add(drive[0].parent, stride=2).reserved >= 10
    workspace.add(*drive)
    val, train = (np.flatnonzero(splits(workspace) == x) for x in ("val", "train"))
    assert np.abs(val[:, None] - train).min() > 20

    gap = np.flatnonzero(splits(workspace) == "gap")[0]
    samples.write(tmp_path / f"labels/{gap}.txt", "9 0 -1 4 2 1.5 0 Car")
    assert workspace.add(drive[gap], labelled=True).labelled_in_gaps == 1
    assert (workspace.status().new_labels, workspace.export(tmp_path / "out").frames) == (0, 1)


def test_no_model_has_a_hand_in_their_labels(workspace, scenes, tmp_path):
    workspace.add(sorted(scenes.rglob("*.bin"))[0], split="val")
    workspace.add(sorted(scenes.rglob("*.bin"))[1])
    report, (_, entry) = workspace.score(), workspace.queue()
    assert (report.scored, report.remaining, entry.split) == (1, 0, "val")
    assert workspace.export(tmp_path / "out", predictions=True).frames == 1
    with (store := Store.open(workspace.root)).exclusive():
        task = prepare(store, entry.frame).task
    assert len(task.boxes) == len(Suggester().for_all_of(store, task)) == 0


def test_a_share_of_the_tasks_comes_without_boxes_and_is_not_learnt(studio, workspace, scenes):
    scans, settings = sorted(scenes.rglob("*.bin")), workspace.root / "heal-label.toml"
    settings.write_text(settings.read_text().replace("# share = 0.1", "share = 0.25"))
    workspace.add(*scans[:2], split="val")
    workspace.add(scenes)
    workspace = hl.Workspace.open(workspace.root)
    for size, of_validation in ((3, 0), (4, 1), (9, 2)):
        workspace.push(size)
        assert [x.split for x in workspace.queue() if x.task_id].count("val") == of_validation
    split_of = {x.frame: x.split for x in workspace.queue()}
    annotator, seen = StandIn(studio, workspace.status().project_id), []
    for task in annotator.tasks():
        seen.append((split_of[task["data"]["frame"]], bool(task["predictions"][-1]["result"])))
        annotator.draw(task, hl.Boxes([[9, 0, -1, 4, 2, 1.5, 0]], ["Car"]))
    assert seen == [("val", False)] * 2 + [("train", True)] * 4
    workspace.pull()
    assert (workspace.status().validation_frames, workspace.status().new_labels) == (2, 4)
    assert len(labels.current_ids(Store.open(workspace.root), "train")) == 4

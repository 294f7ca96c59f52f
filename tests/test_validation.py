"""Frames set aside to judge the models."""

import numpy as np
import pytest
import samples

import heal_label as hl
from heal_label.integrations.label_studio.stand_in import StandIn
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


def test_a_share_of_the_tasks_comes_without_boxes_and_is_not_learnt(studio, workspace, scenes):
    scans, settings = sorted(scenes.rglob("*.bin")), workspace.root / "heal-label.toml"
    settings.write_text(settings.read_text().replace("# share = 0.1", "share = 0.25"))
    workspace.add(*scans[:2], split="val")
    workspace.add(scenes)
    workspace = hl.Workspace.open(workspace.root)
    assert [workspace.push(x).pushed for x in (3, 4, 9)] == [3, 1, 0]
    split_of = {x.frame: x.split for x in workspace.queue()}
    annotator, seen = StandIn(studio, workspace.status().project_id), []
    for task in annotator.tasks():
        seen.append((split_of[task["data"]["frame"]], bool(task["predictions"][-1]["result"])))
        annotator.draw(task, hl.Boxes([[9, 0, -1, 4, 2, 1.5, 0]], ["Car"]))
    assert seen == [("val", False), *[("train", True)] * 3]
    workspace.pull()
    assert (workspace.status().validation_frames, workspace.status().new_labels) == (1, 3)
    assert len(labels.current_ids(Store.open(workspace.root), "train")) == 3

"""Frames set aside to judge the models."""

import random

import numpy as np
import pytest

import heal_label as hl
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.loop.tasks.preparation import prepare
from heal_label.loop.tasks.suggestions import Suggester
from heal_label.workspace.records import frames, labels
from heal_label.workspace.store import Store
from tests.support import samples

pytestmark = pytest.mark.slow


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


def test_a_small_pool_stays_whole(workspace, drive):
    assert workspace.add(*drive[:299]).reserved == 0
    assert set(splits(workspace)) == {"train"}
    assert workspace.add(*drive[299:], split="train").reserved == 0


def in_batches(folder, paths, size, sequences, picks=0):
    """Each frame's split. After each batch, so many frames of the pool get a label."""
    workspace, chance = hl.Workspace.init(folder), random.Random(0)
    store, reserved = Store.open(folder), 0
    for start in range(0, len(paths), size):
        name = f"drive {start // size % sequences}"
        reserved += workspace.add(*paths[start : start + size], sequence=name).reserved
        states = frames.states_in_recording_order(store, "train")
        pool = [frame for frame, state in states.items() if state == "pool"]
        for frame in chance.sample(pool, min(picks, len(pool))):
            workspace.correct(frame, hl.Boxes())
    found = [frames.get(store, x) for x in frames.states_in_recording_order(store)]
    val = [(row, x) for row, x in enumerate(found) if x.split == "val"]
    assert len(val) == reserved
    for row, frame in val:
        near = [x for x in found[max(row - 20, 0) : row + 21] if x.sequence == frame.sequence]
        assert not any(x.split == "train" or labels.current_id(store, x.id) for x in near)
    return {int(x.name): x.split for x in found}


@pytest.mark.parametrize("size", [1, 7, 40])
def test_batches_reserve_the_same_frames(drive, tmp_path, size):
    at_once = in_batches(tmp_path / "at once", drive[:320], 320, 1)
    assert list(at_once.values()).count("val") == 10
    assert in_batches(tmp_path / "batches", drive[:320], size, 1) == at_once


@pytest.mark.parametrize(
    ("size", "sequences", "picks"),
    [(1, 1, 1), (7, 1, 7), (40, 1, 3), (40, 1, 40), (40, 8, 0), (40, 8, 40), (5, 2, 5), (3, 99, 1)],
)
def test_as_many_are_reserved_while_frames_are_chosen(drive, tmp_path, size, sequences, picks):
    found = list(in_batches(tmp_path / "batches", drive[:320], size, sequences, picks).values())
    assert found.count("val") == 10
    assert found.count("gap") <= 40 * min(sequences, 2)


def test_what_a_strategy_has_picked_over_is_not_reserved(workspace, drive):
    workspace.add(*drive[:260])
    workspace.correct("0", hl.Boxes())
    assert workspace.add(*drive[260:320]).reserved == 10
    assert "val" not in splits(workspace)[:259]


def test_labelled_frames_claim_no_share_of_the_pool(workspace, drive, tmp_path):
    for path in drive[:300]:
        samples.write(tmp_path / f"labels/{path.stem}.txt", "9 0 -1 4 2 1.5 0 Car")
    assert workspace.add(*drive[:300], labelled=True).reserved == 0
    assert workspace.add(*drive[300:340]).reserved == 0


def test_a_workspace_that_was_left_without_any_gets_them(workspace, drive):
    workspace.add(*drive[:320], split="train")
    with (store := Store.open(workspace.root))._db:
        store._db.execute("DELETE FROM facts WHERE name = 'reservation'")
    assert workspace.add(*drive[320:360]).reserved == 10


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

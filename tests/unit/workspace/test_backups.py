"""A database that is damaged, lost or put back from an older copy."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import heal_label as hl
from heal_label.integrations.label_studio import records
from heal_label.workspace import backups
from heal_label.workspace.records import labels, tasks
from heal_label.workspace.store import Store
from tests.support.annotating import annotator_for, as_served, queued
from tests.support.samples import labelled

CAR = hl.Boxes([[20, 0, -1, 4, 2, 1.5, 0]], ["Car"])


def database_of(workspace):
    """With all that was written in the file itself."""
    path = workspace.root / "heal-label.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path


def damage(path, table="revisions"):
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute(
            "SELECT rootpage FROM sqlite_schema WHERE name = ?", [table]
        ).fetchone()
    with path.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)


def occasions(workspace):
    return sorted(x.stem.rpartition("_")[2] for x in (workspace.root / "backups").iterdir())


def saved_copy(workspace, tmp_path):
    """Returns a function that puts it back, as someone would by hand."""
    copy = shutil.copyfile(database_of(workspace), tmp_path / "copy.db")

    def put_back():
        workspace._store._db.close()
        shutil.copyfile(copy, database_of(workspace))
        return hl.Workspace.open(workspace.root)

    return put_back


@pytest.mark.parametrize(
    "harm",
    [
        damage,
        lambda path: path.write_bytes(b"no database" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"3\0\x10", b"3\0\x20", 1)),
        lambda path: path.unlink(),
    ],
    ids=["one page", "overwritten", "cut short", "page size", "deleted"],
)
@pytest.mark.slow
def test_the_labels_come_back_with_no_backup_made_by_hand(cli, workspace, scenes, tmp_path, harm):
    for scan in sorted((scenes / "velodyne").iterdir()):
        workspace.add(scan, labelled=True)
    workspace._store._db.close()
    harm(workspace.root / "heal-label.db")
    export = "export", "--format", "openpcdet", tmp_path / "out"
    assert "heal-label restore" in cli(*export, status=1).stderr
    assert "Restored 6 labels" in cli("restore").stdout
    assert "Exported 6 frames" in cli(*export).stdout


def test_a_restored_workspace_still_knows_its_exports(workspace, scenes, tmp_path):
    workspace.add(scenes, labelled=True)
    workspace.export(tmp_path / "out")
    hl.Workspace.restore(workspace.root)
    assert workspace.export(tmp_path / "out").frames == 6


@pytest.mark.slow
def test_each_round_is_backed_up_and_only_a_few_are_kept(workspace, scenes):
    workspace.add(scenes / "velodyne/000000.bin", labelled=True)
    for _ in range(4):
        workspace.train(epochs=1)
    workspace.score()
    assert occasions(workspace) == ["labels", "round", "round", "round"]
    hl.Workspace.restore(workspace.root)
    assert len(workspace.models()) == 5


def test_damage_reaches_no_backup_and_a_damaged_backup_is_passed_over(workspace, scenes, caplog):
    first, second, third, *_ = sorted((scenes / "velodyne").iterdir())
    workspace.add(first, labelled=True)
    workspace.add(second, labelled=True)
    before = backups.newest_first(workspace.root)
    damage(database_of(workspace), "watched_files")
    assert hl.Workspace.open(workspace.root).add(third, labelled=True).labelled == 1
    assert "No backup could be made" in caplog.text
    assert backups.newest_first(workspace.root) == before

    damage(before[0])
    restored = hl.Workspace.restore(workspace.root)
    assert (restored.file, restored.labels) == (str(before[1]), 1)
    assert backups.label_count(Path(restored.replaced)) == 3


@pytest.mark.slow
def test_a_backup_elsewhere_outlives_the_workspace_and_the_scans(cli, workspace, scenes, tmp_path):
    workspace.add(scenes, labelled=True)
    workspace.train(epochs=1)
    before = labelled(workspace), workspace.models()
    (tmp_path / "disk").mkdir()
    file = json.loads(cli("backup", tmp_path / "disk", "--json").stdout)["file"]
    assert "exists already" in cli("backup", file, status=1).stderr
    shutil.rmtree(workspace.root)
    shutil.rmtree(scenes)

    cli("restore", file)
    workspace = hl.Workspace.open(workspace.root)
    assert (labelled(workspace), workspace.models()) == before
    assert workspace.train(epochs=1).frames == 6


def test_a_reviewers_label_is_backed_up(workspace, scenes):
    workspace.add(scenes, labelled=True)
    workspace.correct("000000", CAR)
    hl.Workspace.restore(workspace.root)
    assert workspace.labels("000000") == CAR


def test_another_workspaces_backup_destroys_no_model(workspace, tmp_path):
    own = (workspace.root / "models/round-0.safetensors").read_bytes()
    other = hl.Workspace.init(tmp_path / "other", classes=["Car"]).backup(f"{tmp_path}/disk/")
    assert Path(other.file).parent == tmp_path / "disk"
    kept = Path(hl.Workspace.restore(workspace.root, other.file).replaced).with_suffix(".models")
    assert (kept / "round-0.safetensors").read_bytes() == own


def test_what_is_no_backup_is_refused(cli, workspace, scenes, tmp_path):
    assert "There is no backup" in cli("restore", status=1).stderr
    workspace.add(scenes, labelled=True)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE other (a)")
    for path in (tmp_path / "other.db", scenes / "velodyne/000000.bin"):
        assert "is not a backup" in cli("restore", path, status=1).stderr
    assert len(labelled(workspace)) == 6


@pytest.mark.parametrize("tasks_before_the_copy", [0, 1])
@pytest.mark.parametrize("has_meta", [True, False], ids=["format 3", "format 2"])
def test_an_older_database_adopts_the_tasks_sent_since(
    studio, workspace, scenes, tmp_path, monkeypatch, tasks_before_the_copy, has_meta
):
    if not has_meta:
        monkeypatch.setattr(records, "meta_of", lambda task: {})
    workspace.add(scenes)
    if tasks_before_the_copy:
        workspace.push(tasks_before_the_copy)
    put_back = saved_copy(workspace, tmp_path)
    workspace.push(3)
    workspace.push(4, sparse=1)
    annotator, pictures = annotator_for(studio, workspace), set(workspace.root.rglob("*.png"))
    sent = [studio.json("GET", f"api/tasks/{x.task_id}") for x in queued(workspace)]
    for task in sent[1:]:
        annotator.submit(task, as_served(task))
    workspace.pull()
    expected = {x: labels.current(workspace._store, x) for x in (y["data"]["frame"] for y in sent)}
    assert {x.is_partial for x in expected.values() if x} == {False, True}

    workspace = put_back()
    pushed = workspace.push(1)
    assert (pushed.pulled.adopted, pushed.pulled.labels) == (4 - tasks_before_the_copy, 3)
    assert (pushed.pushed, pushed.waiting) == (0, 1)
    assert set(workspace.root.rglob("*.png")) == pictures
    for frame, label in list(expected.items())[1:]:
        found = labels.current(workspace._store, frame)
        assert (found.region, found.classes) == (label.region, label.classes)
        assert found.is_partial == label.is_partial
        tolerance = 0 if has_meta else 0.005
        np.testing.assert_allclose(found.boxes.geometry, label.boxes.geometry, 0, tolerance)


@pytest.mark.parametrize("is_sent_back", [False, True])
def test_work_that_began_from_a_lost_review_stands(
    studio, workspace, scenes, tmp_path, is_sent_back
):
    def car_at(x_m):
        return hl.Boxes([[x_m, 0, -1, 4, 2, 1.5, 0]], ["Car"])

    workspace.add(scenes / "velodyne/000000.bin")
    workspace.push(1)
    annotator = annotator_for(studio, workspace)
    annotator.draw(annotator.next_task(), car_at(10))
    workspace.pull()
    workspace.correct("000000", car_at(20))
    workspace.pull()
    put_back = saved_copy(workspace, tmp_path)
    workspace.correct("000000", car_at(25))
    workspace.pull()
    if is_sent_back:
        workspace.decide("000000", "back", "Further on")
        workspace.push(1)
        annotator.draw(annotator.next_task(), car_at(30))

    workspace = put_back()
    for _ in range(2):
        pulled = workspace.pull()
        assert (pulled.overruled, pulled.written_back) == ([], 0)
        assert workspace.labels("000000").geometry[0, 0] == pytest.approx(
            30 if is_sent_back else 25
        )


def test_the_tasks_of_scans_added_since_wait_for_those_scans(studio, workspace, scenes, tmp_path):
    put_back = saved_copy(workspace, tmp_path)
    workspace.add(scenes, split="val")
    workspace.push(2)
    annotator = annotator_for(studio, workspace)
    annotator.draw(task := annotator.next_task(), CAR)
    workspace = put_back()
    assert "Add those scans again" in workspace.pull().problems[0]
    workspace.add(scenes)
    assert (workspace.pull().labels, workspace.status().validation_frames) == (1, 1)
    np.testing.assert_allclose(workspace.labels(task["data"]["frame"]).geometry, CAR.geometry)


def test_an_older_database_follows_to_the_newer_project(studio, workspace, scenes, tmp_path):
    workspace.add(scenes)
    workspace.push(1)
    put_back = saved_copy(workspace, tmp_path)
    for is_last in (False, True):
        annotator = annotator_for(studio, workspace)
        annotator.draw(annotator.next_task(), CAR)
        is_last or workspace.push(1, new_project=True)
    project_id = workspace.status().project_id
    workspace = put_back()
    assert (workspace.pull().labels, workspace.status().project_id) == (2, project_id)


def test_a_copied_task_counts_and_a_strangers_is_left_alone(studio, workspace, scenes):
    workspace.add(scenes)
    workspace.push(1)
    annotator = annotator_for(studio, workspace)
    task = annotator.next_task()
    data = {x: task["data"][x] for x in ("bev", "why", "looks", "crops")}
    copy = {x: task[x] for x in ("data", "meta")}
    options = {"params": {"return_task_ids": "true"}, "json": [copy, {"data": data}]}
    copy_id, _ = studio.imported(workspace.status().project_id, **options)["task_ids"]
    annotator.draw(studio.json("GET", f"api/tasks/{copy_id}"), CAR)
    pulled = workspace.pull()
    assert (pulled.adopted, pulled.labels, pulled.problems) == (1, 1, [])
    assert len(tasks.standings(Store.open(workspace.root))) == 2

"""The commands that need no Label Studio."""

import json
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

import heal_label as hl
from heal_label.formats.labels import kitti as kitti_format
from heal_label.integrations.label_studio import connection, server
from heal_label.integrations.label_studio.server import Login
from heal_label.workspace.store import Store
from tests.support.samples import edit_settings


def scored(workspace):
    return {x.name: x.score for x in workspace.queue() if x.score is not None}


def test_a_label_is_found_by_its_frames_name(workspace, scenes):
    workspace.add(scenes, labelled=True)
    assert len(workspace.labels("000001"))
    with pytest.raises(hl.HealLabelError, match="No frame"):
        workspace.labels("absent")


@pytest.mark.slow
def test_from_init_to_export(cli, scenes, tmp_path):
    def ask(*arguments):
        return json.loads(cli(*arguments, "--json").stdout)

    assert "heal-label add" in cli("init").stdout
    (tmp_path / "val.txt").write_text("000000\r\n000001\r\n")
    (tmp_path / "train.txt").write_text("000002\n")
    cli("add", scenes, "--labelled", "--split", "val", "--ids", tmp_path / "val.txt")
    assert "Added 4 frames; 2 known already" in cli("add", scenes).stdout
    assert "heal-label score" in cli("status").stdout
    assert "Scored 4 frames" in cli("score").stdout
    assert "heal-label push" in cli("status").stdout
    scores = [entry["score"] for entry in ask("queue")]
    assert len(scores) == 4
    assert scores == sorted(scores, reverse=True)
    assert f"{scores[0]:.3f}" in cli("queue").stdout.splitlines()[1]

    cli("add", scenes, "--labelled", "--ids", tmp_path / "train.txt")
    assert "heal-label cycle" in cli("status").stdout
    assert "round 1 on 1 frame" in cli("train", "--epochs", 1).stdout
    status = ask("status")
    assert status["frames"] == {"pool": 3, "queued": 0, "labelled": 3}
    assert (status["round"], status["model"]) == (1, "models/round-1.safetensors")
    ap = ask("evaluate")["Car"]["bev"]["0.5"]
    assert ap > 30
    assert f"{ap:.1f}" in cli("evaluate").stdout

    cli("export", "--format", "openpcdet", tmp_path / "out")
    truth = kitti_format.read(scenes / "label_2" / "000002.txt", None).cuboids.upright()
    rows = np.loadtxt(tmp_path / "out/labels/000002.txt", str)
    np.testing.assert_allclose(rows[:, :7].astype(float), truth.geometry, atol=1e-4)
    assert rows[:, 7].tolist() == truth.labels.tolist()
    assert np.load(tmp_path / "out/points/000002.npy").shape[1] == 4
    assert (tmp_path / "out/ImageSets/val.txt").read_text() == "000000\n000001\n"


class TestScore:
    @pytest.mark.slow
    def test_resumes_after_an_interruption(self, workspace, scenes):
        def interrupted(items, _):
            for done, item in enumerate(items):
                if done == 2:
                    raise KeyboardInterrupt
                yield item

        workspace.add(scenes)
        with pytest.raises(KeyboardInterrupt):
            hl.Workspace.open(workspace.root, interrupted).score()
        assert "heal-label score" in workspace.status().next
        assert [workspace.score().scored for _ in range(2)] == [4, 0]

    @pytest.mark.slow
    def test_a_budget_rotates_and_models_never_mix(self, workspace, scenes):
        workspace.add(scenes)
        workspace.add(scenes / "velodyne/000000.bin", labelled=True)
        subsets = []
        for _ in range(3):
            assert workspace.score(max_frames=2).remaining == 3
            subsets.append(set(scored(workspace)))
            workspace.train(epochs=1)
            assert scored(workspace) == {}
        assert [len(x) for x in subsets] == [2, 2, 2]
        assert len(set.union(*subsets)) == 5

    def test_a_time_budget_still_makes_progress(self, workspace, scenes):
        workspace.add(scenes)
        assert workspace.score(max_seconds=1e-6).scored == 1
        assert "heal-label push" in workspace.status().next

    @pytest.mark.parametrize("option", ["--max-frames", "--max-seconds"])
    def test_a_budget_of_nothing_scores_nothing(self, cli, workspace, scenes, option):
        workspace.add(scenes)
        report = json.loads(cli("score", option, 0, "--json").stdout)
        assert (report["scored"], report["remaining"]) == (0, 6)

    def test_unreadable_files_use_up_no_budget(self, workspace, scenes):
        workspace.add(scenes)
        for entry in workspace.queue()[:3]:
            (scenes / "velodyne" / f"{entry.name}.bin").unlink()
        report = workspace.score(max_frames=2)
        assert (report.scored, len(report.problems)) == (2, 3)

    def test_weights_that_know_none_of_the_classes_are_no_model(self, tmp_path):
        assert hl.Workspace.init(tmp_path / "boats", classes=["Boat"]).status().model is None

    @pytest.mark.slow
    def test_another_variant_scores_anew(self, workspace, scenes):
        workspace.add(scenes / "velodyne/000000.bin")
        workspace.score()
        before = scored(workspace)
        edit_settings(workspace, '# correction = "distance"', 'correction = "points"')
        workspace = hl.Workspace.open(workspace.root)
        assert scored(workspace) == {}
        workspace.score()
        assert scored(workspace)["000000"] != before["000000"]

    def test_a_frame_with_no_detections_scores_zero(self, workspace, tmp_path):
        np.float32([[5, 0, -1.7, 0.2], [500, 0, 0, 0]]).tofile(tmp_path / "bare.bin")
        workspace.add(tmp_path / "bare.bin")
        workspace.score()
        assert scored(workspace) == {"bare": 0}


class TestRefusals:
    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["init"], "is a workspace already"),
            (["add", "nowhere"], "nowhere does not exist"),
            (["train", "--epochs", "1", "--minutes", "1"], "either the epochs"),
            (["rollback"], "no model before"),
            (["rollback", "7"], "no model of round 7"),
            (["export-model", "out.pth"], "has fixed widths"),
            (["train"], "no training labels"),
            (["evaluate"], "no validation frames"),
            (["export", "--format", "openpcdet", "out"], "no labels"),
            (["push"], "LABEL_STUDIO_URL"),
            (["demo"], "in use for something else"),
        ],
    )
    @pytest.mark.slow
    def test_each_names_the_remedy(self, cli, workspace, arguments, message):
        assert message in cli(*arguments, status=1).stderr

    def test_the_workspaces_own_server_is_stopped(self, cli, workspace):
        (workspace.root / "label-studio").mkdir()
        Login(port=0, email="", password="", token="").save(workspace.root)
        assert "not running. Start it with `heal-label studio`" in cli("push", status=1).stderr

    def test_outside_a_workspace(self, cli):
        assert "heal-label init" in cli("status", status=1).stderr

    def test_a_checkpoint_of_another_shape_leaves_nothing_behind(
        self, cli, openpcdet_checkpoint, tmp_path
    ):
        result = cli(
            "init", "--preset", "kitti-small", "--checkpoint", openpcdet_checkpoint, status=1
        )
        assert "does not fit the preset 'kitti-small'" in result.stderr
        assert not (tmp_path / "workspace").exists()
        assert "mirror" in cli("init", "--checkpoint", openpcdet_checkpoint).stdout

    @pytest.mark.parametrize(
        ("new", "message"),
        [
            ("epoch = 3", ", training.epoch"),
            ("Epochs = 3", ", training.Epochs"),
            ("epochs = 0", ", training.epochs"),
            ("epochs 3", ", column"),
        ],
    )
    def test_a_mistake_in_the_settings(self, cli, workspace, new, message):
        line = (workspace.root / "heal-label.toml").read_text().split("\n").index("# epochs = 10")
        edit_settings(workspace, "# epochs = 10", new)
        assert f"line {line + 1}{message}" in cli("status", status=1).stderr

    def test_a_class_in_another_letter_case(self, cli, workspace, scenes):
        workspace.add(scenes)
        edit_settings(workspace, '"Car"', '"car"')
        assert "knows 'car' as 'Car'" in cli("score", status=1).stderr

    def test_a_newer_format_with_its_newer_settings(self, cli, workspace):
        sqlite3.connect(workspace.root / "heal-label.db").execute("PRAGMA user_version = 99")
        edit_settings(workspace, "# seed = 0", "not_invented_yet = 1")
        assert "newer heal-label (format 99)" in cli("status", status=1).stderr

    def test_a_database_without_its_settings(self, cli, workspace, scenes):
        workspace.add(scenes)
        (workspace.root / "heal-label.toml").unlink()
        assert "Restore that file" in cli("init", status=1).stderr

    @pytest.mark.slow
    def test_two_writers(self, cli, workspace):
        with Store.open(workspace.root).exclusive():
            assert "Another heal-label command" in cli("score", status=1).stderr
            cli("status")


def test_the_servers_folder_is_its_owners_alone(workspace, monkeypatch):
    folder = workspace.root / "label-studio"
    assert connection.needs_local_server(workspace.root)  # which `serve` asks first
    assert not folder.exists()
    folder.mkdir(mode=0o755)
    monkeypatch.setattr(server, "install", lambda _: shutil.which("true"))
    with server.started(workspace.root):
        assert folder.stat().st_mode & 0o777 == 0o700


def test_an_init_that_was_cut_short_can_be_run_again(cli, workspace):
    (workspace.root / "heal-label.toml").unlink()  # it is written last
    cli("init", "--classes", "Boat")
    assert hl.Workspace.open(workspace.root).status().model is None


def test_settings_as_windows_saves_them(workspace):
    path, before = workspace.root / "heal-label.toml", Store.open(workspace.root).settings
    path.write_bytes(
        path.read_text().replace(" = ", "\t= ").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert Store.open(workspace.root).settings == before


def test_status_loads_nothing_heavy(workspace):
    program = (
        "import sys; from heal_label.cli.main import main; main(['status'], standalone_mode=False);"
        "assert not {'numpy', 'torch', 'numba', 'httpx', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=workspace.root, check=True)

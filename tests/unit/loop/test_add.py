"""Finding, recognising and keeping track of frames."""

import json
import os
import shutil
import unicodedata
import zipfile

import numpy as np
import pytest

import heal_label as hl
from heal_label.formats.clouds import bags
from heal_label.workspace.records import frames, labels
from heal_label.workspace.store import Store
from tests.support import samples
from tests.support.samples import (
    assert_same_boxes,
    cloud,
    labelled,
    only_label,
    save,
    stored_points,
    write,
)

CAR = "20 3 -1 4 2 1.5 0.5 Car"


def in_order(workspace):
    store = Store.open(workspace.root)
    return [frames.get(store, x) for x in frames.states_in_recording_order(store)]


def names(workspace):
    return [frame.name for frame in in_order(workspace)]


def revisions(workspace):
    (frame,) = in_order(workspace)
    return list(labels.history(Store.open(workspace.root), frame.id).values())


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


class TestFinding:
    def test_folders_in_the_order_of_their_numbers(self, workspace, tmp_path):
        for seed, name in enumerate(
            ["f10.BIN", "f2.bin", "g\u3000 é.bin", "._f2.bin", "gt_database/car.bin"]
        ):
            save(tmp_path / "in" / name, cloud(seed))
        write(tmp_path / "in/notes.txt", "1 2 3")
        write(tmp_path / "in/ego_poses.csv", "time,x,y,z\n0,1,2,3")
        save(tmp_path / "in/calib/lidar.npy", np.eye(4))
        (tmp_path / "in/again").symlink_to(tmp_path / "in")
        assert not workspace.add(tmp_path / "in").problems
        assert names(workspace) == ["f2", "f10", "g\u3000 é"]

    def test_of_a_kitti_folder_only_its_training_scans(self, workspace, tmp_path):
        for seed, name in enumerate(["training/velodyne", "training/reduced", "testing/velodyne"]):
            save(tmp_path / "in" / name / f"{seed}.bin", cloud(seed))
        workspace.add(tmp_path / "in")
        assert names(workspace) == ["0"]

    def test_globs_and_a_stride(self, workspace, tmp_path):
        for seed in range(5):
            save(tmp_path / f"in/a/{seed}.npy", cloud(seed))
        save(tmp_path / "in/[b].bin", cloud(9))
        workspace.add(tmp_path / "in/**/*.npy", tmp_path / "in/[b].bin", stride=2)
        assert sorted(names(workspace)) == ["0", "2", "4", "[b]"]

    def test_the_workspaces_own_copies_are_passed_over(self, workspace):
        save(workspace.root / "frames/a.bin", cloud())
        write(workspace.root / "frames/a.txt", CAR)
        workspace.add(workspace.root, labelled=True)
        again = workspace.add(workspace.root, labelled=True)
        assert (again.known, again.problems) == (1, [])

    def test_a_list_of_names_as_people_save_it(self, workspace, tmp_path):
        for seed, name in enumerate([unicodedata.normalize("NFD", "Süd 1"), "b", "c"]):
            save(tmp_path / f"in/{name}.bin", cloud(seed))
        ids = write(tmp_path / "ids.txt", "\ufeffsüd 1\t\r\n\r\nb.bin\r\nd\r\n")
        (problem,) = workspace.add(tmp_path / "in", ids=ids).problems
        assert "ids.txt, line 4: there is no scan named 'd'" in problem
        assert names(workspace) == ["Süd 1", "b"]

    def test_bad_files_are_named_and_the_rest_go_in(self, cli, workspace, scenes):
        write(scenes / "velodyne/000000.bin", b"")
        write(scenes / "velodyne/000001.bin", bytes(1001))
        (scenes / "label_2/000002.txt").unlink()
        os.mkfifo(scenes / "velodyne/pipe.bin")
        (scenes / "velodyne/link.bin").symlink_to("nowhere")
        save(scenes / "velodyne" / os.fsdecode(b"\xe9.bin"), cloud())
        errors = cli("add", scenes, scenes / "calib/typo", "--labelled", status=1).stderr
        for cause in (
            "000000.bin is empty",
            "000001.bin is cut short",
            "000002.txt",
            "pipe.bin is not a file",
            "link.bin: No such file",
            "not a printable name",
            "typo does not exist",
        ):
            assert cause in errors
        assert workspace.status().frames == {"pool": 0, "queued": 0, "labelled": 3}

    @pytest.mark.slow
    def test_one_bad_file_among_ten_thousand(self, cli, workspace, tmp_path):
        values = cloud(count=20)
        for number in range(10_000):
            save(tmp_path / f"in/{number}.bin", values + np.float32([number / 1000, 0, 0, 0]))
        write(tmp_path / "in/4711.bin", b"not a scan")
        result = cli("add", tmp_path / "in", "--json", status=1)
        (problem,) = json.loads(result.stdout)["problems"]
        assert "4711.bin" in problem
        assert workspace.status().frames["pool"] == 9_999


class TestZipFiles:
    def test_with_labels_and_without_its_source(self, workspace, scenes, tmp_path):
        archive = shutil.make_archive(tmp_path / "upload", "zip", tmp_path, "scenes")
        assert workspace.add(archive).new == 6
        assert workspace.add(archive, labelled=True).labelled == 6
        assert workspace.add(scenes).known == 6

    def test_nothing_lands_outside(self, workspace, tmp_path):
        outside = ["../../../a.bin", f"{tmp_path}/a.bin", r"..\..\..\a.bin", r"C:\a.bin"]
        link = zipfile.ZipInfo("link")
        link.external_attr = 0o120777 << 16
        members = dict.fromkeys([*outside, r"drive\good.bin"], cloud().tobytes())
        archive = zipped(tmp_path / "a.zip", {link: str(tmp_path), "link/a.bin": "x"} | members)
        for _ in range(2):
            assert len(workspace.add(archive).problems) == 5
        assert names(workspace) == ["good"]
        assert not list(tmp_path.rglob("a.bin"))

    def test_a_damaged_member_is_named(self, workspace, tmp_path):
        members = {f"{seed}.bin": cloud(seed).tobytes() for seed in range(2)}
        content = bytearray(zipped(tmp_path / "a.zip", members, zipfile.ZIP_STORED).read_bytes())
        content[100] ^= 1
        (problem,) = workspace.add(write(tmp_path / "a.zip", content)).problems
        assert "'0.bin' in" in problem
        assert workspace.add(zipped(tmp_path / "a.zip", members, zipfile.ZIP_STORED)).new == 1

    @pytest.mark.parametrize(
        ("members", "method", "message"),
        [
            ({"a.bin": 2**27}, zipfile.ZIP_DEFLATED, "bytes when unpacked, and the limit"),
            ({"a.bin": 16}, zipfile.ZIP_BZIP2, "not packed with Deflate"),
            ({"inner.zip": 16}, zipfile.ZIP_STORED, "an archive within an archive"),
        ],
    )
    def test_refusals(self, workspace, tmp_path, members, method, message):
        archive = zipped(
            tmp_path / "a.zip", {x: bytes(size) for x, size in members.items()}, method
        )
        with pytest.raises(hl.HealLabelError, match=message):
            workspace.add(archive)
        assert not list(workspace.root.rglob("a.bin"))


class TestBags:
    def test_a_stride_one_scale_and_no_need_of_the_bag(self, workspace, tmp_path):
        clouds = [cloud(seed, brightest=1000 if seed else 20) for seed in range(5)]
        path = samples.bag(tmp_path / "in/run", {"/points": clouds}, "MCAP")
        assert workspace.add(tmp_path / "in", stride=2).new == 3
        assert workspace.add(path, stride=4).known == 2
        shutil.rmtree(path)
        assert names(workspace) == ["run_000000", "run_000002", "run_000004"]
        np.testing.assert_allclose(
            stored_points(workspace)["run_000000"], clouds[0] / [1, 1, 1, 1023], rtol=1e-6
        )

    def test_an_unpacked_bag_does_not_stay_on_disk(self, tmp_path):
        path = samples.bag(tmp_path / "run", {"/points": [cloud(0)] * 3}, compression="FILE")
        (scratch := tmp_path / "scratch").mkdir()
        with bags.opened(path, None, 1, scratch):
            assert list(scratch.rglob("*.db3"))
        assert not list(scratch.iterdir())

    def test_several_topics_and_a_bad_message(self, cli, workspace, tmp_path):
        topics = {"/front": [cloud(0)], "/rear": [cloud(1), b"\0\0", cloud(2)]}
        path = samples.bag(tmp_path / "run.bag", topics)
        assert "/front, /rear. Name one with --topic" in cli("add", path, status=1).stderr
        assert "message 1 on /rear" in cli("add", path, "--topic", "rear", status=1).stderr
        assert names(workspace) == ["run_000000", "run_000002"]
        write(path, path.read_bytes()[:-200])
        assert "a whole, indexed bag" in cli("add", path, status=1).stderr

    def test_the_real_ouster_recording(self, workspace, zoo):
        workspace.add(zoo / "pointcloudset/test.mcap")
        counts = sorted(map(len, stored_points(workspace).values()))
        assert counts == [131072 - 85356, 131072 - 85263]


class TestIntensity:
    def test_one_scale_for_each_source_even_in_a_later_add(self, workspace, tmp_path):
        save(tmp_path / "in/bright.npy", cloud(0, brightest=255))
        save(tmp_path / "in/unit.bin", cloud(1))
        workspace.add(tmp_path / "in")
        assert workspace.add(save(tmp_path / "in/dark.npy", cloud(2, brightest=1))).black == 1
        brightest = {name: x[:, 3].max() for name, x in stored_points(workspace).items()}
        assert brightest == pytest.approx({"bright": 1, "unit": 1, "dark": 1 / 255}, rel=0.02)

    def test_an_odd_file_spoils_no_other(self, workspace, tmp_path):
        for seed, brightest in enumerate([255, 1, 1]):
            save(tmp_path / f"in/{seed}.npy", cloud(seed, brightest=brightest))
        (problem,) = workspace.add(tmp_path / "in").problems
        assert "0.npy runs from" in problem
        assert "--intensity-range" in problem
        np.testing.assert_array_equal(stored_points(workspace)["1"], cloud(1))

    def test_a_range_of_ones_own_rescales_and_rescores(self, cli, workspace, tmp_path):
        values = cloud(brightest=30) - np.float32([0, 0, 0, 20])
        assert "--intensity-range" in cli("add", save(tmp_path / "a.npy", values), status=1).stderr
        cli("add", tmp_path / "a.npy", "--intensity-range", "-20,40")
        workspace.score()
        cli("add", tmp_path / "a.npy", "--intensity-range", "-20,10")
        np.testing.assert_allclose(stored_points(workspace)["a"], cloud(), atol=1e-4)
        assert workspace.score().scored == 1


class TestIdentity:
    def test_the_same_points_in_any_format_are_one_frame(self, workspace, tmp_path):
        save(tmp_path / "in/a.bin", cloud())
        save(tmp_path / "in/b.npy", np.vstack([cloud(), np.zeros(4)]).astype(float))
        report = workspace.add(tmp_path / "in")
        assert (report.new, report.known, report.moved) == (1, 1, 0)
        (tmp_path / "in/b.npy").unlink()
        assert list(stored_points(workspace)) == ["a"]

    def test_a_frame_changes_its_sequence_only_when_told(self, workspace, tmp_path):
        for seed, name in enumerate(["night", "day"]):
            workspace.add(save(tmp_path / f"{seed}.bin", cloud(seed)), sequence=name)
        workspace.add(tmp_path / "0.bin", sequence="day")
        workspace.add(tmp_path / "0.bin")
        assert [(x.name, x.sequence) for x in in_order(workspace)] == [("1", "day"), ("0", "day")]

    @pytest.mark.slow
    def test_a_moved_file_is_named_once_and_found_again(self, cli, workspace, scenes, tmp_path):
        workspace.add(scenes)
        (scenes / "velodyne/000000.bin").rename(tmp_path / "moved.bin")
        (scenes / "velodyne/000001.bin").rename(tmp_path / "away.bin")
        assert "000000.bin is gone" in cli("score", status=1).stderr
        assert "Set aside 2 frames" in cli("score").stdout
        assert (workspace.status().missing_frames, len(workspace.queue())) == (2, 4)
        assert "Found 1 frame in a new place" in cli("add", tmp_path / "moved.bin").stdout
        (tmp_path / "away.bin").rename(scenes / "velodyne/000001.bin")
        assert workspace.score().scored == 2
        assert workspace.status().frames["pool"] == 6

    def test_a_changed_file_is_never_scored_as_what_it_was(self, cli, workspace, tmp_path):
        workspace.add(path := save(tmp_path / "a.bin", cloud(0)))
        save(path, cloud(0) * np.float32([1, 1, 1, 0.5]))
        assert "a.bin has changed" in cli("score", status=1).stderr
        assert "1 file whose points have changed" in cli("add", path).stdout
        assert (len(names(workspace)), workspace.score().scored) == (1, 1)

    def test_files_that_swapped_names_keep_their_scores(self, workspace, tmp_path):
        paths = [save(tmp_path / f"in/{seed}.bin", cloud(seed)) for seed in range(2)]
        workspace.add(*paths)
        workspace.score()
        for seed, path in enumerate(reversed(paths)):
            save(path, cloud(seed))
        assert workspace.add(*paths).moved == 2
        assert workspace.status().scored == 2
        np.testing.assert_array_equal(stored_points(workspace)["0"], cloud(1))

    def test_a_label_stays_with_the_points_that_it_was_made_for(self, workspace, tmp_path):
        write(tmp_path / "in/a.txt", CAR)
        workspace.add(path := save(tmp_path / "in/a.bin", cloud(0)), labelled=True)
        assert workspace.add(save(path, cloud(1))).changed == 1
        (name,) = labelled(workspace)
        np.testing.assert_array_equal(stored_points(workspace)[name], cloud(0))

    def test_a_lost_copy_is_restored(self, workspace, scenes, tmp_path):
        workspace.add(scenes, labelled=True)
        next((workspace.root / "frames").iterdir()).unlink()
        assert "Restore it, or add" in workspace.export(tmp_path / "out").problems[0]
        workspace.add(scenes)
        assert workspace.export(tmp_path / "out").frames == 6

    @pytest.mark.slow
    def test_a_workspace_moves_with_all_that_lies_in_it(self, workspace, scenes, tmp_path):
        workspace.add(scenes, labelled=True)
        workspace.add(save(workspace.root / "data/inside.bin", cloud(0)))
        workspace.add(zipped(tmp_path / "a.zip", {"zipped.bin": cloud(1).tobytes()}))
        shutil.rmtree(scenes)
        (tmp_path / "a.zip").unlink()
        moved = hl.Workspace.open(workspace.root.rename(tmp_path / "somewhere else"))
        assert (moved.score().scored, moved.export(tmp_path / "out").frames) == (2, 6)
        assert moved.train(epochs=1).frames == 6


class TestLabels:
    def test_twice_changes_nothing(self, workspace, scenes):
        workspace.add(scenes, labelled=True)
        again = workspace.add(scenes, labelled=True)
        assert (again.new, again.known, again.labelled) == (0, 6, 0)

    @pytest.mark.slow
    def test_a_frame_that_was_trained_on_cannot_become_validation(self, workspace, scenes):
        workspace.add(scenes / "velodyne/000000.bin", labelled=True)
        workspace.train(epochs=1)
        workspace.add(scenes, labelled=True)
        assert len(workspace.add(scenes, labelled=True, split="val").problems) == 1
        assert workspace.status().validation_frames == 5

    def test_image_sets_give_the_split(self, cli, workspace, scenes):
        write(scenes / "Imagesets/train.txt", "000000\n000001\n")
        write(scenes / "Imagesets/Val.txt", "000001\r\nvelodyne/000002.BIN\r\n000003")
        assert (
            "1 frame from val.txt for training"
            in cli("add", scenes / "velodyne/000003.bin", "--labelled").stdout
        )
        workspace.add(scenes, labelled=True)
        assert [x.name for x in in_order(workspace) if x.split == "val"] == ["000002"]

    def test_those_of_a_bag(self, workspace, tmp_path):
        path = samples.bag(tmp_path / "run.bag", {"/points": [cloud(seed) for seed in range(3)]})
        write(tmp_path / "found/run_000000.txt", CAR)
        write(tmp_path / "found/run_000002.txt", "9 9 -1 2 1 2 0 Rider")
        report = workspace.add(path, labels=tmp_path / "found", stride=2)
        assert (report.labelled, report.unlabelled_classes) == (2, ["Pedestrian", "Cyclist"])

    def test_a_class_of_ones_own_was_asked_for_in_the_whole_import(self, scenes, tmp_path):
        write(scenes / "label_2/000003.txt", "cone 0 0 0 0 0 0 0 0.7 0.4 0.4 0 1.7 9 0")
        workspace = hl.Workspace.init(tmp_path / "cones", classes=["car", "Cone"])
        assert workspace.status().untrained_classes == ["Cone"]
        workspace.add(scenes, labelled=True)
        assert workspace.export(tmp_path / "out").frames == 6
        assert (tmp_path / "out/labels/000003.txt").read_text().endswith(" Cone\n")

    def test_an_unknown_name_is_reported_and_may_be_one_of_ours(self, cli, workspace, tmp_path):
        save(tmp_path / "in/a.bin", cloud())
        write(tmp_path / "in/a.txt", f"{CAR}\n9 9 -1 2 1 2 0 Rider")
        output = cli("add", tmp_path / "in", "--labelled").stdout
        assert "Rider (1)" in output
        assert "not count as labelled for Pedestrian, Cyclist" in output
        cli("add", tmp_path / "in", "--labelled-for", "car,pedestrian")
        assert (
            "Rider"
            not in cli("add", tmp_path / "in", "--labelled", "--map", "rider=cyclist").stdout
        )
        assert only_label(workspace).labels.tolist() == ["Car", "Cyclist"]
        assert [x.classes for x in revisions(workspace)] == [
            ("Car", "Rider"),
            ("Car", "Pedestrian"),
            ("Car", "Pedestrian", "Cyclist"),
        ]

    def test_one_label_file_is_never_given_to_two_scans(self, workspace, tmp_path):
        for seed, drive in enumerate("ab"):
            save(tmp_path / f"in/{drive}/000001.bin", cloud(seed))
        write(tmp_path / "in/labels/000001.txt", CAR)
        report = workspace.add(tmp_path / "in", labelled=True)
        assert (report.new, len(report.problems)) == (0, 2)

    def test_all_round_labels_in_kittis_format(self, cli, workspace, scenes):
        scan = scenes / "velodyne/000000.bin"
        ahead = hl.read_points(scan)
        save(scan, np.vstack([ahead, ahead * np.float32([-1, -1, 1, 1])]))
        assert "points lie outside" in cli("add", scan, "--labelled").stdout
        assert "points lie outside" not in cli("add", scan, "--labelled", "--all-round").stdout
        behind = np.array([[-20, 0]])
        assert [x.region.contains(behind)[0] for x in revisions(workspace)] == [False, True]


class TestMount:
    def test_by_hand(self, workspace, tmp_path):
        """Pitched down by 90°, then turned left: x points down, y backwards and z to the left."""
        save(tmp_path / "in/a.npy", np.array([[1, 2, 3, 0.5]]))
        workspace.add(tmp_path / "in", mount=[10, 20, 30, 0, 90, 90])
        np.testing.assert_allclose(stored_points(workspace)["a"], [[8, 23, 29, 0.5]], atol=1e-5)

    def test_it_is_kept_and_can_be_corrected_with_the_labels(self, workspace, tmp_path):
        save(tmp_path / "in/a.bin", cloud())
        write(tmp_path / "in/a.txt", CAR)
        workspace.add(tmp_path / "in", labelled=True, mount=[0, 0, 1])
        assert workspace.add(tmp_path / "in", labelled=True).labelled == 0
        assert "under another mount" in workspace.add(tmp_path / "in", mount=[0, 0, 2]).problems[0]
        workspace.add(tmp_path / "in", labelled=True, mount=[0, 0, 2])
        assert_same_boxes(only_label(workspace).geometry, [20, 3, 1, 4, 2, 1.5, 0.5])

    def test_later_files_of_the_source_get_it_too(self, workspace, tmp_path):
        workspace.add(save(tmp_path / "in/a.bin", cloud()), mount=[1, 0, 0])
        save(tmp_path / "in/b.bin", cloud(1))
        workspace.add(tmp_path / "in")
        np.testing.assert_allclose(
            stored_points(workspace)["b"] - cloud(1), [[1, 0, 0, 0]] * 400, atol=1e-5
        )

    def test_from_the_settings(self, cli, workspace, tmp_path):
        settings = workspace.root / "heal-label.toml"
        write(settings, settings.read_text().replace("# mount = []", "mount = [1, 0, 0]"))
        cli("add", save(tmp_path / "a.npy", np.array([[1, 2, 3]])))
        assert stored_points(workspace)["a"].tolist() == [[2, 2, 3, 0]]

    @pytest.mark.parametrize(
        ("option", "value", "message"),
        [
            ("--mount", "1,2", "give x, y and z"),
            ("--mount", "1,2,nan", "finite number"),
            ("--columns", "2", "from 3 to 64"),
            ("--intensity-range", "5,5", "the lower first"),
            ("--map", "a=", "not a class name"),
        ],
    )
    def test_a_wrong_option(self, cli, workspace, option, value, message):
        assert message in cli("add", ".", option, value, status=1).stderr

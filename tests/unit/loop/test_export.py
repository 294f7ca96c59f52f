"""Frames on their way out, and on their way back."""

import json
import re
import shutil

import numpy as np
import pytest

import heal_label as hl
from heal_label.formats.clouds.reading import read_cloud
from heal_label.formats.labels.finding import Finder
from heal_label.formats.labels.names import WRITABLE
from heal_label.loop.detectors import starter_weights
from tests.support.samples import (
    assert_same_boxes,
    cloud,
    labelled,
    only_label,
    save,
    stored_points,
    write,
)

CAR = [20, 3, -1, 4, 2, 1.5, 0.5]


def one_frame(folder, values=None, box=CAR, name="a"):
    save(folder / f"points/{name}.npy", cloud() if values is None else values)
    write(folder / f"labels/{name}.txt", " ".join(map(str, [*box, "Car"])))
    return folder


def exported(folder, name="a"):
    """Its points and boxes."""
    (scan,) = (x for suffix in ("bin", "npy", "pcd") for x in folder.rglob(f"{name}.{suffix}"))
    cuboids = Finder(folder, None).require(name, folder).read(name, None).cuboids
    return read_cloud(scan).values, cuboids.upright()


@pytest.mark.parametrize("name", WRITABLE)
def test_labels_return_to_the_sources_coordinates(workspace, tmp_path, name):
    workspace.add(one_frame(tmp_path / "in"), labelled=True, mount=[1, 2, -0.5, 0, 0, 90])
    placed = [-2, 22, -1.5, 4, 2, 1.5, 0.5 + np.pi / 2]
    assert_same_boxes(only_label(workspace).geometry, placed)
    workspace.export(tmp_path / "source", name)
    values, boxes = exported(tmp_path / "source")
    np.testing.assert_array_equal(values, cloud())
    assert_same_boxes(boxes.geometry, CAR)

    workspace.export(tmp_path / "placed", name, coordinates="workspace")
    values, boxes = exported(tmp_path / "placed")
    np.testing.assert_array_equal(values, stored_points(workspace)["a"])
    assert_same_boxes(boxes.geometry, placed)


def test_map_coordinates_come_back_to_the_millimetre(cli, workspace, tmp_path):
    origin = np.array([691_234.567, 5_334_567.891, 520.123, 0, 0, 0, 0])
    folder = one_frame(tmp_path / "in", cloud() + origin[:4], CAR + origin)
    assert "from map coordinates" in cli("add", folder, "--labelled").stdout
    assert np.abs(only_label(workspace).geometry - CAR).max() < 5
    for name in set(WRITABLE) - {"kitti"}:
        workspace.export(tmp_path / name, name)
        values, boxes = exported(tmp_path / name)
        np.testing.assert_array_equal(values, cloud() + origin[:4])
        assert_same_boxes(boxes.geometry, CAR + origin)
    errors = cli("export", "--format", "kitti", tmp_path / "kitti", status=1).stderr
    assert "lose their precision. Use --coordinates workspace" in errors


def test_a_tilted_sensor_needs_a_format_that_can_tilt_a_box(workspace, tmp_path):
    workspace.add(one_frame(tmp_path / "in"), labelled=True, mount=[0, 0, 4, 0, 15, 0])
    with pytest.raises(hl.HealLabelError, match="only upright boxes"):
        workspace.export(tmp_path / "out")
    assert workspace.export(tmp_path / "out", coordinates="workspace").frames == 1


@pytest.mark.parametrize("name", WRITABLE)
@pytest.mark.slow
def test_a_corrected_export_updates_its_frame(workspace, tmp_path, name):
    """Though the cloud was cropped and perhaps rescaled, it must not come back as training data."""
    values = cloud(brightest=255) * np.float32([3, 1, 1, 1])
    options = {"labelled": True, "split": "val", "mount": [0, 0, 1]}
    workspace.add(one_frame(tmp_path / "in", values), **options)
    for coordinates in ("source", "workspace"):
        workspace.export(tmp_path / coordinates, name, coordinates=coordinates)
        assert len(exported(tmp_path / coordinates)[0]) < len(values)
        report = workspace.add(tmp_path / coordinates, labelled=True)
        assert (report.new, report.known, report.labelled) == (0, 1, 0)

    workspace.export(tmp_path / "edited", name, class_map={"car": "Cyclist"})
    assert workspace.add(tmp_path / "edited", labelled=True).labelled == 1
    assert only_label(workspace).labels.tolist() == ["Cyclist"]
    assert_same_boxes(only_label(workspace).geometry, [20, 3, 0, 4, 2, 1.5, 0.5])
    assert workspace.status().validation_frames == 1


@pytest.mark.parametrize("name", ["openpcdet", "kitti"])
def test_a_correction_is_not_undone_and_claims_no_more_than_was_labelled(workspace, tmp_path, name):
    workspace.add(one_frame(tmp_path / "in"), labelled_for=["Car"])
    for folder in ("untouched", "corrected"):
        workspace.export(tmp_path / folder, name)
    (path,) = (tmp_path / "corrected").rglob("label*/a.txt")
    write(path, path.read_text().replace("20.0000", "21.0000"))
    report = workspace.add(tmp_path / "corrected", labelled=True)
    assert (report.overruled, report.unlabelled_classes) == (1, ["Pedestrian", "Cyclist"])
    assert report.outside_share == 0  # the camera that the export made up confines nothing
    for folder in ("in", "untouched", "corrected"):
        assert workspace.add(tmp_path / folder, labelled=True).labelled == 0
    assert only_label(workspace).geometry[0, 0] == pytest.approx(21)


@pytest.mark.parametrize("name", WRITABLE)
@pytest.mark.slow
def test_another_workspace_gets_the_split_too(workspace, tmp_path, name):
    workspace.add(one_frame(tmp_path / "in"), labelled=True, split="val")
    workspace.export(tmp_path / "out", name)
    assert (
        hl.Workspace.init(tmp_path / "other").add(tmp_path / "out", labelled=True).validation == 1
    )


@pytest.mark.parametrize("name", WRITABLE)
def test_two_drives_with_one_name_stay_two(workspace, tmp_path, name):
    for seed, drive in enumerate(["day", "night"]):
        one_frame(tmp_path / "in" / drive, cloud(seed), [seed, *CAR[1:]], "000001")
    workspace.add(tmp_path / "in", labelled=True)
    workspace.export(tmp_path / "out", name)
    listed = json.loads((tmp_path / "out/heal-label-export.json").read_text())["frames"]
    assert len(listed) == 2
    for entry in listed:
        seed = int("night" in entry["path"].split("/"))
        values, boxes = exported(tmp_path / "out", entry["name"])
        np.testing.assert_array_equal(values, cloud(seed))
        assert boxes.geometry[0, 0] == pytest.approx(seed)


def test_what_nobody_was_shown_or_asked_is_not_exported_as_background(workspace, scenes, tmp_path):
    scan = scenes / "velodyne/000000.bin"
    save(scan, np.vstack([ahead := hl.read_points(scan), ahead * np.float32([-1, -1, 1, 1])]))
    workspace.add(scan, labelled=True)
    settings = workspace.root / "heal-label.toml"
    write(settings, settings.read_text().replace('"Car"', '"Car", "Cone"', 1))
    workspace = hl.Workspace.open(workspace.root)
    assert workspace.export(tmp_path / "out").unlabelled_classes == ["Cone"]
    assert np.load(tmp_path / "out/points/000000.npy")[:, 0].min() > 0

    workspace.add(one_frame(tmp_path / "cones"), labelled=True)
    (problem,) = workspace.export(tmp_path / "out").problems
    assert "000000 was not labelled for Cone" in problem
    assert [x.name for x in (tmp_path / "out/labels").iterdir()] == ["a.txt"]


def test_an_export_overwrites_only_its_own_untouched_files(cli, workspace, tmp_path):
    def refusal(folder, name="openpcdet"):
        return cli("export", "--format", name, folder, status=1).stderr

    workspace.add(one_frame(tmp_path / "in"), labelled=True)
    assert "would overwrite" in refusal(tmp_path / "in")
    assert sorted(x.name for x in (tmp_path / "in").iterdir()) == ["labels", "points"]

    notes = write(tmp_path / "out/notes.txt", "mine")
    workspace.export(tmp_path / "out")
    manifest = tmp_path / "out/heal-label-export.json"
    status = (tmp_path / "in/labels/a.txt").stat()
    listed = json.loads(manifest.read_text())
    listed["files"]["../in/labels/a.txt"] = [status.st_size, status.st_mtime_ns]
    write(manifest, json.dumps(listed))
    workspace.export(tmp_path / "out")
    assert notes.exists()
    assert (tmp_path / "in/labels/a.txt").exists()

    assert "holds an export of openpcdet labels" in refusal(tmp_path / "out", "kitti")
    corrected = write(tmp_path / "out/labels/a.txt", "corrected")
    assert "a.txt has changed since it was exported" in refusal(tmp_path / "out")
    assert corrected.read_text() == "corrected"


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def assert_refused(folder, cause, action, *arguments, **options):
    before = contents(folder)
    with pytest.raises(hl.HealLabelError, match=cause):
        action(folder, *arguments, **options)
    assert contents(folder) == before


def unmark(workspace, *folders):
    """As the first release left them."""
    for path in (x / "heal-label-export.json" for x in folders):
        listed = json.loads(path.read_text())
        write(path, json.dumps({x: listed[x] for x in ("kind", "frames", "files")}))
    (workspace.root / "identity.json").unlink()


@pytest.mark.parametrize("is_marked", [True, False], ids=["marked", "unmarked"])
class TestExportingAgain:
    @pytest.fixture
    def pair(self, workspace, tmp_path):
        """Two workspaces with the same frames, and other labels."""
        other = hl.Workspace.init(tmp_path / "other")
        for each, box in ((workspace, CAR), (other, [9, *CAR[1:]])):
            for seed, split in enumerate(["train", "val"]):
                folder = one_frame(tmp_path / split, cloud(seed), box, split)
                each.add(folder, labelled=True, split=split, mount=[0, 0, 1])
            each.add(save(tmp_path / "pool.bin", cloud(2)))
        return workspace, other

    @pytest.mark.parametrize("name", WRITABLE)
    @pytest.mark.slow
    def test_labels(self, pair, tmp_path, name, is_marked):
        (workspace, other), out, val = pair, tmp_path / "out", tmp_path / "only val"
        other.export(tmp_path / "its own", name)
        workspace.export(out, name)
        workspace.export(val, name, split="val")
        if not is_marked:
            unmark(workspace, out, val)
            unmark(other)
        assert_refused(out, "another workspace", other.export, name)
        assert_refused(out, "other options", workspace.export, name, split="val")
        assert_refused(val, "other options", workspace.export, name)
        assert_refused(out, "other options", workspace.export, name, coordinates="workspace")
        assert_refused(out, "other options", workspace.export, name, class_map={"Car": "Van"})
        workspace.correct("train", hl.Boxes([[7, 0, 0, 4, 2, 1.5, 0]], ["Car"]))
        moved = hl.Workspace.open(workspace.root.rename(tmp_path / "moved"))
        assert moved.export(out, name).frames == 2
        assert moved.export(val, name, split="val").frames == 1
        assert exported(out, "train")[1].geometry[0, 0] == pytest.approx(7)

    def test_views(self, pair, tmp_path, is_marked):
        (workspace, other), out = pair, tmp_path / "out"
        workspace.export_views(out, "mirror")
        if not is_marked:
            unmark(workspace, out)
        assert_refused(out, "another workspace", other.export_views, "mirror")
        assert_refused(out, "other options", workspace.export_views, "half-turn")
        assert workspace.export_views(out, "mirror").frames == 1
        (tmp_path / "pool.bin").unlink()
        assert_refused(out, "is gone", workspace.export_views, "mirror")

    @pytest.mark.slow
    def test_predictions(self, pair, tmp_path, is_marked):
        (workspace, other), out = pair, tmp_path / "out"
        workspace.export(out, predictions=True)
        if not is_marked:
            unmark(workspace, out)
        assert_refused(out, "another workspace", other.export, predictions=True)
        assert_refused(out, "other options", workspace.export, predictions=True, split="val")
        assert workspace.export(out, predictions=True).frames == 1

    @pytest.mark.slow
    def test_a_report(self, pair, tmp_path, is_marked):
        (workspace, other), out = pair, tmp_path / "pages"
        mine, ours = write(out / "mine.html", "<p>Mine"), workspace.report(out / "ours.html")
        for page in [] if is_marked else [ours, workspace.report()]:
            write(page, re.sub("<meta name=.generator.*\n", "", page.read_text()))
        assert_refused(out, "mine.html exists", lambda _: workspace.report(mine))
        assert_refused(out, "ours.html exists", lambda _: other.report(ours))
        assert workspace.report(ours) == ours
        assert hl.Workspace.open(workspace.root.rename(tmp_path / "moved")).report().exists()


def test_the_copy_of_a_workspace_is_another_workspace(workspace, tmp_path):
    workspace.add(one_frame(tmp_path / "in"), labelled=True)
    workspace.export(tmp_path / "out")
    workspace.report()
    copy = hl.Workspace.open(shutil.copytree(workspace.root, tmp_path / "copy"))
    assert_refused(tmp_path / "out", "another workspace", copy.export)
    assert "copy: heal-label report" in copy.report().read_text()
    assert workspace.export(tmp_path / "out").frames == 1


@pytest.mark.slow
def test_predictions_in_every_format(cli, workspace, scenes, tmp_path):
    scans = sorted((scenes / "velodyne").iterdir())
    workspace.add(scans[0])
    workspace.score()
    workspace.add(scans[1], labelled=True, split="val")
    found = {}
    for name in WRITABLE:
        cli("export", "--predictions", "--format", name, tmp_path / name)
        values, found[name] = exported(tmp_path / name, "000000")
        np.testing.assert_array_equal(values, hl.read_points(scans[0]))
        assert_same_boxes(found[name].geometry, found["kitti"].geometry)
        assert name == "cvat" or 0.3 <= found[name].scores.min() < found[name].scores.max() < 1
    assert len(found["kitti"]) > 2
    assert not list((tmp_path / "kitti").rglob("000001.*"))

    assert workspace.export(tmp_path / "val", predictions=True, split="val").frames == 1
    predicted, truth = exported(tmp_path / "val", "000001")[1], labelled(workspace)["000001"]
    assert 0 < np.linalg.norm(truth.geometry[:, :2] - predicted.geometry[0, :2], axis=1).min() < 0.5


class TestDetectionsMadeElsewhere:
    def detect(self, views, folder):
        """Our own model, run as an outsider would run theirs."""
        detector = hl.load_detector(starter_weights("kitti-small"), device="cpu")
        for scan in views.glob("*/*.bin"):
            boxes = detector.detect(np.fromfile(scan, "f4").reshape(-1, 4))
            rows = zip(boxes.geometry.tolist(), boxes.labels, boxes.scores.tolist(), strict=True)
            lines = [" ".join(map(str, [*box, label.lower(), score])) for box, label, score in rows]
            write(folder / scan.parent.name / f"{scan.stem}.txt", "\n".join(lines))
        return folder / "first", folder / "second"

    @pytest.mark.slow
    def test_they_give_the_scores_that_the_same_model_gives_here(
        self, cli, workspace, scenes, tmp_path
    ):
        workspace.add(scenes, mount=[0, 0, 0.1])
        workspace.score()
        expected = {x.name: x.score for x in workspace.queue()}
        cli("export-views", tmp_path / "views", "--second-view", "half-turn")
        places = self.detect(tmp_path / "views", tmp_path / "found")
        assert "Scored 6" in cli("import-detections", *places, "--second-view", "half-turn").stdout
        assert {x.name: x.score for x in workspace.queue()} == pytest.approx(expected, abs=1e-6)
        assert str(places[0]) in cli("status").stdout
        assert "Scored 6" in cli("score", "--own-model").stdout

    def test_they_fill_the_queue_without_any_model(self, studio, tmp_path):
        workspace = hl.Workspace.init(tmp_path / "boats", classes=["Boat"])
        for seed, name in enumerate(["agreed", "disputed", "one-sided", "unseen"]):
            workspace.add(save(tmp_path / f"in/{name}.bin", cloud(seed)))
            if name != "unseen":
                write(
                    tmp_path / f"first/{name}.txt",
                    "20 3 0 9 3 3 0.5 vessel 0.9\n1 1 1 1 1 1 1 Buoy",
                )
        write(tmp_path / "second/agreed.txt", "20 -3 0 9 3 3 -0.5 vessel 0.9")
        write(tmp_path / "second/disputed.txt", "")
        report = workspace.import_detections(
            tmp_path / "first", tmp_path / "second", "mirror", class_map={"vessel": "Boat"}
        )
        assert (report.scored, report.remaining, set(report.unknown_classes)) == (2, 2, {"Buoy"})
        assert "nothing for one-sided" in report.problems[0]
        disputed, agreed = workspace.queue()[:2]
        assert (disputed.name, agreed.score) == ("disputed", pytest.approx(0, abs=1e-6))

        assert workspace.cycle(4).pushed.pushed == 2
        task = studio.json("GET", f"api/tasks/{workspace.queue()[0].task_id}")
        assert task["predictions"][0]["result"][0]["value"]["rectanglelabels"] == ["Boat"]

    def test_they_stay_with_the_clouds_that_were_exported(self, workspace, tmp_path):
        workspace.add(*(save(tmp_path / f"in/{x}.bin", cloud(seed)) for seed, x in enumerate("ab")))
        workspace.export_views(tmp_path / "views", "mirror")
        first_a = next(x.frame for x in workspace.queue() if x.name == "a")
        workspace.add(
            save(tmp_path / "more/a.bin", cloud(2)), save(tmp_path / "in/b.bin", cloud(3))
        )
        for path in ("first/a", "first/b", "second/a", "second/b"):
            write(tmp_path / f"{path}.txt", "")
        workspace.import_detections(tmp_path / "first", tmp_path / "second", "mirror")
        assert [x.frame for x in workspace.queue() if x.score is not None] == [first_a]

    def test_a_name_that_two_frames_share_fits_neither(self, workspace, tmp_path):
        workspace.add(*(save(tmp_path / f"{seed}/a.bin", cloud(seed)) for seed in range(2)))
        write(tmp_path / "first/a.txt", "")
        shutil.copytree(tmp_path / "first", tmp_path / "second")
        with pytest.raises(hl.HealLabelError, match="export-views"):
            workspace.import_detections(tmp_path / "first", tmp_path / "second", "aligned")
        assert workspace.status().detections is None

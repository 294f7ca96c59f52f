"""Faults that other tools' users have reported, each on an input of our own.

Three are about parts that heal-label does not have: a 3D viewer (OpenPCDet 164), and Label
Studio's ML backend (its 164 and 97). Their nearest kin are tested here all the same.
"""

import math

import numpy as np
import pytest

import heal_label as hl
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.integrations.label_studio.results import from_results, to_results
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.loop import detectors
from heal_label.rendering.view import BevView
from tests.support.samples import assert_same_boxes, cloud, only_label, pcd, save, write


def preset_with(**changes):
    return Config(**Config.preset("kitti-small").model_dump() | changes)


def exported_as_kitti(workspace, folder, line):
    save(folder / "in/a.bin", cloud())
    write(folder / "in/a.txt", line)
    workspace.add(folder / "in", labelled=True)
    workspace.export(folder / "out", "kitti")
    return np.loadtxt(folder / "out/training/label_2/a.txt", usecols=range(1, 15))


class TestOpenPcdet:
    def test_506_a_range_that_gives_no_whole_grid(self):
        with pytest.raises(ValueError, match=r"along x must be a multiple of 2\.56 m"):
            preset_with(
                range_min_m=(0, -40.96, -3), range_max_m=(70, 40.96, 1), voxel_m=(0.16, 0.16, 0.1)
            )

    def test_1162_a_taller_range_needs_no_other_change(self, scenes):
        config = preset_with(range_max_m=(70, 40, 3), min_score=0)
        detector = PvRcnn.untrained(config, seed=0, device="cpu")
        assert len(detector.detect(hl.read_points(scenes / "velodyne/000000.bin")))

    def test_1416_training_with_no_usable_box(self, workspace, tmp_path):
        for seed, line in enumerate(["500 0 -1 4 2 1.5 0 Car", "5 0 -1 4 2 1.5 0 Boat"]):
            write(save(tmp_path / f"in/{seed}.bin", cloud(seed)).with_suffix(".txt"), line)
        workspace.add(tmp_path / "in", labelled_for=["Car", "Pedestrian", "Cyclist"])
        with pytest.raises(hl.HealLabelError, match="nothing to learn"):
            workspace.train(epochs=1)
        write(save(tmp_path / "in/2.bin", cloud(2)).with_suffix(".txt"), "5 0 -1 20 20 2 0 Car")
        workspace.add(tmp_path / "in", labelled_for=["Car", "Pedestrian", "Cyclist"])
        trained = workspace.train(epochs=1)
        assert trained.frames == 3
        hl.load_detector(workspace.root / trained.model)  # refuses weights that are not finite

    def test_164_a_picture_without_detections(self, studio, workspace, tmp_path):
        workspace.add(save(tmp_path / "flat.bin", cloud() * [1, 1, 0, 1] + [0, 0, -1.73, 0]))
        workspace.push(1)
        task = StandIn(studio, workspace.status().project_id).next_task()
        assert task["predictions"][0]["result"] == []
        assert studio.request("GET", task["data"]["bev"]).content.startswith(b"\x89PNG")

    def test_1601_ground_at_zero_and_intensity_to_255(self, cli, workspace, scenes, tmp_path):
        scan = scenes / "velodyne/000000.bin"
        raised = save(
            tmp_path / "in/a.bin", hl.read_points(scan) * [1, 1, 1, 255] + [0, 0, 1.73, 0]
        )
        output = cli("add", raised).stdout
        assert "Intensity is read as 0 to 255" in output
        advised_m = float(output.partition("changed by ")[2].split()[0].rstrip("."))
        assert advised_m == pytest.approx(-1.73, abs=0.2)
        assert "ground" not in cli("add", raised, "--mount", f"0,0,{advised_m}").stdout
        workspace.export(tmp_path / "out", predictions=True)
        found = np.loadtxt(tmp_path / "out/labels/a.txt", usecols=range(3))
        expected = hl.load_detector(detectors.starter_weights("kitti-small")).detect(
            hl.read_points(scan)
        )
        assert np.linalg.norm(found - [0, 0, 1.73] - expected.geometry[0, :3], axis=1).min() < 0.3

    def test_1221_the_same_boxes_every_run(self, scenes, tmp_path):
        for run in "ab":
            workspace = hl.Workspace.init(tmp_path / run)
            workspace.add(scenes / "velodyne/000000.bin")
            workspace.export(tmp_path / run / "out", predictions=True)
        first, second = ((tmp_path / run / "out/labels/000000.txt").read_text() for run in "ab")
        assert first == second != ""


class TestReaders:
    def test_mmdetection3d_1402_four_columns_and_five(self, tmp_path):
        three, five = cloud(count=3), cloud(count=5)
        with pytest.raises(hl.HealLabelError, match=r"cut short.*--columns"):
            hl.read_points(save(tmp_path / "a.bin", three), columns=5)
        np.testing.assert_array_equal(hl.read_points(save(tmp_path / "a.bin", five)), five)
        with pytest.raises(hl.HealLabelError, match="--columns"):
            hl.read_points(save(tmp_path / "a.bin", np.c_[five, range(5)][:4]))

    def test_open3d_3341_intensity_between_paddings(self, tmp_path):
        body = np.float32([[1, 2, 3, 9, 0.5, 9, 9, 9]]).tobytes()
        header = "x y z _ intensity _", "4 4 4 1 4 1", "F F F U F U", "1 1 1 4 1 12"
        path = write(tmp_path / "a.pcd", pcd(*header, 1, "binary", body))
        assert hl.read_points(path).tolist() == [[1, 2, 3, 0.5]]

    def test_labelcloud_54_an_organised_cloud_with_a_hole(self, tmp_path):
        body = b"1 0 0\nnan nan nan\n0 1 0\n1 1 0\n"
        content = pcd("x y z", "4 4 4", "F F F", "1 1 1", 4, "ascii", body, width=2, height=2)
        assert hl.read_points(write(tmp_path / "a.pcd", content))[:, :2].tolist() == [
            [1, 0],
            [0, 1],
            [1, 1],
        ]


class TestKittiLabels:
    def test_sustechpoints_100_the_bottom_is_stored(self, workspace, tmp_path):
        values = exported_as_kitti(workspace, tmp_path, "10 0 -0.5 4 2 2 0 Car")
        assert values[10:13].tolist() == [0, 1.5, 10]

    def test_labelcloud_163_no_drift_over_three_saves(self, scenes, tmp_path):
        source = scenes
        for name in "abc":
            workspace = hl.Workspace.init(tmp_path / name)
            workspace.add(*source.rglob("000000.bin"), labelled=True)
            workspace.export(source := tmp_path / name / "out", "kitti")
        assert (source / "training/label_2/000000.txt").read_text() == (
            scenes / "label_2/000000.txt"
        ).read_text()

    def test_labelcloud_174_a_real_2d_box(self, workspace, tmp_path):
        _, top, _, bottom = exported_as_kitti(
            workspace, tmp_path, "10.3 0 -0.83 0.6 0.6 1.8 0 Pedestrian"
        )[3:7]
        assert bottom - top == pytest.approx(714 * 1.8 / 10, abs=0.01)

    def test_pointpillars_60_the_order_of_sizes_and_the_sign_of_yaw(self, workspace, tmp_path):
        values = exported_as_kitti(workspace, tmp_path, f"10 0 -1 4 2 1.5 {math.radians(30)} Car")
        assert values[7:10].tolist() == [1.5, 2, 4]
        assert math.degrees(values[13]) == pytest.approx(-120, abs=0.01)

    def test_a_box_beside_or_behind_the_camera(self, workspace, tmp_path):
        lines = "0 2 -1 8 2 1.5 0 Car\n-10 0 -1 4 2 1.5 0 Car"
        beside, behind = exported_as_kitti(workspace, tmp_path, lines)
        # Its front right edge is at x = 4 and y = 1, and its top is 0.25 m below the camera.
        np.testing.assert_allclose(beside[3:7], [0, 187 + 714 / 16, 621 - 714 / 4, 374], atol=0.01)
        assert behind[[0, 3, 4, 5, 6]].tolist() == [1, 0, 0, 0, 0]


class TestLabelStudio:
    VIEW = BevView(left_m=0, top_m=50, pixels_per_m=10, width_px=1000, height_px=500)

    def drawn(self, **rectangle):
        result = {"id": "a", "from_name": "box", "value": rectangle | {"rectanglelabels": ["Car"]}}
        return from_results([result], hl.Boxes(), self.VIEW)[0].footprint

    def test_2293_a_turned_box_on_a_wide_picture(self):
        """300 by 100 pixels from (500, 100), turned by 90°, covers x 400..500 and y 100..400."""
        footprint = self.drawn(x=50, y=20, width=30, height=20, rotation=90)
        np.testing.assert_allclose(footprint, [45, 25, 10, 30, 0], atol=1e-9)

    def test_5274_x_and_y_are_the_corner_after_turning(self):
        box = [20, 30, -1, 4, 2, 1.5, math.radians(30)]
        value = to_results(hl.Boxes([box], ["Car"]), self.VIEW)[0]["value"]
        assert (value["x"], value["y"]) == pytest.approx((21.232, 2 * (50 - 31.866)), abs=1e-3)
        np.testing.assert_allclose(self.drawn(**value), np.take(box, [0, 1, 3, 4, 6]))

    def test_7519_a_personal_token(self, studio, workspace, scenes, monkeypatch):
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio.json("POST", "api/token")["token"])
        workspace.add(scenes / "velodyne/000000.bin")
        workspace.push(1)
        annotator = StandIn(studio, workspace.status().project_id)
        annotator.draw(annotator.next_task(), hl.Boxes([box := [9, 0, -1, 4, 2, 1.5, 0]], ["Car"]))
        workspace.pull()
        assert_same_boxes(only_label(workspace).geometry, box)

    def test_ml_backend_164_the_model_is_loaded_once(self, workspace, scenes, monkeypatch):
        loads, load = [], detectors.load_model
        monkeypatch.setattr(detectors, "load_model", lambda *x: loads.append(x) or load(*x))
        workspace.add(scenes)
        assert (workspace.score().scored, len(loads)) == (6, 1)

    def test_ml_backend_97_another_model_version_is_selected(self, studio, workspace, scenes):
        workspace.add(scenes)
        workspace.push(3)
        project_id = workspace.status().project_id
        studio.json("PATCH", f"api/projects/{project_id}", json={"model_version": ""})
        workspace.push(3)
        annotator = StandIn(studio, project_id)
        served = [task["id"] for task in annotator.tasks() if annotator.submit(task, [])]
        assert served == [x.task_id for x in workspace.queue()[:3]]
        assert studio.json("GET", f"api/projects/{project_id}")["model_version"]

    def test_426_tasks_are_offered_without_a_model(self, studio, scenes, tmp_path):
        workspace = hl.Workspace.init(tmp_path / "boats", classes=["Boat"])
        workspace.add(scenes)
        workspace.push(2)
        annotator = StandIn(studio, workspace.status().project_id)
        assert len([annotator.submit(task, []) for task in annotator.tasks()]) == 2

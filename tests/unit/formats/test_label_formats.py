"""Labels in and out. Every format is checked against values that were worked out by hand."""

import csv
import json
import math
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import heal_label as hl
from heal_label.formats.camera import read_camera
from heal_label.formats.labels import kitti as kitti_format
from heal_label.formats.labels.finding import Finder
from heal_label.formats.labels.names import WRITABLE
from heal_label.formats.labels.records import Outgoing
from heal_label.formats.labels.writing import WRITERS
from heal_label.geometry.cuboids import Cuboids
from heal_label.geometry.overlap import points_in_boxes
from heal_label.geometry.transforms import applied, from_mount
from tests.support import samples
from tests.support.samples import assert_same_boxes, only_label, write

# A car 4 m long, 2 m wide and 1.5 m high, at (20, 3, -1), heading 30° to the left.
CAR = [20, 3, -1, 4, 2, 1.5, math.radians(30)]
SIN_15, COS_15 = 0.258819, 0.965926
CALIBRATION = """P2: 700 0 600 0 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
"""
KITTI_LINE = "Car 0 0 0 0 0 0 0 1.5 2 4 -3 1.75 20 -2.0944"
OPENPCDET_LINE = "20 3 -1 4 2 1.5 0.5236 Car"
TRACKLETS = """<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
<!DOCTYPE boost_serialization>
<boost_serialization><tracklets><count>1</count><item>
<objectType>Car</objectType><h>2</h><w>4</w><l>1.5</l><first_frame>6</first_frame><poses>
<item><tx>9</tx><ty>9</ty><tz>9</tz><rx>0</rx><ry>0</ry><rz>0</rz><truncation>0</truncation></item>
<item><tx>20</tx><ty>3</ty><tz>-1</tz><rx>0</rx><ry>0</ry><rz>0.5236</rz></item>
<item><tx>20</tx><ty>3</ty><tz>-1</tz><rx>0</rx><ry>0</ry><rz>0</rz><truncation>2</truncation></item>
</poses></item></tracklets></boost_serialization>"""


def xyz(*values):
    return dict(zip("xyz", values, strict=True))


def sustech(yaw=0.5236):
    pose = {"position": xyz(20, 3, -1), "scale": xyz(4, 2, 1.5), "rotation": xyz(0, 0, yaw)}
    return [{"obj_id": "1", "obj_type": "Car", "psr": pose}]


def labelcloud(angle):
    dimensions = {"length": 4, "width": 2, "height": 1.5}
    box = {"centroid": xyz(20, 3, -1), "dimensions": dimensions, "rotations": xyz(0, 0, angle)}
    return {"objects": [{"name": "Car"} | box]}


def labelcloud_vertices():
    # Rear right, rear left, front left, front right: ±2 (cos, sin) ± (-sin, cos) from the centre.
    ring = [[18.7679, 1.1340], [17.7679, 2.8660], [21.2321, 4.8660], [22.2321, 3.1340]]
    return {
        "objects": [{"name": "Car", "vertices": [[*x, z] for z in (-1.75, -0.25) for x in ring]}]
    }


def openlabel(values, system="lidar", uri="7.npy"):
    # The LiDAR is 1 m ahead of the axle and 2 m up, and its x points to the vehicle's left.
    pose = {"euler_angles": [math.pi / 2, 0, 0], "translation": [1, 0, 2]}
    cuboid = {"name": "box", "val": values, "coordinate_system": system}
    frame = {
        "frame_properties": {"streams": {"lidar": {"uri": uri}}},
        "objects": {"0": {"object_data": {"cuboid": [cuboid]}}},
    }
    root = {
        "coordinate_systems": {
            "vehicle": {"parent": ""},
            "lidar": {"parent": "vehicle", "pose_wrt_parent": pose},
        },
        "streams": {"lidar": {"type": "lidar"}},
        "objects": {"0": {"type": "Car"}},
        "frames": {"0": frame},
    }
    return {"openlabel": root}


def nuscenes_tables(scan, boxes, ego_pose, sensor_pose):
    """`boxes` are (category, translation, size, rotation)."""
    links = {"sample_token": "s", "ego_pose_token": "e", "calibrated_sensor_token": "c"}
    keys = "translation", "size", "rotation"
    tables = {
        "sample_data": [
            {"token": "d", "filename": f"samples/LIDAR_TOP/{scan}", "is_key_frame": True} | links,
            {"token": "f", "filename": "samples/CAM_FRONT/a.jpg", "is_key_frame": True},
        ],
        "ego_pose": [{"token": "e", "translation": ego_pose[0], "rotation": ego_pose[1]}],
        "calibrated_sensor": [
            {"token": "c", "translation": sensor_pose[0], "rotation": sensor_pose[1]}
        ],
        "category": [{"token": x[0], "name": x[0]} for x in boxes],
        "instance": [{"token": x[0], "category_token": x[0]} for x in boxes],
        "sample_annotation": [
            {"token": str(number), "sample_token": "s", "instance_token": x[0]}
            | dict(zip(keys, x[1:], strict=True))
            for number, x in enumerate(boxes)
        ],
    }
    return {f"v1.0-mini/{name}.json": rows for name, rows in tables.items()}


# The scan, and the files that give it that car.
BY_HAND = {
    "kitti": ("velodyne/7.bin", {"label_2/7.txt": KITTI_LINE, "calib/7.txt": CALIBRATION}),
    "kitti, with the LiDAR's y ahead": (
        "velodyne/7.bin",
        {
            "label_2/7.txt": "Car 0 0 0 0 0 0 0 1.5 2 4 20 1.75 3 -0.5236",
            "calib/7.txt": CALIBRATION.replace("0 -1 0 0 0 0 -1 0 1 0 0", "1 0 0 0 0 0 -1 0 0 1 0"),
        },
    ),
    "openpcdet": ("points/7.npy", {"labels/7.txt": OPENPCDET_LINE}),
    "sustechpoints": ("lidar/7.npy", {"label/7.json": sustech()}),
    "labelcloud in degrees": ("pointclouds/7.npy", {"labels/7.json": labelcloud(30)}),
    "labelcloud in radians": (
        "pointclouds/7.npy",
        {"labels/7.json": labelcloud(0.5236), "labels/_classes.json": {"format": "centroid_rel"}},
    ),
    "labelcloud by vertices": ("pointclouds/7.npy", {"labels/7.json": labelcloud_vertices()}),
    "cvat": ("velodyne_points/data/0000000007.npy", {"tracklet_labels.xml": TRACKLETS}),
    "cvat with names": (
        "velodyne_points/data/b é.npy",
        {"tracklet_labels.xml": TRACKLETS, "frame_list.txt": "6 a\r\n7 b é\r\n"},
    ),
    "openlabel by quaternion": (
        "lidar/7.npy",
        {"drive.json": openlabel([20, 3, -1, 0, 0, SIN_15, COS_15, 4, 2, 1.5])},
    ),
    "openlabel in the vehicle's system": (
        "lidar/7.npy",
        {
            "labels/7.json": openlabel(
                [-2, 20, 1, 0, 0, math.radians(120), 4, 2, 1.5], "vehicle", ""
            )
        },
    ),
    # The vehicle is at (100, 200) and heads along the map's y; its LiDAR is turned as OpenLABEL's.
    "nuscenes": (
        "samples/LIDAR_TOP/7.npy",
        nuscenes_tables(
            "7.pcd.bin",
            [("vehicle.car", [80, 198, 1], [2, 4, 1.5], [-SIN_15, 0, 0, COS_15])],
            ([100, 200, 0], [0.707107, 0, 0, 0.707107]),
            ([1, 0, 2], [0.707107, 0, 0, 0.707107]),
        ),
    ),
}


def data_set(folder, scan, files, spelt=str):
    samples.save(folder / scan, samples.cloud())
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        write(folder / name, spelt(text))
    return folder


@pytest.mark.parametrize("name", BY_HAND)
@pytest.mark.parametrize(
    "spelt",
    [str, lambda x: "\ufeff" + x.replace("\n", "\r\n\r\n").replace("Car", "CAR") + " \r\n"],
    ids=["clean", "from Windows"],
)
@pytest.mark.slow
def test_each_format_in(workspace, tmp_path, name, spelt):
    report = workspace.add(data_set(tmp_path / "día 1", *BY_HAND[name], spelt), labelled=True)
    assert (report.problems, report.unknown_classes) == ([], {})
    assert_same_boxes(only_label(workspace).geometry, CAR)
    assert only_label(workspace).labels.tolist() == ["Car"]


def test_each_format_out(workspace, tmp_path):
    workspace.add(data_set(tmp_path / "in", *BY_HAND["openpcdet"]), labelled=True)
    for name in WRITABLE:
        workspace.export(tmp_path / name, name)

    def assert_near(values, expected):
        np.testing.assert_allclose(np.array(list(values), float), expected, atol=0.006)

    def document(path):
        return json.loads((tmp_path / path).read_text())

    *values, label = (tmp_path / "openpcdet/labels/7.txt").read_text().split()
    assert label == "Car"
    assert_near(values, CAR)

    label, *values = (tmp_path / "kitti/training/label_2/7.txt").read_text().split()
    assert_near(values[7:], [1.5, 2, 4, -3, 1.75, 20, -2.0944])
    # Alpha adds the bearing of atan(3 / 20). The 2D box is 621 - 714 y / x and 187 - 714 z / x at
    # the corners (21.232, 4.866), (18.768, 1.134), (22.232, z -0.25) and (17.768, z -1.75).
    assert_near(values[:7], [0, 3, -1.9455, 457.36, 195.03, 577.86, 257.32])

    (box,) = document("sustechpoints/label/7.json")
    assert_near(
        [x for key in ("position", "scale", "rotation") for x in box["psr"][key].values()],
        [20, 3, -1, 4, 2, 1.5, 0, 0, 0.5236],
    )

    (box,) = document("labelcloud/labels/7.json")["objects"]
    assert document("labelcloud/labels/_classes.json")["format"] == "centroid_abs"
    assert box["dimensions"] == {"length": 4, "width": 2, "height": 1.5}
    assert_near([*box["centroid"].values(), *box["rotations"].values()], [20, 3, -1, 0, 0, 30])

    (box,) = document("openlabel/openlabel.json")["openlabel"]["frames"]["0"]["objects"].values()
    assert_near(
        box["object_data"]["cuboid"][0]["val"], [20, 3, -1, 0, 0, SIN_15, COS_15, 4, 2, 1.5]
    )

    tracklets = ElementTree.parse(tmp_path / "cvat/tracklet_labels.xml")
    assert_near([tracklets.findtext(f".//{x}") for x in "tx ty tz w h l rz".split()], CAR)  # noqa: SIM905
    assert (tmp_path / "cvat/frame_list.txt").read_text() == "0 7\n"


BOX = st.tuples(*[st.floats(-80, 80)] * 3, *[st.floats(0.2, 40)] * 3, st.floats(-3.14, 3.14))
MOUNT = st.tuples(*[st.floats(-5, 5)] * 3, *[st.floats(-180, 180)] * 3)


@given(geometry=st.lists(BOX, max_size=4), name=st.sampled_from(WRITABLE), mount=MOUNT)
def test_any_boxes_survive_any_format_and_mount(tmp_path_factory, geometry, name, mount):
    boxes = hl.Boxes(geometry, ["Fußgänger<&>"] * len(geometry))
    level = (*mount[:3], 0, 0, mount[5])
    placement = from_mount(level if WRITERS[name].is_for_training else mount)
    cuboids = Cuboids.of(boxes).moved(np.linalg.inv(placement))
    folder = tmp_path_factory.mktemp("out")
    WRITERS[name].write(folder, [Outgoing("a b", samples.cloud(), cuboids)])
    back = Finder(folder, None).require("a b", folder).read("a b", None).cuboids
    assert_same_boxes(back.moved(placement).upright().geometry, boxes.geometry)
    assert back.labels == boxes.labels.tolist()


@given(box=BOX, mount=MOUNT)
def test_a_moved_cuboid_has_the_moved_corners(box, mount):
    cuboids, placement = Cuboids.of(hl.Boxes([box], ["Car"])), from_mount(mount)
    corners_m = cuboids.corners_m()[0]
    np.testing.assert_allclose(
        cuboids.moved(placement).corners_m()[0], applied(placement, corners_m), atol=1e-9
    )
    centre_m = np.array(box[:3])
    for scale, is_inside in ((0.99, True), (1.01, False)):
        inside = points_in_boxes(centre_m + scale * (corners_m - centre_m), np.array([box]))
        assert (inside == is_inside).all()


class TestRealFiles:
    def test_kitti_boxes_hold_the_known_points(self, kitti):
        exact, upright, known = [], [], []
        for row in csv.DictReader((kitti / "frames.csv").open()):
            given = kitti_format.read(kitti / "training/label_2" / f"{row['frame']}.txt", None)
            points = hl.read_points(kitti / "training/velodyne" / f"{row['frame']}.bin")
            cuboids = given.cuboids
            names, counts = zip(*(x.split(":") for x in row["points_per_box"].split()), strict=True)
            assert tuple(cuboids.labels) == names
            # The known counts are of the uncropped scans, so only whole objects compare.
            whole = np.array(given.image_notes["objects"])[:, 0] == 0
            local_m = (points[:, :3] - cuboids.centres_m[:, None]) @ cuboids.axes
            exact += list((np.abs(local_m) <= cuboids.sizes_m[:, None] / 2).all(2).sum(1)[whole])
            upright += list(points_in_boxes(points, cuboids.upright().geometry).sum(1)[whole])
            known += list(np.array(counts, int)[whole])
        assert len(known) == 471
        assert exact == known
        # KITTI's boxes are upright in the camera's frame, which leans a degree from the LiDAR's.
        assert np.abs(np.subtract(upright, known)).sum() < 0.02 * sum(known)

    def test_kitti_comes_back_as_it_went_in(self, workspace, kitti, tmp_path):
        assert workspace.add(kitti, labelled=True).validation == 22
        assert workspace.export(tmp_path / "out", "kitti").frames == 101
        for original in (kitti / "training/label_2").iterdir():
            ours, theirs = (
                np.loadtxt(x, str, ndmin=2)
                for x in (tmp_path / "out/training/label_2" / original.name, original)
            )
            assert ours[:, 0].tolist() == theirs[:, 0].tolist()
            np.testing.assert_allclose(
                ours[:, 1:].astype(float), theirs[:, 1:].astype(float), atol=0.001
            )
        for name in (
            "ImageSets/val.txt",
            "training/calib/000008.txt",
            "training/image_2/000008.png",
        ):
            assert (tmp_path / "out" / name).read_bytes().split() == (
                kitti / name
            ).read_bytes().split()

    def test_projected_2d_boxes_and_alpha_agree_with_kittis_own(self, kitti, tmp_path):
        rows = []
        for path in (kitti / "training/label_2").iterdir():
            given = kitti_format.read(path, None)
            cuboids = Cuboids.of(given.cuboids.upright())
            frame = Outgoing("a", samples.cloud(), cuboids, camera=given.camera)
            kitti_format.write_frame(tmp_path, frame)
            ours = kitti_format.read(tmp_path / "label_2/a.txt", None).image_notes["objects"]
            errors = np.abs(np.subtract(ours, given.image_notes["objects"]))
            rows += list(errors[np.array(cuboids.labels) == "Car"])
        truncation, _, alpha, *sides_px = np.quantile(rows, 0.9, axis=0)
        assert truncation < 0.02
        assert alpha < 0.03
        assert max(sides_px) < 3

    def test_the_camera_view_is_what_kitti_crops_to(self, kitti):
        view = read_camera(kitti / "training/velodyne", "000008").view()
        assert view.contains(hl.read_points(kitti / "training/velodyne/000008.bin")).mean() > 0.995
        assert 0.15 < view.contains(hl.read_points(kitti / "full_scans/000008.bin")).mean() < 0.27

    def test_sustechpoints_boxes_enclose_their_points(self, workspace, zoo):
        assert not workspace.add(zoo / "sustechpoints", labelled=True).problems
        (points,), geometry = (
            samples.stored_points(workspace).values(),
            only_label(workspace).geometry,
        )
        counts = points_in_boxes(points, geometry).sum(1)
        assert counts.min() > 0
        turned = geometry + np.array([0, 0, 0, 0, 0, 0, math.pi / 2])
        assert points_in_boxes(points, turned).sum() < 0.8 * counts.sum()

    def test_openpcdet_boxes_enclose_their_points(self, workspace, zoo):
        """Their yaw is 0, though the boats lie askew. So plain comparisons count the points."""
        folder = zoo / "openpcdet_custom_boats"
        assert workspace.add(folder, labelled=True).unknown_classes == {"boat": 2}
        for name, points in samples.stored_points(workspace).items():
            box = np.loadtxt(folder / f"labels/{name}.txt", usecols=range(6))
            offsets_m = np.load(folder / f"points/{name}.npy")[:, :3] - box[:3]
            known = (np.abs(offsets_m) <= box[3:] / 2).all(1).sum()
            assert (
                points_in_boxes(points, samples.labelled(workspace)[name].geometry).sum()
                == known
                > 1000
            )

    def test_nuscenes_boxes_hold_the_points_that_its_tables_count(self, workspace, zoo, tmp_path):
        """The zoo has this frame's boxes as MMDetection3D converted them, so they go back first."""
        (info,) = json.loads((zoo / "nuscenes/boxes_mmdet3d_info.json").read_text())["data_list"]
        scan, geometry = (
            info["lidar_points"]["lidar_path"],
            [x["bbox_3d"] for x in info["instances"]],
        )
        poses = np.array([info["ego2global"], info["lidar_points"]["lidar2ego"]])
        to_map = poses[0] @ poses[1]

        def quaternion(matrix):
            return Rotation.from_matrix(matrix[:3, :3]).as_quat(scalar_first=True).tolist()

        boxes = [
            (
                "vehicle.truck",
                (to_map @ [x, y, z, 1])[:3].tolist(),
                [width, length, height],
                quaternion(to_map @ from_mount([0, 0, 0, 0, 0, math.degrees(yaw)])),
            )
            for x, y, z, length, width, height, yaw in geometry
        ]
        tables = nuscenes_tables(scan, boxes, *((x[:3, 3].tolist(), quaternion(x)) for x in poses))
        root = data_set(tmp_path / "nuscenes", "sweeps/LIDAR_TOP/other.bin", tables)
        write(root / "samples/LIDAR_TOP" / scan, (zoo / "nuscenes" / scan).read_bytes())
        report = workspace.add(root, labelled=True)
        assert (report.new, report.unknown_classes) == (1, {"truck": 69})
        assert report.unlabelled_classes == ["Cyclist"]
        (points,) = samples.stored_points(workspace).values()
        counts = points_in_boxes(points, only_label(workspace).geometry).sum(1)
        known = [x["num_lidar_pts"] for x in info["instances"]]
        assert np.abs(counts - known).sum() < 0.04 * sum(known)

    def test_openlabel_in_a_cameras_system(self, zoo):
        """KITTI's tracking labels. The van is at (-4.55, 1.85, 13.41) with rotation_y -2.11."""
        found = Finder(zoo / "openlabel", None).require("000000", zoo)
        boxes = found.read("000000", None).cuboids.upright()
        assert boxes.labels.tolist() == ["Egocar", "Van", "Cyclist", "Pedestrian"]
        assert_same_boxes(boxes.geometry[0], [0.59, 0, -0.994, 4.765, 1.82, 1.47, 0])
        assert_same_boxes(boxes.geometry[1], [13.69, 4.56, -0.73, 4.43, 1.82, 2, 0.539], 0.01)

    def test_labelcloud_and_cvat(self, workspace, zoo):
        found = Finder(zoo / "labelcloud", None).require("exemplary", zoo)
        cart = found.read("exemplary", None).cuboids.upright().geometry
        assert_same_boxes(cart, [-0.191, -0.236, 0.080, 0.75, 0.55, 0.15, math.radians(-125)])
        report = workspace.add(zoo / "cvat_datumaro", labelled=True)
        assert (report.labelled, report.unknown_classes, report.tilted_boxes) == (2, {"bus": 2}, 1)
        assert "0000000002.pcd has the same points as" in report.problems[0]
        car = samples.labelled(workspace)["0000000000"].geometry[0]
        assert_same_boxes(car, [1, 2, 3, 7.95, 3.62, 1.03, 0])


@pytest.mark.parametrize(
    ("name", "file", "content", "message"),
    [
        ("kitti", "label_2/7.txt", f"{KITTI_LINE}\n\nCar 1 2", r"7.txt, line 3: 14 numbers"),
        ("kitti", "label_2/7.txt", KITTI_LINE.replace("1.5", "1,5"), r"line 1: '1,5' is not"),
        ("kitti", "label_2/7.txt", KITTI_LINE.replace("1.5", "nan"), r"line 1: 'nan' is not"),
        ("kitti", "label_2/7.txt", KITTI_LINE.replace("1.5", "0"), r"line 1: .*above zero"),
        ("kitti", "calib/7.txt", CALIBRATION.replace("R0", "R9"), r"has no R0_rect line"),
        ("kitti", "calib/7.txt", CALIBRATION.replace("-1", "0"), r"line 3: .*cannot be inverted"),
        ("openpcdet", "labels/7.txt", KITTI_LINE, r"there is no calibration"),
        ("openpcdet", "labels/7.txt", "1 2 3 4 5 6 7", r"line 1: 7 numbers and a class"),
        ("openpcdet", "labels/7.txt", "1 2 3 4 5 6 7 8 9 Car", r"line 1: only a class and a score"),
        ("openpcdet", "labels/7.txt", "1 2 3 4 5 6 7 Rücken".encode("cp1252"), r"line 1: .*UTF-8"),
        (
            "openpcdet",
            "labels/7.txt",
            f"{OPENPCDET_LINE}\n" * 5001,
            r"5,001 boxes.* limit is 5,000",
        ),
        ("openpcdet", "labels/7.json", "[]", r"Both .* are there"),
        ("sustechpoints", "label/7.json", "[\n{},,]", r"7.json, line 2: this is not JSON"),
        ("sustechpoints", "label/7.json", "[" * 10**5, r"7.json is damaged"),
        ("sustechpoints", "label/7.json", json.dumps(sustech(math.nan)), r"0.psr.rotation.z"),
        ("sustechpoints", "label/7.json", '{"boxes": []}', r"none of the known label formats"),
        (
            "labelcloud in degrees",
            "labels/7.json",
            json.dumps(labelcloud(2)),
            r"degrees or in radians",
        ),
        ("cvat", "tracklet_labels.xml", TRACKLETS[:-9], r"not XML.*line 8"),
        ("cvat", "tracklet_labels.xml", TRACKLETS.replace("<h>2", "<h>"), r"tracklet 1, <h>"),
        ("cvat", "velodyne_points/data/0000000008.bin", samples.cloud(1).tobytes(), r"KITTI's own"),
        (
            "openlabel by quaternion",
            "drive.json",
            json.dumps(openlabel([1] * 8)),
            r"9 or 10 values",
        ),
        (
            "openlabel by quaternion",
            "drive.json",
            json.dumps(openlabel([1] * 9, "radar")),
            r"no transform leads from 'radar'",
        ),
        ("nuscenes", "v1.0-mini/instance.json", "[]", r"not a set of nuScenes tables"),
    ],
    ids=lambda value: str(value)[:24],
)
@pytest.mark.slow
def test_a_mistake_is_named_and_nothing_is_stored(
    workspace, tmp_path, name, file, content, message
):
    folder = data_set(tmp_path / "in", *BY_HAND[name])
    write(folder / file, content)
    with pytest.raises(hl.HealLabelError, match=message):
        raise hl.HealLabelError(workspace.add(folder, labelled=True).problems[0])
    assert samples.stored_points(workspace) == {}


def test_numbered_labels_do_not_reach_another_drive(workspace, tmp_path):
    folder = data_set(tmp_path / "in", *BY_HAND["cvat"])
    report = workspace.add(samples.save(folder / "new/7.bin", samples.cloud(1)), labelled=True)
    assert "There are no labels for 7" in report.problems[0]


@pytest.mark.parametrize(
    ("system", "source", "target", "shift_m"),
    [
        ("vehicle", "lidar", "vehicle", 20),
        ("vehicle", "vehicle", "lidar", -20),
        ("world", "vehicle", "world", 20),
        ("world", "world", "vehicle", -20),
        ("world", "world", "lidar", -20),
        ("undeclared", "undeclared", "lidar", -20),
    ],
)
def test_an_openlabel_frames_own_transform_wins(
    workspace, tmp_path, system, source, target, shift_m
):
    """The static poses would leave the box at 30 m."""

    def ahead(x_m):
        return {"quaternion": [0, 0, 0, 1], "translation": [x_m, 0, 0]}

    root = (document := openlabel([30, 3, -1, 0, 0, 0, 4, 2, 1.5], system))["openlabel"]
    root["coordinate_systems"] = {
        "world": {"parent": ""},
        "vehicle": {"parent": "world", "pose_wrt_parent": ahead(0)},
        "lidar": {"parent": "vehicle", "pose_wrt_parent": ahead(0)},
    }
    if system == "undeclared":
        del root["coordinate_systems"]
    own = {"src": source, "dst": target, "transform_src_to_dst": ahead(shift_m)}
    root["frames"]["0"]["frame_properties"]["transforms"] = {f"{source}_to_{target}": own}
    workspace.add(data_set(tmp_path / "in", "lidar/7.npy", {"a.json": document}), labelled=True)
    assert_same_boxes(only_label(workspace).geometry, [10, 3, -1, 4, 2, 1.5, 0])


def test_openlabel_boxes_of_a_camera_that_has_no_pose(workspace, tmp_path):
    document = openlabel([1] * 9, "camera")
    del document["openlabel"]["coordinate_systems"]
    document["openlabel"]["streams"]["camera"] = {"type": "camera"}
    report = workspace.add(
        data_set(tmp_path / "in", "lidar/7.npy", {"a.json": document}), labelled=True
    )
    assert "no transform leads from 'camera'" in report.problems[0]


def test_xml_entities_reach_no_file_and_fill_no_memory(workspace, tmp_path):
    write(tmp_path / "secret.txt", "Car")
    growing = "".join(f'<!ENTITY e{x + 1} "{f"&e{x};" * 10}">' for x in range(12))
    for entities in (f'<!ENTITY e12 SYSTEM "{tmp_path}/secret.txt">', f'<!ENTITY e0 "a">{growing}'):
        text = TRACKLETS.replace("boost_serialization>", f"boost_serialization [{entities}]>", 1)
        files = {"tracklet_labels.xml": text.replace("Car", "&e12;")}
        report = workspace.add(data_set(tmp_path / "in", BY_HAND["cvat"][0], files), labelled=True)
        assert "is not XML" in report.problems[0]


@pytest.mark.parametrize(
    ("name", "file", "content", "label_format"),
    [
        (
            "labelcloud in degrees",
            "labels/7.json",
            json.dumps(labelcloud(0.5236)),
            "labelcloud-radians",
        ),
        ("cvat", "tracklet_labels.xml", TRACKLETS.replace("2</h><w>4", "4</h><w>2"), "datumaro"),
        ("openpcdet", "labels/7.json", "[]", "openpcdet"),
    ],
    ids=["unit", "dialect", "two files"],
)
def test_the_option_settles_it(workspace, tmp_path, name, file, content, label_format):
    folder = data_set(tmp_path / "in", *BY_HAND[name])
    write(folder / file, content)
    workspace.add(folder, label_format=label_format)
    assert_same_boxes(only_label(workspace).geometry, CAR)


def test_tabs_scores_and_spaces_in_class_names(tmp_path):
    workspace = hl.Workspace.init(tmp_path / "cones", classes=["Traffic cone"])
    lines = [KITTI_LINE.replace("Car", x) for x in ("traffic_cone", "Traffic Cone")]
    text = f"# by hand\n{lines[0]} 0.9\n{lines[1]}".replace(" ", "\t")
    folder = data_set(tmp_path / "in", *BY_HAND["kitti"])
    write(folder / "label_2/7.txt", text)
    workspace.add(folder, labelled=True)
    assert only_label(workspace).labels.tolist() == ["Traffic cone"] * 2
    assert_same_boxes(only_label(workspace).geometry, [CAR] * 2)


def test_labels_and_calibration_in_a_folder_of_their_own(cli, workspace, tmp_path):
    folder = data_set(tmp_path / "in", *BY_HAND["kitti"])
    scans = shutil.move(folder / "velodyne", tmp_path / "scans")
    assert "Name their place with --labels" in cli("add", scans, "--labelled", status=1).stderr
    cli("add", scans, "--labels", folder)
    assert_same_boxes(only_label(workspace).geometry, CAR)

import csv
import math

import numpy as np
import pytest

import heal_label as hl
from heal_label.formats import kitti as kitti_format
from heal_label.formats.discovery import find_scans
from heal_label.geometry.overlap import points_in_boxes
from heal_label.geometry.region import Region

LABEL = "Car 0 0 0 0 0 0 0 1.5 2 4 -3 1.7 20 -2.0944"


def labels_of(scan):
    return kitti_format.read_labels(scan, kitti_format.read_camera(scan))


@pytest.fixture
def scan(tmp_path):
    kitti_format.write_frame(tmp_path, "a", np.zeros((1, 4)), hl.Boxes())
    return tmp_path / "velodyne" / "a.bin"


def test_real_labels_hold_the_known_number_of_points(kitti):
    counts = []
    for row in csv.DictReader((kitti / "frames.csv").read_text().splitlines()):
        scan = kitti / "training" / "velodyne" / f"{row['frame']}.bin"
        boxes = labels_of(scan)
        ours = points_in_boxes(hl.read_points(scan), boxes.geometry).sum(1)
        names, known = zip(*(x.split(":") for x in row["points_per_box"].split()), strict=True)
        assert tuple(boxes.labels) == names
        # The known counts are of the uncropped scans, so only whole objects compare.
        truncation = np.loadtxt(
            scan.parents[1] / "label_2" / f"{scan.stem}.txt", usecols=1, ndmin=1
        )
        counts += np.column_stack([ours, np.array(known, int)])[
            truncation[: len(ours)] == 0
        ].tolist()
    # They are also of boxes upright in the camera's frame, which leans a degree from the LiDAR's.
    ours, known = np.transpose(counts)
    assert len(counts) == 471
    assert np.abs(ours - known).sum() < 0.02 * known.sum()
    assert np.mean(np.abs(ours - known) <= 3 + 0.1 * known) > 0.99


def test_the_camera_view_is_what_kitti_crops_to(kitti):
    cropped = kitti / "training" / "velodyne" / "000008.bin"
    view = kitti_format.read_camera(cropped).view_within(Region.rectangle(-99, -99, 99, 99))
    assert view.contains(hl.read_points(cropped)).mean() > 0.995
    assert 0.15 < view.contains(hl.read_points(kitti / "full_scans" / "000008.bin")).mean() < 0.27


@pytest.mark.parametrize(
    "text",
    [
        LABEL,
        f"\ufeff{LABEL}\r\n\r\n",
        LABEL.replace(" ", "\t"),
        f"{LABEL} 0.9",
        f"DontCare -1\n {LABEL} ",
    ],
)
def test_a_label_worked_by_hand_however_it_is_saved(scan, text):
    (scan.parents[1] / "label_2" / "a.txt").write_bytes(text.encode())
    expected = [[20, 3, -0.95, 4, 2, 1.5, math.radians(30)]]
    np.testing.assert_allclose(labels_of(scan).geometry, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Car 1 2", "14 numbers"),
        (LABEL.replace("1.5", "1,5"), "1,5"),
        (LABEL.replace("1.5", "nan"), "NaN"),
        (LABEL.replace("1.5", "0"), "above zero"),
    ],
)
def test_a_bad_label_names_its_line(scan, line, cause):
    (scan.parents[1] / "label_2" / "a.txt").write_text(f"{LABEL}\n{line}\n")
    with pytest.raises(hl.HealLabelError, match=rf"a\.txt, line 2: .*{cause}"):
        labels_of(scan)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (bytes(35), "cut short"),
        (np.full(8, np.nan, "f4").tobytes(), "no finite point"),
        (np.float32([[9, 2, -1, 0.5, 3]] * 4).tobytes(), "not a KITTI scan"),
    ],
)
def test_a_bad_cloud_names_the_cause(scan, content, cause):
    scan.write_bytes(content)
    with pytest.raises(hl.HealLabelError, match=rf"a\.bin .*{cause}"):
        hl.read_points(scan)


def test_returns_that_are_not_finite_are_dropped(scan):
    np.float32([[1, 2, 3, 0.5], [np.nan, 0, 0, 0]]).tofile(scan)
    assert hl.read_points(scan).tolist() == [[1, 2, 3, 0.5]]


def test_finding_scans(tmp_path):
    for name in ("k/training/velodyne/1.bin", "k/testing/velodyne/1.bin", "d/x/2.BIN", "d/._2.bin"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_scans(tmp_path / "k") == [tmp_path / "k/training/velodyne/1.bin"]
    assert find_scans(tmp_path / "d") == [tmp_path / "d/x/2.BIN"]

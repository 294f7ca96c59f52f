import json
import math
import subprocess
import sys
import tarfile

import numpy as np
import pytest

import heal_label as hl

ONE_STEP = 100 / 11
"""R11 when a single label is found, with nothing wrong before it."""
DONT_CARE = "DontCare -1 -1 -10 500 50 900 300 -1 -1 -1 -1000 -1000 -1000 -10"


def line(label="Car", score="", *, place=0, shift=0, height_px=50, cut=0, hidden=0, alpha=0, yaw=0):
    """A box 4 m and 100 pixels long. `shift` is the share of that by which it is off its place."""
    left, x = 600 * place + 100 * shift, 24 * place + 4 * shift
    rectangle = f"{left} 100 {left + 100} {100 + height_px}"
    return f"{label} {cut} {hidden} {alpha} {rectangle} 1.5 1.6 4 {x} 1.7 20 {yaw} {score}"


@pytest.fixture
def folders(tmp_path):
    """Writes frames, each as its label lines and its result lines."""

    def write(*frames):
        for side, name in enumerate(("labels", "results")):
            (tmp_path / name).mkdir(exist_ok=True)
            for number, frame in enumerate(frames):
                (tmp_path / name / f"{number:06}.txt").write_text("\n".join(frame[side]))
        return tmp_path / "labels", tmp_path / "results"

    return write


@pytest.mark.slow
def test_the_figures_are_the_devkits(reference, tmp_path):
    with tarfile.open(reference / "data" / "kitti_evaluation.tar.xz", "r|xz") as archive:
        for member in archive:
            path = tmp_path / member.name
            if member.isdir():
                path.mkdir()
            else:
                path.write_bytes(archive.extractfile(member).read())
    folder = tmp_path / "kitti_evaluation"
    ids = [f"{number:06}" for number in range(7480)]
    car = hl.evaluate_kitti(folder / "label_2", folder / "results", ids)["Car"]
    files = {"3d": "detection_3d", "bev": "detection_ground", "2d": "detection"}
    for name, file in (files | {"aos": "orientation"}).items():
        curves = 100 * np.loadtxt(folder / f"stats_car_{file}.txt")
        assert car[name]["R40"] == pytest.approx(curves[:, 1:].mean(1), abs=1e-4)
        assert car[name]["R11"] == pytest.approx(curves[:, ::4].mean(1), abs=1e-4)


def test_identical_boxes_score_100_at_any_heading(folders):
    labels = [
        line(label, place=3 * step + row, yaw=step * math.pi / 24)
        for step in range(48)
        for row, label in enumerate(("Car", "Pedestrian", "Cyclist"))
    ]
    results = hl.evaluate_kitti(*folders((labels, [f"{x} -3.5" for x in labels])))
    perfect = {"R40": [100] * 3, "R11": [100] * 3}
    assert results == dict.fromkeys(
        ["Car", "Pedestrian", "Cyclist"], dict.fromkeys(["3d", "bev", "2d", "aos"], perfect)
    )


@pytest.mark.parametrize(
    ("label", "shift", "found"),  # IoU = (1 - shift) / (1 + shift)
    [
        ("Car", 0.17, True),
        ("Car", 0.18, False),
        ("Pedestrian", 0.33, True),
        ("Pedestrian", 0.34, False),
        ("Cyclist", 0.33, True),
        ("Cyclist", 0.34, False),
    ],
)
def test_each_class_has_its_overlap(folders, label, shift, found):
    results = hl.evaluate_kitti(*folders(([line(label)], [line(label.upper(), 1, shift=shift)])))
    assert [x["R11"][0] for x in results[label].values()] == pytest.approx([found * ONE_STEP] * 4)


@pytest.mark.parametrize(
    ("change", "levels"),
    [
        ({"height_px": 41, "cut": 0.15}, 3),
        ({"height_px": 40}, 2),
        ({"height_px": 25}, 0),
        ({"cut": 0.3, "hidden": 1}, 2),
        ({"cut": 0.5, "hidden": 2}, 1),
        ({"cut": 0.51}, 0),
        ({"hidden": 3}, 0),
    ],
)
def test_difficulties(folders, change, levels):
    results = hl.evaluate_kitti(*folders(([line(**change)], [])))
    assert results["Car"]["3d"]["R40"] == [None] * (3 - levels) + [0] * levels


@pytest.mark.parametrize(
    ("label", "other", "height_px", "precision_2d", "precision_3d"),
    [
        ("Car", line("Van", place=1), 50, 1, 1),
        ("Car", line("Truck", place=1), 50, 0.5, 0.5),
        ("Car", line(place=1, hidden=1), 50, 1, 1),
        ("Pedestrian", line("Person_sitting", place=1), 50, 1, 1),
        ("Pedestrian", line("Person sitting", place=1), 50, 1, 1),
        ("Cyclist", line("Pedestrian", place=1), 50, 0.5, 0.5),
        ("Car", DONT_CARE, 50, 1, 0.5),
        ("Car", "", 39.9, 1, 1),
        ("Car", "", 40, 0.5, 0.5),
    ],
)
def test_what_excuses_a_detection(folders, label, other, height_px, precision_2d, precision_3d):
    detections = [line(label, 0.5), line(label, 0.9, place=1, height_px=height_px)]
    results = hl.evaluate_kitti(*folders(([line(label), other], detections)))[label]
    assert results["2d"]["R11"][0] == pytest.approx(precision_2d * ONE_STEP)
    assert results["3d"]["R11"][0] == pytest.approx(precision_3d * ONE_STEP)


def test_a_small_detection_of_another_class_can_take_a_label(folders):
    detections = [line("Car", 0.5), line("Cyclist", 0.9, height_px=39)]
    results = hl.evaluate_kitti(*folders(([line()], detections)))
    assert results["Car"]["3d"]["R11"] == pytest.approx([0, ONE_STEP, ONE_STEP])


@pytest.mark.parametrize(("alpha", "aos"), [(math.pi / 2, ONE_STEP / 2), (-10, None)])
def test_orientation(folders, alpha, aos):
    results = hl.evaluate_kitti(*folders(([line()], [line(score=1, alpha=alpha)])))
    assert results["Car"]["aos"]["R11"] == pytest.approx([aos] * 3)


def test_unknown_sizes_overlap_nothing(folders):
    label = line().replace("1.5 1.6 4", "-1 -1 -1")
    car = hl.evaluate_kitti(*folders(([label], [f"{label} 1"])))["Car"]
    assert [x["R11"][0] for x in car.values()] == pytest.approx([0, 0, ONE_STEP, ONE_STEP])


def test_files_as_people_save_them(folders, tmp_path):
    frames = ([line()], [line(score=0.5)]), ([], [line(score=0.9)]), ([line()], [])
    labels, results = folders(*frames)
    clean = hl.evaluate_kitti(labels, results)
    assert clean["Car"]["3d"]["R11"][0] == pytest.approx(ONE_STEP / 2)
    for path in (*labels.iterdir(), *results.iterdir()):
        text = path.read_text().replace(" ", " \t")
        path.write_text(f"\ufeff{text}\r\n\r\n{DONT_CARE}\r\n", encoding="utf-8")
    (labels / "._000000.txt").write_bytes(b"\xff")
    (ids := tmp_path / "ids.txt").write_bytes(b"\xef\xbb\xbf000002\r\n\r\n000001 \r\n000000.txt")
    assert hl.evaluate_kitti(labels, results) == clean
    assert hl.evaluate_kitti(str(labels), str(results), str(ids)) == clean
    ids.write_text('frame;\n2;\n1.0;\n"0";')
    assert hl.evaluate_kitti(labels, results, ids) == clean
    assert hl.evaluate_kitti(labels, results, range(3)) == clean


@pytest.mark.parametrize(
    ("label", "result", "message"),
    [
        ("", line(), r"results.000000.txt, line 2: there is no score"),
        ("", line(score="nan"), r"results.000000.txt, line 2: 'nan' is not a number"),
        ("", line(score="0,5"), r"line 2: '0,5' is not a number"),
        ("", line(score="1 1"), r"line 2: 15 numbers are needed, not 16"),
        ("", "Car", r"line 2: 15 numbers are needed, not 0"),
        ("Car 1 2", "", r"labels.000000.txt, line 2: 14 numbers are needed, not 2"),
        ("", line(score=1, height_px=0), r"No detection in .*results has a 2D box"),
    ],
)
def test_bad_lines(folders, label, result, message):
    with pytest.raises(hl.HealLabelError, match=message):
        hl.evaluate_kitti(*folders((["", label], ["", result])))


def test_missing_files(folders, tmp_path):
    labels, results = folders(*[([line()], [line(score=1)])] * 2)
    (results / "000001.txt").unlink()
    (ids := tmp_path / "ids.list").write_text("000000\n7\n")
    for arguments, message in (
        ((labels, results), r"results.000001.txt is missing \(1 of 2 frames"),
        ((labels, results, ids), r"ids.list, line 2: .*labels has no label file for '7'"),
        ((labels, results, []), "names no frame"),
        ((labels, tmp_path / "absent"), "Cannot read the result folder .*absent"),
        ((tmp_path, results), "has no label files"),
    ):
        with pytest.raises(hl.HealLabelError, match=message):
            hl.evaluate_kitti(*arguments)


def test_the_table(folders, cli):
    result = cli("evaluate-kitti", *folders(([line(hidden=1)], [line(score=1)])))
    rows = [x.split() for x in result.stdout.splitlines()]
    assert rows[1] == ["Car", "3D", "-", "0.00", "0.00", "-", "9.09", "9.09"]
    assert "no label counts" in result.stderr


@pytest.mark.slow
def test_the_command_needs_neither_workspace_nor_pytorch(folders, tmp_path):
    labels, results = folders(([line()], [line(score=1)]), ([], [line(score=2)]))
    (ids := tmp_path / "ids.txt").write_text("000000")
    code = "import sys; sys.modules['torch'] = None; from heal_label.cli.main import main; main()"
    words = ["evaluate-kitti", labels, results, "--ids", ids, "--json"]
    printed = json.loads(
        subprocess.check_output([sys.executable, "-c", code, *words], cwd=tmp_path)
    )
    assert printed == hl.evaluate_kitti(labels, results, ids) != hl.evaluate_kitti(labels, results)

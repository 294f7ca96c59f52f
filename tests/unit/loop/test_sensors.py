"""Sensors other than KITTI's: the presets `auto` and `nuscenes`, anchors, and `doctor`."""

import json

import numpy as np
import pytest

import heal_label as hl
from heal_label.detection.pv_rcnn.config import Config
from heal_label.geometry.levelling import find_ground_plane
from heal_label.geometry.transforms import applied, from_mount
from heal_label.loop import detectors
from heal_label.synthetic.street import street_scene
from heal_label.workspace.records import tasks
from heal_label.workspace.store import Store
from tests.support import samples


@pytest.fixture(scope="module")
def scan(kitti):
    return hl.read_points(kitti / "full_scans/000008.bin")


def as_seen_from(mount, points):
    return np.column_stack([applied(np.linalg.inv(from_mount(mount)), points[:, :3]), points[:, 3]])


@pytest.mark.parametrize(
    "mount", [(0, 0, -1.73), (0, 0, 4.27, 0, 15, 0), (0, 0, 1, 8, -5, 0), (0, 0, 0, 180, 0, 0)]
)
def test_a_mount_is_found_from_a_real_scan(scan, mount):
    seen = as_seen_from(mount, scan)[:, :3]
    restored = applied(from_mount(find_ground_plane(seen).mount), seen)
    # The street is not quite level, so that is not exactly as it was.
    assert np.abs(restored[:, 2] - scan[:, 2])[np.hypot(*scan[:, :2].T) < 10].mean() < 0.2


@pytest.mark.parametrize("reach_m", [0.1, 20, 33.3, 80])
@pytest.mark.parametrize("preset", ["kitti", "auto"])
def test_any_reach_gives_a_whole_grid(preset, reach_m):
    config = Config.model_validate(Config.preset(preset).reaching(reach_m).model_dump())
    assert config.sees_all_round
    assert reach_m <= config.range_max_m[1] <= reach_m + 1


@pytest.mark.parametrize(
    ("sensor", "quadrants"), [("nuscenes", 4), ("argoverse2", 4), ("sustechpoints", 2)]
)
def test_auto_pre_annotates_all_round(studio, zoo, tmp_path, sensor, quadrants):
    """The street of SUSTechPOINTS has its traffic on one side."""
    workspace = hl.Workspace.init(tmp_path / "workspace", "auto")
    added = workspace.add(zoo / sensor)
    assert (added.new, len(added.mounts), abs(added.ground_offset_m) < 0.4) == (1, 1, True)
    assert workspace.push(1).pushed == 1
    assert all(x.is_fine for x in workspace.doctor().checks)
    store = Store.open(workspace.root)
    task = tasks.get(store, tasks.standings(store)[0].key)
    assert task.region == detectors.load_current(store).region
    assert task.region.corners.max() == added.reach_m
    assert len(np.unique(task.boxes.geometry[:, :2] > 0, axis=0)) >= quadrants
    assert 0.2 < np.median(*samples.stored_points(workspace).values(), axis=0)[3] < 0.3


def test_auto_copes_with_next_to_nothing(tmp_path):
    workspace = hl.Workspace.init(tmp_path / "workspace", "auto")
    added = workspace.add(samples.save(tmp_path / "one.npy", np.float32([[1, 0, 0, 0]])))
    assert (added.reach_m, added.mounts, workspace.score().scored) == (20, {}, 1)


def test_a_failed_add_does_not_settle_the_range(zoo, tmp_path):
    workspace = hl.Workspace.init(tmp_path / "workspace", "auto")
    small = samples.save(tmp_path / "small.npy", samples.cloud() / 3)
    assert workspace.add(small, labelled=True).new == 0
    assert workspace.add(zoo / "argoverse2").reach_m == 80


@pytest.mark.slow
def test_a_later_class_gets_its_anchor_and_the_others_keep_theirs(workspace, tmp_path):
    settings, scene = workspace.root / "heal-label.toml", street_scene([5, 0], 0.7)
    settings.write_text(settings.read_text().replace('"Cyclist"]', '"Cyclist", "Cone"]'))
    cones = [f"{x} 2 -1.4 0.4 0.3 0.7 0 Cone" for x in (6, 7, 8)]
    others = (
        f"{' '.join(map(str, x))} {y}"
        for x, y in zip(scene.boxes.geometry, scene.boxes.labels, strict=True)
    )
    posts = np.linspace(
        [[x, 2, -1.6, 0.5] for x in (6, 7, 8)], [[x, 2, -1.1, 0.5] for x in (6, 7, 8)], 9
    )
    samples.save(tmp_path / "set/points/1.npy", np.vstack([scene.points, *posts]))
    samples.write(tmp_path / "set/labels/1.txt", "\n".join([*cones, *others]))
    workspace = hl.Workspace.open(workspace.root)
    workspace.add(tmp_path / "set", labelled=True)
    model = hl.load_detector(workspace.root / workspace.train(epochs=2).model, device="cpu")
    *kept, cone = model.network.config.anchors
    assert (cone.size_m, cone.bottom_m) == ((0.4, 0.3, 0.7), -1.75)
    assert kept == list(Config.preset("kitti-small").anchors)
    assert (model.detect(scene.points).of_classes(["Car"]).scores > 0.5).any()


@pytest.mark.slow
def test_nuscenes_trains_scores_and_exports(cli, zoo, tmp_path):
    (path,) = (zoo / "nuscenes").glob("*.bin")
    points = hl.read_points(path)
    samples.save(
        tmp_path / "set/points/1.npy", points[np.hypot(points[:, 0] - 9, points[:, 1] + 3) < 5]
    )
    samples.write(tmp_path / "set/labels/1.txt", "9 -3 -1 4.6 2 1.7 0 car")
    cli("init", "--preset", "nuscenes")
    cli("add", tmp_path / "set", "--labelled")
    cli("add", path)
    cli("train", "--epochs", 1)
    assert "Scored 1 frame. The second view is a half turn" in cli("score").stdout
    assert "VOXEL_SIZE = [0.1, 0.1, 0.2]" in cli("export-model", tmp_path / "out.pth").stdout


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda x: x, None),
        (lambda x: x * [100, 100, 100, 1], "metres"),
        (lambda x: x[:, [1, 2, 0, 3]] * [-1, -1, 1, 1], "does not point up"),
        (lambda x: as_seen_from((0, 0, 0, 0, 12, 0), x), "tilted"),
        (lambda x: x + np.array([0, 0, 1.7, 0]), "--mount=0,0,-1."),
        (lambda x: x * [1, 1, 1, 0], "no intensity values"),
        (lambda x: x * [1, 1, 1, 0.02], "all black"),
    ],
)
@pytest.mark.slow
def test_doctor_names_what_does_not_suit(cli, workspace, scan, tmp_path, change, finding):
    workspace.add(samples.save(tmp_path / "scan.npy", change(scan)))
    disk, model, server, scans = json.loads(cli("doctor", "--json", status=1).stdout)["checks"]
    assert [x["is_fine"] for x in (disk, model, server, scans)] == [True, True, False, not finding]
    assert "LABEL_STUDIO_URL" in server["finding"]
    assert (finding or "suit the model") in scans["finding"]

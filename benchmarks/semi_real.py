"""Semi-real frames: the objects of one KITTI frame, set into the emptied scan of another."""

import csv
import shutil
from dataclasses import dataclass
from functools import cache

import numpy as np

import heal_label as hl
from benchmarks.speed import KITTI, REFERENCE
from heal_label.formats.camera import read_camera
from heal_label.formats.labels import kitti
from heal_label.formats.labels.finding import Finder
from heal_label.formats.labels.records import Outgoing
from heal_label.geometry.boxes import FOOTPRINT
from heal_label.geometry.cuboids import Cuboids
from heal_label.geometry.fitting import ground_around
from heal_label.geometry.ground import rise_above_ground
from heal_label.geometry.overlap import points_in_boxes
from heal_label.geometry.scene_transform import SceneTransform
from heal_label.training.gt_database_file import read_bank

BANK = REFERENCE / "data" / "kitti_objects.npz"
SCANS = KITTI / "training" / "velodyne"
BEAM_RAD = np.radians([0.25, 0.5])
ROOM_M = np.array([0, 0, 0.5, 0.8, 0.8, 0.7, 0])
FRAMES_OF_ONE_PLACE, BACKGROUNDS_TRIED = 20, 3


@dataclass(frozen=True)
class Background:
    drive: str
    points: np.ndarray
    camera: object


@cache
def backgrounds(split):
    """Without their objects, and without what stands in a DontCare rectangle."""
    found = []
    for row in csv.DictReader((KITTI / "frames.csv").read_text().splitlines()):
        if row["split"] == split:
            name = row["frame"]
            points, camera = hl.read_points(SCANS / f"{name}.bin"), read_camera(SCANS, name)
            given = Finder(None, None).require(name, SCANS).read(name, camera)
            is_gone = points_in_boxes(points, given.cuboids.upright().geometry + ROOM_M).any(0)
            projection = camera.pixels_from_camera @ camera.camera_from_lidar
            scaled = np.c_[points[:, :3], np.ones(len(points))] @ projection.T
            pixels = scaled[:, :2] / scaled[:, 2:]
            for rectangle in np.reshape(given.image_notes["dont_care"], (-1, 2, 2)):
                is_gone |= ((rectangle[0] < pixels) & (pixels < rectangle[1])).all(1)
            found.append(Background(row["drive"], points[~is_gone], camera))
    return found


class Objects:
    @staticmethod
    @cache
    def shared():
        return Objects()

    def __init__(self):
        self.bank = read_bank(BANK)
        with np.load(BANK) as arrays:
            usable = arrays["count"] >= 5
            self.frames, self.drives, self.moments = (
                arrays[x][usable] for x in ("frame", "drive", "drive_frame")
            )

    def write(self, folder, drives, places, count, seed):
        """`count` frames of these drives. Neighbours in a drive get the same few backgrounds."""
        random = np.random.default_rng(seed)
        frames = np.unique(self.frames[np.isin(self.drives, list(drives))])
        of_drive = [[x for x in places if x.drive == y] for y in sorted({x.drive for x in places})]
        for frame in random.permutation(frames)[:count]:
            rows = np.flatnonzero(self.frames == frame)
            stretch = [
                *str(self.drives[rows[0]]).encode(),
                self.moments[rows[0]] // FRAMES_OF_ONE_PLACE,
            ]
            chance = np.random.default_rng(stretch)
            options = [
                chance.choice(of_drive[x]) for x in chance.choice(len(of_drive), BACKGROUNDS_TRIED)
            ]
            motion = SceneTransform(
                mirror=chance.random() < 0.5, turn_rad=random.uniform(-0.05, 0.05)
            )
            boxes = self.bank.boxes[rows]
            place = min(options, key=lambda x: obstacles(motion.points(x.points), boxes))
            points, boxes = composed(
                motion.points(place.points), boxes, [self.bank.points[x] for x in rows]
            )
            kitti.write_frame(
                folder, Outgoing(f"{frame:06}", points, Cuboids.of(boxes), camera=place.camera)
            )


def obstacles(points, boxes):
    standing = points[rise_above_ground(points) > 0.3]
    return points_in_boxes(standing, boxes.geometry + ROOM_M).any(1).sum()


def composed(background, boxes, parts):
    """Each object stands on the ground, and takes the place of the returns along its beams."""
    geometry, parts = boxes.geometry.copy(), [x.copy() for x in parts]
    for box, part in zip(geometry, parts, strict=True):
        ground = ground_around(background, box[FOOTPRINT])[1]
        lift_m = np.clip(ground.height_m - box[2] + box[5] / 2, -1, 1) if ground else 0
        box[2] += lift_m
        part[:, 2] += lift_m
    objects = np.concatenate(parts)
    is_gone = np.isin(beams(background), beams(objects))
    is_gone |= points_in_boxes(background, geometry + ROOM_M).any(0)
    return np.concatenate([background[~is_gone], objects]), boxes.with_geometry(geometry)


def beams(points):
    x, y, z = points.T[:3]
    return (np.c_[np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))] // BEAM_RAD) @ [1000, 1]


def drives():
    """Those of the pool, and those of the test set, which also gave the pool no background."""
    everyone = sorted(set(Objects.shared().drives.tolist()))
    with_backgrounds = {x.drive for x in backgrounds("train")}
    test = [x for x in everyone if x not in with_backgrounds][1::2]
    return [x for x in everyone if x not in test], test


def for_reporting(folder):
    pool, test = drives()
    return _workspace(folder, (pool, backgrounds("train"), 1000), (test, backgrounds("val"), 300))


def for_development(folder):
    """Of the pool's drives alone. Every other one that has cyclists goes to its own test set."""
    objects, places = Objects.shared(), backgrounds("train")
    cycled = set(objects.drives[objects.bank.boxes.labels == "Cyclist"])
    test = sorted(drives()[0], key=lambda x: x not in cycled)[::2]
    pool = [x for x in drives()[0] if x not in test]
    parts = [(x, [y for y in places if y.drive in x], n) for x, n in ((pool, 400), (test, 240))]
    return _workspace(folder, *parts)


def _workspace(folder, pool, test):
    """Each of `pool` and `test` has its objects' drives, its backgrounds and its size."""
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        workspace = hl.Workspace.init(folder)
        for split, part in (("train", pool), ("val", test)):
            Objects.shared().write(folder / split, *part, seed=0)
            workspace.add(folder / split, labelled=True, split=split)
        (folder / "ready").touch()
    return hl.Workspace.open(folder)

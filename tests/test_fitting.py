"""From a footprint to a box."""

import numpy as np
import pytest

import heal_label as hl
from heal_label.formats.labels import kitti as kitti_format
from heal_label.geometry.overlap import iou_3d, points_in_boxes


def as_scanned(points, box, random):
    return points


def on_a_slope(points, box, random):
    """Of 12%, in any direction."""
    turn_rad, tilted = random.uniform(0, 2 * np.pi), points.copy()
    tilted[:, 2] += 0.12 * (points[:, :2] - box[:2]) @ [np.cos(turn_rad), np.sin(turn_rad)]
    return tilted


def under_a_tree(points, box, random):
    """A crown 6 m wide, from 0.3 m above the box, with twice as many points as the box."""
    count, top_m = max(2 * points_in_boxes(points, box[None]).sum(), 80), box[2] + box[5] / 2
    crown = random.uniform(
        [*box[:2] - 3, top_m + 0.3, 0], [*box[:2] + 3, top_m + 2.5, 0], (count, 4)
    )
    return np.vstack([points, crown])


def fitted_ious(kitti, split, scene):
    """For each box of any class with 5 points or more, given its true footprint."""
    random, ious = np.random.default_rng(0), []
    for name in (kitti / f"ImageSets/{split}.txt").read_text().split():
        points = hl.read_points(kitti / f"training/velodyne/{name}.bin")
        boxes = kitti_format.read(kitti / f"training/label_2/{name}.txt", None).cuboids.upright()
        boxes = boxes[points_in_boxes(points, boxes.geometry).sum(1) >= 5]
        for box, label in zip(boxes.geometry, boxes.labels, strict=True):
            fitted = box.copy()
            fitted[[2, 5]] = hl.fit_height(scene(points, box, random), box[[0, 1, 3, 4, 6]], label)
            ious.append(iou_3d(fitted[None], box[None])[0, 0])
    return np.array(ious)


@pytest.mark.parametrize(
    ("scene", "mean"), [(as_scanned, 0.92), (on_a_slope, 0.9), (under_a_tree, 0.9)]
)
def test_real_boxes(kitti, scene, mean):
    ious = fitted_ious(kitti, "train", scene)
    assert len(ious) > 400
    assert ious.mean() >= mean
    assert np.mean(ious >= 0.7) >= 0.98


@pytest.mark.parametrize(("label", "top_m"), [("Car", 0.4), ("Cone", -0.5), ("Crane", 3.5)])
def test_it_stands_on_the_ground_and_reaches_its_top(label, top_m):
    random = np.random.default_rng(0)
    ground = random.uniform([15, -5, -1.2], [25, 5, -1.2], (900, 3))
    body = random.uniform([18.1, -0.7, -1], [21.9, 0.7, top_m - 0.05], (600, 3))
    z, height = hl.fit_height(np.vstack([ground, body]), (20, 0, 4, 1.6, 0), label)
    assert (z - height / 2, z + height / 2) == pytest.approx((-1.2, top_m), abs=0.1)


def test_without_points_it_is_the_usual_box():
    z, height = hl.fit_height(np.zeros((0, 4)), (20, 0, 0.8, 0.6, 0), "Pedestrian")
    assert (z - height / 2, height) == pytest.approx((-1.73, 1.77))

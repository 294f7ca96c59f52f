"""How well heights and clicks are fitted on real frames, for the tests and the benchmarks."""

import numpy as np

import heal_label as hl
from heal_label.formats.labels import kitti as kitti_format
from heal_label.geometry.overlap import iou_3d, iou_bev, points_in_boxes
from heal_label.loop.tasks.suggestions import box_at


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


CLASSES = "Car", "Pedestrian", "Cyclist"


def clicks(kitti, split, label="Car", min_points=30):
    """For each such object: its scan's name and points, its box, and one of its points."""
    random = np.random.default_rng(0)
    for name in (kitti / f"ImageSets/{split}.txt").read_text().split():
        points = hl.read_points(kitti / f"training/velodyne/{name}.bin")
        boxes = kitti_format.read(kitti / f"training/label_2/{name}.txt", None).cuboids.upright()
        geometry = boxes.of_classes([label]).geometry
        for box, inside in zip(geometry, points_in_boxes(points, geometry), strict=True):
            if inside.sum() >= min_points:
                yield name, points, box, random.choice(points[inside])[:2]


def clicked_ious(cases, detector, label="Car"):
    """A box of another class counts as 0."""
    found = ((box_at(points, xy, CLASSES, detector), box) for _, points, box, xy in cases)
    return np.array(
        [iou_bev(x.of_classes([label]).geometry, box[None]).max(initial=0) for x, box in found]
    )

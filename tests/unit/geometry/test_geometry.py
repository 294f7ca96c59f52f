import math

import numpy as np
import pytest

import heal_label as hl
from heal_label.detection.detector import SecondView
from heal_label.geometry.boxes import NO_ID
from heal_label.geometry.overlap import iou_3d, iou_bev, points_in_boxes, suppress
from heal_label.geometry.region import Region
from heal_label.geometry.scene_transform import SceneTransform

SQUARE = np.array([[0, 0, 0, 2, 2, 2, 0.0]])


@pytest.mark.parametrize(
    ("other", "bev", "volume"),
    [
        ([0, 0, 0, 2, 2, 2, 0], 1, 1),
        ([0, 0, 0, 2, 2, 2, math.pi], 1, 1),
        ([1, 0, 1, 2, 2, 2, 0], 1 / 3, 1 / 7),
        ([0, 0, 0, 2, 2, 2, math.pi / 4], 1 / math.sqrt(2), 1 / math.sqrt(2)),  # an octagon
        ([0, 0, 0, 1, 1, 1, 0.7], 1 / 4, 1 / 8),
        ([2, 0, 0, 2, 2, 2, 0], 0, 0),
    ],
)
def test_iou(other, bev, volume):
    assert iou_bev(SQUARE, np.array([other])).item() == pytest.approx(bev)
    assert iou_3d(np.array([other]), SQUARE).item() == pytest.approx(volume)


def test_suppression_keeps_the_best_of_each_cluster():
    boxes = SQUARE + np.outer([0, 0.2, 5, 9], [1, 0, 0, 0, 0, 0, 0])
    scores = np.array([0.5, 0.9, 0.7, 0.1])
    assert suppress(boxes, scores, 0.5, limit=9).tolist() == [1, 2, 3]
    assert suppress(boxes, scores, 0.5, limit=2).tolist() == [1, 2]


def test_yaw_is_counter_clockwise():
    box = np.array([[10, 0, 0, 4, 1, 2, math.radians(45)]])
    points = np.array([[11, 1, 0], [11, -1, 0], [10, 0, 1.1]])
    assert points_in_boxes(points, box).tolist() == [[True, False, False]]


@pytest.mark.parametrize(
    ("view", "expected"),
    [(SecondView.HALF_TURN, [-10, -2, 0.3 - math.pi]), (SecondView.MIRROR, [10, -2, -0.3])],
)
def test_second_views(view, expected):
    boxes = hl.Boxes([[10, 2, -1, 4, 2, 1.5, 0.3]], ["Car"])
    moved = view.motion.boxes(boxes)
    np.testing.assert_allclose(moved.geometry[0, [0, 1, 6]], expected)
    np.testing.assert_allclose(view.motion.boxes(moved).geometry, boxes.geometry)


def test_points_boxes_and_regions_move_together():
    points = np.random.default_rng(0).uniform(-4, 4, (2000, 4)).astype(np.float32)
    boxes, region = hl.Boxes([[1, 2, 0, 4, 2, 3, 0.4]], ["Car"]), Region.rectangle(0, -1, 3, 2)
    motion = SceneTransform(mirror=True, turn_rad=1.0, scale=1.1)
    moved = motion.points(points)
    inside = points_in_boxes(points, boxes.geometry)
    assert inside.any()
    assert np.array_equal(points_in_boxes(moved, motion.boxes(boxes).geometry), inside)
    assert np.array_equal(motion.region(region).contains(moved), region.contains(points))


def test_a_box_keeps_its_id_through_every_change():
    boxes = hl.Boxes([[x, 0, 0, 4, 2, 1.5, 0] for x in (5, 15, 25)], ["Car"] * 3, [0.9, 0.8, 0.7])
    moved = boxes.with_geometry(boxes.geometry + 1).renamed({"Car": "Van"}).as_certain()
    assert hl.Boxes(**moved[::-1].to_dict()).ids.tolist() == boxes.ids[::-1].tolist()


def test_ids_are_unique_and_repeat_for_boxes_that_were_stored_without():
    box = hl.Boxes([[5, 0, 0, 4, 2, 1.5, 0]], ["Car"])
    ids = hl.Boxes.concatenate([box] * 3).ids.tolist()
    assert (len(set(ids)), ids[0]) == (3, hl.Boxes(box.geometry, box.labels).ids[0])


def test_a_new_box_does_not_take_the_id_of_one_that_has_moved():
    box = hl.Boxes([[5, 0, 0, 4, 2, 1.5, 0]], ["Car"])
    both = hl.Boxes([*box.geometry, *box.geometry + 9], ["Car"] * 2, ids=[NO_ID, *box.ids])
    assert both.ids[0] != both.ids[1] == box.ids[0]


def test_region_intersection():
    wedge = Region.of([[0, 0], [10, -10], [10, 10]])
    shared = wedge.intersection(Region.rectangle(-5, -2, 5, 8))
    assert set(shared.corners_xy_m) == {(0, 0), (2, -2), (5, -2), (5, 5)}
    assert not wedge.intersection(Region.rectangle(-9, 0, -1, 1)).contains(np.zeros((1, 2))).any()


@pytest.mark.parametrize(
    ("geometry", "labels"),
    [([[0] * 6], ["Car"]), (SQUARE, []), (SQUARE * np.nan, ["Car"]), (-SQUARE, ["Car"])],
)
def test_malformed_boxes_are_refused(geometry, labels):
    with pytest.raises(ValueError, match="Boxes need"):
        hl.Boxes(geometry, labels)

"""From a click to a box."""

import numpy as np
import pytest

import heal_label as hl
from heal_label.geometry.boxes import FOOTPRINT
from heal_label.geometry.overlap import iou_bev
from heal_label.integrations.label_studio.results import from_results, to_suggestions
from heal_label.loop.detectors import starter_weights
from heal_label.loop.labels.lifting import lift
from heal_label.loop.tasks.suggestions import box_at
from heal_label.rendering.view import BevView
from tests.support.accuracy import CLASSES, clicked_ious, clicks
from tests.support.samples import assert_same_boxes


@pytest.mark.slow
def test_real_cars(kitti):
    cases = list(clicks(kitti, "train"))
    detector = hl.load_detector(starter_weights("kitti-small"), device="cpu")
    assert len(cases) > 200
    assert np.mean(clicked_ious(cases[::2], detector) >= 0.7) >= 0.75
    assert np.mean(clicked_ious(cases, None) >= 0.7) >= 0.6


@pytest.mark.slow
def test_real_cars_of_drives_that_its_constants_were_not_chosen_on(kitti):
    cases = list(clicks(kitti, "val"))
    detector = hl.load_detector(starter_weights("kitti-small"), device="cpu")
    assert len(cases) > 40
    assert np.mean(clicked_ious(cases, detector) >= 0.7) >= 0.75
    assert np.mean(clicked_ious(cases, None) >= 0.7) >= 0.5


def scene(*bodies):
    random = np.random.default_rng(0)
    parts = [([12, -8, -1.7, 0], [28, 8, -1.7, 1]), *bodies]
    return np.vstack([random.uniform(*x, (900, 4)) for x in parts]).astype("f4")


def test_a_car_seen_from_behind_reaches_away_from_the_sensor():
    points = scene(([18, -0.8, -1.4, 0], [18.1, 0.8, -0.2, 1]))
    found = box_at(points, np.array([18, 0.3]), CLASSES, None)
    assert found.labels.tolist() == ["Car"]
    assert_same_boxes(found.geometry, [19.95, 0, -0.94, 3.89, 1.62, 1.52, 0], tolerance=0.1)


def test_a_class_of_unknown_size_goes_by_its_points():
    points = scene(([17, 2, -1.4, 0], [23, 5, 0.2, 1]))
    found = box_at(points, np.array([20, 3]), ["Pedestrian", "Skip"], None)
    assert found.labels.tolist() == ["Skip"]
    assert iou_bev(found.geometry, np.array([[20, 3.5, 0, 6, 3, 1, 0]])) > 0.9


@pytest.mark.parametrize("xy_m", [(20, 0), (-40, 30)])
def test_bare_ground_and_empty_space_give_no_box(xy_m):
    assert not box_at(scene(), np.array(xy_m), CLASSES, None)


def test_its_height_follows_the_box_until_a_slider_is_moved():
    points = scene(([18, -0.8, -1.4, 0], [22, 0.8, -0.2, 1]), ([18, 4, -1.4, 0], [22, 6, 0.3, 1]))
    view, found = BevView(0, 10, 20, 800, 400), box_at(points, np.array([20, 0]), CLASSES, None)
    rectangle, _, height = results = to_suggestions(found, view, "new")

    def pulled():
        return lift(from_results(results, hl.Boxes(), view), hl.Boxes(), points)[0].geometry[0]

    assert_same_boxes(pulled(), found.geometry, tolerance=1e-6)
    rectangle["value"]["y"] -= 25
    assert pulled()[5] == hl.fit_height(points, pulled()[FOOTPRINT], "Car")[1] > 1.7
    height["value"]["number"] = 1.25
    assert pulled()[5] == 1.25

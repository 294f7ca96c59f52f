"""From a footprint to a box."""

import numpy as np
import pytest

import heal_label as hl
from tests.support.accuracy import as_scanned, fitted_ious, on_a_slope, under_a_tree


@pytest.mark.parametrize(
    ("scene", "mean"), [(as_scanned, 0.92), (on_a_slope, 0.9), (under_a_tree, 0.9)]
)
@pytest.mark.slow
def test_real_boxes(kitti, scene, mean):
    ious = fitted_ious(kitti, "train", scene)
    assert len(ious) > 400
    assert ious.mean() >= mean
    assert np.mean(ious >= 0.7) >= 0.98


def test_real_boxes_of_drives_that_its_constants_were_not_chosen_on(kitti):
    ious = fitted_ious(kitti, "val", as_scanned)
    assert len(ious) > 100
    assert ious.mean() >= 0.9
    assert np.mean(ious >= 0.7) >= 0.95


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

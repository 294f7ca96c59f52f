"""Objects set down in other scenes."""

from dataclasses import replace

import numpy as np
import pytest

import heal_label as hl
from heal_label.detection.sample import Sample
from heal_label.geometry.overlap import iou_bev, points_in_boxes
from heal_label.geometry.region import Region
from heal_label.synthetic.street import street_scene
from heal_label.training.gt_database_file import read_bank
from heal_label.training.gt_sampling import GtDatabase

CLASSES = "Car", "Pedestrian", "Cyclist"


def ground_m(x_m):
    return -1.9 + 0.02 * x_m


@pytest.fixture(scope="module")
def bank():
    return GtDatabase.of(street_scene([5, x]) for x in range(3))


@pytest.fixture(scope="module")
def hillside():
    """With a wall along y = 5, and a van."""
    random = np.random.default_rng(0)
    ground = random.uniform([0, -20, 0, 0], [40, 20, 0, 0], (8000, 4))
    wall = random.uniform([0, 5, 0, 0], [40, 5, 2, 0], (4000, 4))
    points = np.float32([*ground, *wall])
    points[:, 2] += ground_m(points[:, 0])
    van = hl.Boxes([[12, -3, -0.6, 6, 2, 2, 0]], ["Van"])
    return Sample(points, van, Region.rectangle(0, -20, 40, 20), CLASSES)


@pytest.mark.parametrize("seed", range(4))
def test_they_stand_on_free_ground_with_their_points(bank, hillside, seed):
    pasted = bank.pasted_into(hillside, CLASSES, np.random.default_rng(seed))
    new = pasted.boxes.geometry[1:]
    assert (pasted.boxes[:1], set(pasted.boxes.labels[1:])) == (hillside.boxes, set(CLASSES))
    np.testing.assert_allclose(new[:, 2] - new[:, 5] / 2, ground_m(new[:, 0]), atol=0.06)
    assert np.count_nonzero(iou_bev(new, pasted.boxes.geometry)) == len(new)
    assert not points_in_boxes(hillside.points[8000:], new)[
        :, hillside.points[8000:, 2] > -0.5
    ].any()
    assert hillside.region.contains_corners(new).any(1).all()
    # Only the objects' points have an intensity.
    inside = points_in_boxes(pasted.points, new + np.array([0, 0, 0, 0.01, 0.01, 0.01, 0]))
    assert inside.sum(1).min() >= 5
    assert inside.any(0)[pasted.points[:, 3] > 0].all()
    is_of_the_hillside = np.isin(pasted.points[:, :2] @ [1, 1j], hillside.points[:, :2] @ [1, 1j])
    assert not points_in_boxes(pasted.points[is_of_the_hillside], new).any()


def test_only_classes_that_the_frame_was_labelled_for(bank, hillside):
    pasted = bank.pasted_into(
        replace(hillside, classes=("Car",)), CLASSES, np.random.default_rng(0)
    )
    assert set(pasted.boxes.labels) == {"Van", "Car"}


@pytest.mark.slow
def test_a_banks_points_lie_in_their_boxes(reference):
    bank = read_bank(reference / "data/kitti_objects.npz")
    assert len(bank.boxes) > 17_000
    for row in range(0, len(bank.boxes), 500):
        roomy = bank.boxes.geometry[[row]] + [0, 0, 0, 0.05, 0.05, 0.05, 0]
        assert points_in_boxes(bank.points[row], roomy).all()
        assert 0 <= bank.points[row][:, 3].min() <= bank.points[row][:, 3].max() <= 1


def test_another_file_is_named(tmp_path):
    np.savez(tmp_path / "other.npz", points=np.zeros((5, 4)))
    with pytest.raises(hl.HealLabelError, match=r"other\.npz .* not a bank of objects"):
        read_bank(tmp_path / "other.npz")

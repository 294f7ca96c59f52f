import json

import numpy as np
import pytest

import heal_label as hl
from heal_label.selection.explanation import Cause
from heal_label.selection.orders import spread_out
from heal_label.selection.pairing import fuse

CLASSES = "Car", "Pedestrian", "Cyclist"


def car(x, y=0, length=3.9, yaw=0):
    return [x, y, -1, length, 1.6, 1.56, yaw]


def cars(*rows, scores=None):
    return hl.Boxes(rows, ["Car"] * len(rows), scores)


def test_every_reference_value_in_all_six_variants(reference):
    golden = json.loads((reference / "heal_cases.json").read_text())
    checked = 0
    for case in golden["cases"]:
        views = case["first"], case["second"]
        boxes = [hl.Boxes(view["geometry"], view["labels"]) for view in views]
        counts = tuple(view["point_counts"] for view in views)
        for variant, expected in case["score"].items():
            grouping, correction = variant.split("/")
            score = hl.heal_score(
                *boxes, golden["classes"], correction, grouping == "classwise", counts
            )
            assert abs(score.value - expected) <= 0.001 + 0.02 * expected, (case["name"], variant)
            checked += 1
    assert checked == 31 * 6


def test_a_shift_scores_the_closed_form_divergence():
    score = hl.heal_score(cars(car(20)), cars(car(20, y=0.4)), ["Car"], correction="none")
    assert score.value == pytest.approx(0.4**2 / (2 * 1.6), rel=1e-3)


def test_a_fourth_car_in_one_view_takes_all_the_blame():
    agreed = car(10), car(25, 5), car(40, -5)
    (conflict,) = hl.heal_score(cars(*agreed), cars(*agreed, car(30, 15)), CLASSES).conflicts
    assert conflict.boxes == cars(car(30, 15))
    assert conflict.share == pytest.approx(1)
    assert (conflict.cause, conflict.description) == (
        Cause.ONE_VIEW,
        "seen only in the second view",
    )


@pytest.mark.parametrize(
    ("other", "cause", "description"),
    [
        (cars(car(20, y=0.5)), Cause.SHIFTED, "shifted by 0.50 m"),
        (cars(car(20.05, length=4.9)), Cause.RESIZED, "resized by 1.00 m"),
        (hl.Boxes([car(20)], ["Cyclist"]), Cause.CLASS, "Car or Cyclist"),
        (hl.Boxes(), Cause.ONE_VIEW, "seen only in the first view"),
    ],
)
def test_causes(other, cause, description):
    (conflict,) = hl.heal_score(cars(car(20)), other, CLASSES).conflicts
    assert (conflict.cause, conflict.description) == (cause, description)


def test_shares_are_ordered_and_sum_to_one():
    first, second = cars(car(10), car(30), car(50)), cars(car(10), car(30, y=0.3))
    conflicts = hl.heal_score(first, second, CLASSES).conflicts
    assert [x.cause for x in conflicts] == [Cause.ONE_VIEW, Cause.SHIFTED]
    assert sum(x.share for x in conflicts) == pytest.approx(1)


def test_nothing_to_explain():
    for view in (hl.Boxes(), cars(car(10), car(13))):
        score = hl.heal_score(view, view, CLASSES)
        assert (score.value, score.conflicts) == (0, [])


def test_other_classes_take_no_part():
    with_tram = hl.Boxes([car(10), car(60)], ["Car", "Tram"])
    shifted = cars(car(10, y=0.3))
    assert (
        hl.heal_score(with_tram, shifted, CLASSES).value
        == hl.heal_score(cars(car(10)), shifted, CLASSES).value
    )


@pytest.mark.parametrize("correction", ["points", "range"])
def test_unusable_corrections_are_refused(correction):
    with pytest.raises(ValueError, match="correction"):
        hl.heal_score(cars(car(10)), hl.Boxes(), CLASSES, correction)


def test_fusing_weighs_by_score_and_takes_the_surer_heading():
    first = cars(car(10, yaw=0.1), car(40), scores=[0.9, 0.8])
    second = cars(car(10.4, yaw=0.1 - np.pi), scores=[0.3])
    fused = fuse(first, second)
    np.testing.assert_allclose(fused.geometry, [car(10.1, yaw=0.1), car(40)], atol=1e-6)
    np.testing.assert_allclose(fused.scores, [0.6, 0.4])


def test_any_first_batch_is_evenly_spaced():
    order = spread_out(range(1000))
    assert sorted(order) == list(range(1000))
    for count in (10, 100):
        assert np.diff(sorted(order[:count])).min() >= 1000 / count / 2
    assert spread_out([]) == []

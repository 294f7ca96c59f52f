import numpy as np
import pytest

import heal_label as hl
from heal_label.detection.sample import Sample
from heal_label.evaluation.average_precision import Evaluation
from heal_label.geometry.region import Region
from heal_label.loop.rounds.promotion import objection_to


def boxes(*xs, labels=None, z=0):
    rows = [[x, 0, z, 4, 2, 2, 0] for x in xs]
    return hl.Boxes(rows, labels or ["Car"] * len(xs), np.linspace(0.9, 0.5, len(xs)))


def frame(truth, found, asked=("Car",), hidden=()):
    centres = [[x, 0, 0, 0] for x in truth.geometry[:, 0] if x not in hidden]
    return Sample(np.float32(centres * 5), truth, Region.rectangle(0, -9, 70, 9), asked), found


def car_ap(*arguments, **options):
    return Evaluation([frame(*arguments, **options)], ["Car"]).average_precisions()["Car"]


def with_misses(*counts):
    """A frame of four cars for each count."""
    cars = 10, 20, 30, 40
    return Evaluation([frame(boxes(*cars), boxes(*cars[x:])) for x in counts], ["Car"])


def test_area_under_the_precision_envelope():
    # Right, wrong, right, right, and one car missed: precisions 1, 3/4 (from 2/3) and 3/4.
    ap = car_ap(boxes(10, 20, 30, 40), boxes(10, 60, 20, 30))
    assert ap["bev"]["0.5"] == pytest.approx(100 * (1 + 0.75 + 0.75) / 4)


def test_a_second_box_on_one_car_is_wrong():
    assert car_ap(boxes(10, 20), boxes(10, 10, 20))["3d"]["0.7"] == pytest.approx(
        100 * (1 + 2 / 3) / 2
    )


def test_height_counts_in_3d_only():
    ap = car_ap(boxes(10), boxes(10, z=1))
    assert (ap["bev"]["0.7"], ap["3d"]["0.25"], ap["3d"]["0.5"]) == (100, 100, 0)


def test_what_nobody_could_judge_does_not_count():
    truth = boxes(10, 20, 30, 35, 90, labels=["Car", "Van", "Car", "Car", "Car"])
    assert car_ap(truth, boxes(80, 20, 30, 10), hidden=[30, 35])["3d"]["0.7"] == 100


def test_no_detections_and_no_boxes():
    assert car_ap(boxes(10), boxes())["bev"]["0.5"] == 0
    assert car_ap(boxes(10), boxes(10), asked=("Cyclist",))["bev"]["0.5"] is None


def test_by_range_a_right_detection_counts_where_its_car_is():
    ap = car_ap(boxes(10, 19.9, 30), boxes(25, 10, 20.1, 30))["by_range"]
    assert [x["bev"]["0.7"] for x in ap.values()] == [100, 50, None]


def test_the_interval_is_that_of_drawing_frames():
    # The share of frames that are all found is binomial: 50% ± 1.96 × 5%.
    ap = with_misses(*[0, 4] * 50).average_precisions()["Car"]
    assert (ap["boxes"], ap["3d"]["0.5"]) == (400, 50)
    assert ap["interval"]["3d"]["0.5"] == pytest.approx([40.2, 59.8], abs=1.5)


@pytest.mark.parametrize(
    ("misses", "is_held_out", "is_worse"),
    [
        ([1] * 10, True, True),
        ([4] + [0] * 9, True, False),  # one unlucky frame
        ([1] * 2, True, False),  # too few to tell
        ([3] * 2, True, True),
        ([1] * 10, False, False),
        ([4] * 10, False, True),
    ],
)
def test_what_counts_as_clearly_worse(misses, is_held_out, is_worse):
    after, before = with_misses(*misses), with_misses(*[0] * len(misses))
    assert bool(objection_to(after, before, is_held_out)) == is_worse
    assert objection_to(before, after, is_held_out) is None


def test_pre_annotations_stop_where_deleting_costs_more_than_drawing():
    # One wrong box is worth the right one after it, and four are not. The scores fall by 0.05.
    one = frame(boxes(10, 20, 30), boxes(10, 60, 20, 60, 60, 60, 60, 30, 60))
    assert Evaluation([one] * 7, ["Car"]).least_work_confidences() == {"Car": pytest.approx(0.775)}
    assert Evaluation([one] * 6, ["Car"]).least_work_confidences() == {}

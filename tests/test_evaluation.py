import numpy as np
import pytest

import heal_label as hl
from heal_label.detection.detector import Example
from heal_label.detection.evaluation import average_precisions
from heal_label.geometry.region import Region


def boxes(*xs, labels=None, z=0):
    rows = [[x, 0, z, 4, 2, 2, 0] for x in xs]
    return hl.Boxes(rows, labels or ["Car"] * len(xs), np.linspace(0.9, 0.5, len(xs)))


def car_ap(truth, found, asked=("Car",), hidden=()):
    centres = [[x, 0, 0, 0] for x in truth.geometry[:, 0] if x not in hidden]
    example = Example(np.float32(centres * 5), truth, Region.rectangle(0, -9, 70, 9), asked)
    return average_precisions([(example, found)], ["Car"])["Car"]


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

"""Boxes through Label Studio's rectangles and back to 3D, without a server."""

import copy
import json
import math

import numpy as np
import pytest

import heal_label as hl
from heal_label.geometry.boxes import FOOTPRINT
from heal_label.geometry.region import Region
from heal_label.integrations.label_studio.results import from_results, to_results, to_suggestions
from heal_label.loop.labels.lifting import lift
from heal_label.rendering.bev import Scan, draw_bev
from heal_label.rendering.view import BevView

VIEW = BevView(left_m=0, top_m=25, pixels_per_m=10, width_px=1000, height_px=500)
FROZEN = hl.Boxes([[30, 5, -0.876543, 4, 2, 1.512345, math.radians(30)]], ["Car"], [0.8])
# Flat ground at z = -1.5, with a 1.6 m object at (60, 5).
POINTS = np.vstack(
    [
        np.random.default_rng(0).uniform([20, -5, -1.5, 0], [80, 15, -1.5, 1], (9000, 4)),
        np.random.default_rng(0).uniform([59.5, 4.5, -1.4, 0], [60.5, 5.5, 0.05, 1], (200, 4)),
    ]
).astype(np.float32)


def lifted(results):
    return lift(from_results(results, FROZEN, VIEW), FROZEN, POINTS)


def bottom_and_top(box):
    return box[2] - box[5] / 2, box[2] + box[5] / 2


@pytest.fixture
def results():
    """The rectangle, its z and height sliders, and the choice of its crop."""
    return json.loads(json.dumps(to_results(FROZEN, VIEW)))


def test_a_box_at_30_degrees_on_a_wide_picture(results):
    # Front left corner: (30 + 2 cos 30° - sin 30°, 5 + 2 sin 30° + cos 30°) = (31.232, 6.866) m.
    expected = {"x": 31.232, "y": 36.268, "width": 2, "height": 8, "rotation": 60}
    assert {key: results[0]["value"][key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_an_edited_box_keeps_its_id_and_its_copy_gets_another(results):
    results[0]["value"]["x"] += 1
    boxes, _ = lifted([results[0] | {"id": "copy"}, *results])
    assert [x in FROZEN.ids for x in boxes.ids] == [False, True]


def test_an_untouched_box_returns_exactly(results):
    assert lifted(results) == (hl.Boxes(FROZEN.geometry, ["Car"]), [])


def test_a_nudged_box_keeps_its_z_and_height(results):
    results[0]["value"]["x"] += 0.3
    np.testing.assert_allclose(
        lifted(results)[0].geometry - FROZEN.geometry, [[0.3, 0, 0, 0, 0, 0, 0]], atol=1e-9
    )


@pytest.mark.parametrize("duplicate", [False, True])
def test_a_box_taken_far_is_fitted_to_the_points(results, duplicate):
    moved = [x | {"id": "copy"} if duplicate else x for x in copy.deepcopy(results)]
    moved[0]["value"]["x"] += 30
    assert bottom_and_top(lifted(moved)[0].geometry[0]) == pytest.approx((-1.5, 0.1), abs=0.1)

    moved[2]["value"]["number"] = 2.0
    assert bottom_and_top(lifted(moved)[0].geometry[0]) == pytest.approx((-1.5, 0.5), abs=0.1)


def test_sliders_class_and_flip(results):
    results[0]["value"]["rectanglelabels"], results[1]["value"]["number"] = ["Cyclist"], -1.25
    results.append({"id": "box0", "from_name": "flags", "value": {"choices": ["Flip heading"]}})
    boxes, _ = lifted(results)
    assert boxes.labels.tolist() == ["Cyclist"]
    np.testing.assert_allclose(boxes.geometry, [[30, 5, -1.25, 4, 2, 1.512345, math.radians(-150)]])


def test_a_car_dragged_out_sideways_points_along_its_length():
    value = {"x": 58, "y": 38, "width": 4, "height": 4, "rotation": 0, "rectanglelabels": ["Car"]}
    boxes, doubtful = lifted([{"id": "new", "from_name": "box", "value": value}])
    np.testing.assert_allclose(boxes.geometry[0, [0, 1, 3, 4, 6]], [60, 5, 4, 2, 0], atol=1e-9)
    assert doubtful == []


@pytest.mark.parametrize("kind", ["nudged", "duplicated", "clicked"])
@pytest.mark.parametrize(
    ("label", "length_m", "width_m", "yaw"),
    [("Pedestrian", 0.39, 0.62, 1.34), ("barrier", 0.5, 2.5, math.pi / 2), ("Car", 1.1, 1.8, 0.2)],
)
def test_an_edited_box_that_is_wider_than_long_keeps_its_heading(
    label, length_m, width_m, yaw, kind
):
    shown = hl.Boxes([[30, 5, -1, length_m, width_m, 1.5, yaw]], [label])
    results = to_suggestions(shown, VIEW, "a") if kind == "clicked" else to_results(shown, VIEW)
    results = [x | {"id": "copy"} if kind == "duplicated" else x for x in results]
    results[0]["value"]["x"] += 0.05
    boxes, _ = lift(from_results(results, shown, VIEW), shown, POINTS)
    np.testing.assert_allclose(boxes.geometry[0, FOOTPRINT], [30.05, 5, length_m, width_m, yaw])


@pytest.mark.parametrize(
    ("label", "rotation_deg", "expected"),
    [
        ("Pedestrian", 0, (1, 4, 90)),
        ("Pedestrian", 10, (1, 4, 80)),
        ("barrier", 10, (1, 4, 80)),
        ("boat", 0, (4, 1, 0)),
        ("Car", 10, (4, 1, -10)),
    ],
)
def test_a_new_wide_box_is_turned_only_if_its_handle_cannot_be_meant(label, rotation_deg, expected):
    value = {"x": 58, "y": 38, "width": 4, "height": 2, "rotation": rotation_deg}
    result = {"id": "new", "from_name": "box", "value": value | {"rectanglelabels": [label]}}
    length_m, width_m, _, yaw = lifted([result])[0].geometry[0, 3:]
    assert (length_m, width_m, math.degrees(yaw)) == pytest.approx(expected)


def test_a_box_on_no_points_is_doubtful():
    value = {"x": 5, "y": 90, "width": 2, "height": 8, "rotation": 0, "rectanglelabels": ["Car"]}
    assert lifted([{"id": "new", "from_name": "box", "value": value}])[1] == [0]


def test_a_point_is_drawn_where_the_view_says():
    points = np.float32([[30, 5, -1.7, 0], [30.1, 5, 0, 0]])
    picture = np.array(
        draw_bev(Scan.of(points, Region.rectangle(0, -25, 100, 25)), VIEW).convert("L")
    )
    rows, columns = np.nonzero(picture == picture.max())
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((301, 200), abs=0.5)

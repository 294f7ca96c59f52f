"""What an annotator is shown."""

import io
import json
import re

import numpy as np
from PIL import Image

import heal_label as hl
from heal_label.formats.camera import Camera
from heal_label.geometry.region import Region
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.rendering.bev import Scan, draw_bev
from heal_label.rendering.crops import ROW_SIZE_PX, draw_crops
from heal_label.rendering.pen import GLOW_COLOUR
from heal_label.rendering.photo import draw_photo
from heal_label.rendering.view import BevView
from tests.support.samples import cloud, save, write

EVERYWHERE = Region.rectangle(-70, -40, 70, 40)
VIEW = BevView(left_m=-74, top_m=44, pixels_per_m=20, width_px=2960, height_px=1760)


def extent_of(mask):
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), columns.max(), rows.max()


def test_a_pedestrian_of_five_points_at_50_m_shows_when_the_whole_scan_fits_the_screen():
    ground = [[50 + x, 5 + y, -1.7, 0.2] for x in (-1, 1) for y in (-1, 1)]
    person = [[50 + 0.05 * x, 5 + 0.1 * (x % 2), -1.3 + 0.3 * x, 0.2] for x in range(5)]
    picture = draw_bev(Scan.of(np.float32(ground + person), EVERYWHERE), VIEW)
    shown = np.array(picture.convert("L").resize((925, 550), Image.Resampling.BOX))
    column, row = (VIEW.to_pixels(np.array([50.0, 5])) * 925 / 2960).astype(int)
    assert shown[row - 2 : row + 3, column - 2 : column + 3].max() > 150
    assert np.quantile(shown, 0.99) < 50


def test_road_markings_are_brighter_than_the_road_and_darker_than_objects():
    points = np.float32([[5, 0, -1.7, 0.05], [6, 0, -1.7, 0.9], [5.5, 0.5, -0.5, 0.05]])
    picture = np.array(draw_bev(Scan.of(points, EVERYWHERE), VIEW).convert("L"))
    columns, rows = VIEW.to_pixels(points[:, :2]).astype(int).T
    road, marking, thing = picture[rows, columns]
    assert road < marking < thing


def test_a_crop_shows_its_own_box_with_the_front_to_the_right():
    boxes = hl.Boxes([[9, 9, -1, 4, 2, 1.5, 0], [20, 0, -1, 4, 2, 1.5, np.pi / 2]], ["Car"] * 2)
    high_at_the_front = np.float32([[20, 1.8, -0.4, 1], [20.9, 2.9, -1.7, 0]])
    sheet = np.array(draw_crops(Scan.of(high_at_the_front, EVERYWHERE), boxes).convert("RGB"))
    first, second = sheet.reshape(2, ROW_SIZE_PX[1], ROW_SIZE_PX[0], 3)[:, :, :370]
    assert not (first[..., 1] > 200).any()
    _, top, right, _ = extent_of((second == GLOW_COLOUR).all(2))
    column, row, *_ = extent_of(second[..., 1] > 200)
    assert 0 < right - column < 20
    assert 0 < row - top < 15


def test_a_box_in_the_photo_is_where_the_camera_sees_it(tmp_path):
    Image.new("RGB", (1242, 375)).save(tmp_path / "a.png")
    camera = Camera(Camera.ideal().matrices, (1242, 375), str(tmp_path / "a.png"))
    boxes = hl.Boxes([[11, 2, -1, 2, 2, 2, 0], [-11, 0, -1, 2, 2, 2, 0]], ["Car"] * 2)
    drawn = np.array(draw_photo(camera, boxes, ["Car"], [])).any(2)
    # The near face is 10 m away, from y = 3 to 1 and z = 0 to -2; the far one is 12 m away.
    expected = 621 - 714 * 3 / 10, 186, 621 - 714 / 12, 187 + 714 * 2 / 10
    np.testing.assert_allclose(extent_of(drawn), expected, atol=2)


def test_the_table_leads_to_the_boxes_and_the_frames_can_be_sorted(studio, workspace, tmp_path):
    agreed = "10 0 -1 4 2 1.5 0 Car 0.9"
    views = {
        "two": (f"30 9 -1 4 2 1.5 0 Car 0.7\n{agreed}\n20 -9 -1 1 1 2 0 Pedestrian 0.4", agreed),
        "one": (agreed, agreed.replace("10", "10.3")),
        **{f"same {x}": (agreed, agreed) for x in range(9)},
    }
    for seed, (name, both) in enumerate(views.items()):
        workspace.add(save(tmp_path / f"{name}.bin", cloud(seed)))
        for view, text in zip("ab", both, strict=True):
            write(tmp_path / view / f"{name}.txt", text)
    workspace.import_detections(tmp_path / "a", tmp_path / "b", "aligned")
    workspace.push(11)
    project_id = workspace.status().project_id
    data = StandIn(studio, project_id).next_task()["data"]

    rows = re.findall(r"<b>(\w)</b></td><td>(\w+), (\d+).*?<td>(\w+)", data["why"])
    assert rows == [("A", "Pedestrian", "22", "none"), ("B", "Car", "31", "check")]
    bev = Image.open(io.BytesIO(studio.request("GET", data["bev"]).content)).convert("RGB")
    marks_m = BevView(**data["view"]).to_metres(
        np.argwhere((np.array(bev) == GLOW_COLOUR).all(2))[:, ::-1]
    )
    nearest = np.linalg.norm(marks_m[:, None] - [[20, -9], [30, 9], [10, 0]], axis=2).argmin(1)
    assert set(nearest) == {0, 1}

    def sorted_by(column):
        query = {"project": project_id, "query": json.dumps({"ordering": [f"tasks:{column}"]})}
        return [x["data"] for x in studio.json("GET", "api/tasks", params=query)["tasks"]]

    assert [x["rank"] for x in sorted_by("data.rank")] == list(range(1, 12))
    assert [x["name"] for x in sorted_by("data.heal_score")[-2:]] == ["one", "two"]
    assert [x["cause"] for x in sorted_by("data.cause")[-2:]] == [
        "seen in one view only",
        "shifted",
    ]

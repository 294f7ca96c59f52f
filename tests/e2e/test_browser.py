"""An annotator's work in Label Studio's real editor."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import heal_label as hl
from heal_label.formats.labels import kitti as kitti_format
from heal_label.geometry.boxes import FOOTPRINT
from heal_label.geometry.overlap import iou_3d
from heal_label.integrations.label_studio.connection import connect
from heal_label.integrations.server.auth import Secret
from heal_label.rendering.crops import ROW_SIZE_PX
from heal_label.workspace.records import tasks
from heal_label.workspace.store import Store
from tests.support.samples import assert_same_boxes, until

FLAGS = "disable-gpu disable-quic disable-background-networking disable-component-update"


SECRET = "the secret of these tests"


@pytest.fixture
def origins(studio_server):
    """All that the browser may reach."""
    return [studio_server.login.url]


@pytest.fixture
def page(chromium, studio_server, origins):
    def only_our_servers(route):
        url = route.request.url
        ours = any(url.startswith(f"{x}/") for x in origins) and "/heidi-tips" not in url
        route.continue_() if ours else route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[f"--{x}" for x in FLAGS.split()]
        )
        page = browser.new_page(
            viewport={"width": 1800, "height": 1000},
            http_credentials={"username": "anyone", "password": SECRET},
        )
        page.route("**/*", only_our_servers)
        page.set_default_timeout(60_000)
        page.goto(f"{studio_server.login.url}/user/login")
        page.fill("#email", studio_server.login.email)
        page.fill("#password", studio_server.login.password)
        page.click("button[type=submit]")
        yield page


class Editor:
    """The labelling stream, with places given in metres."""

    def __init__(self, page, workspace, project_url):
        self.page, self.workspace = page, workspace
        page.goto(f"{project_url}/data")
        page.get_by_role("button", name="Label All Tasks").click()

    def expect_task(self, entry):
        store = Store.open(self.workspace.root)
        (key,) = (x.key for x in tasks.standings(store) if x.frame == entry.frame)
        self.task = tasks.get(store, key)
        expect(self.page.get_by_text(f"Frame {entry.name}")).to_be_visible(timeout=90_000)
        self.page.wait_for_function(
            "[...document.querySelectorAll('.card a img')].every(x => x.naturalWidth > 0)"
        )
        self.page.locator(".konvajs-content").first.wait_for()
        self.page.wait_for_timeout(1500)  # the editor lays the picture out once more

    def on_screen(self, xy_m):
        area, view = self.page.locator(".konvajs-content").first.bounding_box(), self.task.view
        return view.to_pixels(np.array(xy_m)) * area["width"] / view.width_px + (
            area["x"],
            area["y"],
        )

    def drag(self, start_px, end_px):
        self.page.mouse.move(*start_px)
        self.page.mouse.down()
        self.page.mouse.move(*end_px, steps=8)
        self.page.mouse.up()
        self.page.wait_for_timeout(200)

    def select(self, xy_m):
        self.page.keyboard.press("u")
        self.page.mouse.click(*self.on_screen(xy_m))
        expect(self.page.get_by_text("Centre z (m)")).to_be_visible()

    def finish(self, button):
        with self.page.expect_response(
            lambda x: "/annotations" in x.url and x.request.method == "POST"
        ):
            self.page.get_by_role("button", name=button).first.click()


def test_a_sparse_task_and_a_task_that_is_left_halfway(page, studio, workspace, kitti, tmp_path):
    workspace.add(*(kitti / "training" / "velodyne" / f"0000{x}.bin" for x in ("08", "11")))
    workspace.push(1, sparse=2)
    editor = Editor(page, workspace, workspace.push(2).url)
    sparse, whole = workspace.queue()
    editor.expect_task(sparse)
    expect(page.get_by_text("Only the 2 ringed boxes")).to_be_visible()
    expect(
        page.get_by_role("checkbox", name="Some objects in the scan have no box")
    ).to_be_checked()
    page.screenshot(path=tmp_path / "sparse.png")
    asked = editor.task.boxes
    page.locator(".lsf-outliner-item").first.click()
    page.keyboard.press("Backspace")
    editor.finish("Submit")

    editor.expect_task(whole)
    editor.select(editor.task.boxes.geometry[1, :2])
    page.keyboard.press("c")
    page.keyboard.press("p")
    page.screenshot(path=tmp_path / "halfway.png")
    editor.finish("Submit")
    pulled = workspace.pull()
    assert (pulled.partial, pulled.rejected_boxes, workspace.status().partial_frames) == (2, 1, 2)
    assert pulled.unchecked_boxes == len(editor.task.boxes) - 1
    assert_same_boxes(workspace.labels(sparse.frame).geometry, asked.geometry[1:])
    assert_same_boxes(workspace.labels(whole.frame).geometry, editor.task.boxes.geometry[1])


def test_a_whole_label_from_a_sparse_task_of_a_renamed_class(
    page, studio, workspace, kitti, tmp_path
):
    workspace.add(kitti / "training/velodyne/000008.bin")
    workspace.push(1, sparse=3)
    workspace.rename_class("Car", "Vehicle")
    editor = Editor(page, workspace, workspace.push(1).url)
    editor.expect_task(entry := workspace.queue()[0])
    buttons = [x.inner_text() for x in page.locator(".scan .lsf-label").all() if x.is_visible()]
    assert [x.split()[0] for x in buttons] == ["Vehicle", "Pedestrian", "Cyclist"]
    page.get_by_text("Every object in the whole scan has a box").first.click()
    page.screenshot(path=tmp_path / "renamed.png")
    editor.finish("Submit")
    assert workspace.pull().partial == 0
    assert "Vehicle" in editor.task.boxes.labels
    assert workspace.labels(entry.frame).labels.tolist() == editor.task.boxes.labels.tolist()


def test_an_annotators_day(page, studio, workspace, kitti, tmp_path):
    workspace.add(*(kitti / "training" / "velodyne" / f"0000{x}.bin" for x in ("08", "11")))
    editor = Editor(page, workspace, workspace.push(2).url)
    first, second = workspace.queue()
    editor.expect_task(first)
    editor.finish("Skip")
    editor.expect_task(second)
    frozen, points = (
        editor.task.boxes,
        hl.read_points(kitti / f"training/velodyne/{second.name}.bin"),
    )
    assert frozen.labels[:6].tolist() == ["Car"] * 6
    assert page.locator(".card a img").count() == 2

    editor.select(frozen.geometry[0, :2])  # nudged
    editor.drag(
        editor.on_screen(frozen.geometry[0, :2]), editor.on_screen(frozen.geometry[0, :2] + [1, 0])
    )

    editor.select(frozen.geometry[1, :2])  # flipped, and given another height
    (crop,) = (x for x in page.locator(".crop img").all() if x.is_visible())
    assert crop.evaluate("x => x.naturalHeight") == ROW_SIZE_PX[1] * len(frozen)
    position = crop.evaluate("x => getComputedStyle(x).objectPosition").split()[1]
    assert float(position.rstrip("%")) == pytest.approx(100 / (len(frozen) - 1), abs=0.01)
    page.screenshot(path=tmp_path / "editor.png")
    page.keyboard.press("x")
    page.locator("input[type=range][name=height]").fill("2.25")
    page.locator("input[type=range][name=height]").blur()

    editor.select(frozen.geometry[2, :2])  # turned by its handle, to face up the picture
    centre_px = editor.on_screen(frozen.geometry[2, :2])
    handle_px = page.evaluate("() => Konva.stages[0].findOne('.rotater').getAbsolutePosition()")
    area = page.locator(".konvajs-content").first.bounding_box()
    editor.drag((area["x"] + handle_px["x"], area["y"] + handle_px["y"]), centre_px - [0, 120])

    editor.select(frozen.geometry[3, :2])  # duplicated, and the copy taken far away
    page.keyboard.press("Control+d")
    page.keyboard.press("u")
    page.locator(".lsf-outliner-item").last.click()
    editor.drag(editor.on_screen(frozen.geometry[3, :2]), editor.on_screen([45, 10]))

    editor.select(frozen.geometry[4, :2])
    page.keyboard.press("Backspace")

    page.keyboard.press("u")
    page.keyboard.press("1")
    editor.drag(editor.on_screen([-3, 3]), editor.on_screen([1, 1]))
    # Showing the new box's sliders must not set them, least of all to another box's values.
    for xy_m in (frozen.geometry[1, :2], [-1, 2]):
        editor.select(xy_m)
    editor.finish("Submit")

    report = workspace.pull()
    assert (report.labels, report.skipped, workspace.labels(first.frame)) == (1, 1, None)
    nudged, flipped, turned, *untouched, copied, drawn = workspace.labels(second.frame).geometry
    assert np.array_equal(untouched, np.delete(frozen.geometry[3:], 1, axis=0))
    assert_same_boxes(nudged, frozen.geometry[0] + [1, 0, 0, 0, 0, 0, 0], tolerance=0.15)
    assert np.array_equal(nudged[[2, 5]], frozen.geometry[0, [2, 5]])
    assert_same_boxes(flipped, [*frozen.geometry[1, :5], 2.25, frozen.geometry[1, 6] + np.pi])
    assert_same_boxes(turned, [*frozen.geometry[2, :6], np.pi / 2], tolerance=0.1)
    np.testing.assert_allclose(
        copied[FOOTPRINT], [45, 10, *frozen.geometry[3, [3, 4, 6]]], atol=0.2
    )
    np.testing.assert_allclose(drawn[FOOTPRINT], [-1, 2, 4, 2, 0], atol=0.2)
    for box in (copied, drawn):
        np.testing.assert_allclose(
            box[[2, 5]], hl.fit_height(points, box[FOOTPRINT], "Car"), atol=0.01
        )


@pytest.fixture
def served(studio_server, origins, tmp_path, monkeypatch):
    """The real command, in the folder whose own Label Studio the tests' server is."""
    workspace, log = hl.Workspace.init(studio_server.folder), tmp_path / "serve.log"
    with (workspace.root / "heal-label.toml").open("a") as settings:
        settings.write("epochs = 3\n")
    monkeypatch.setenv("HEAL_LABEL_SECRET", SECRET)
    command = [Path(sys.executable).with_name("heal-label"), "-w", workspace.root, "serve"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            origins.append(until(lambda: re.search(r"Uploads +(\S+)", log.read_text()))[1])
            yield workspace, origins[-1], log
        finally:
            process.terminate()
    assert process.returncode == 0, log.read_text()


def test_from_a_dropped_file_to_a_new_model(served, page, kitti, studio_server, tmp_path):
    workspace, url, log = served
    scans, markup = kitti / "training" / "velodyne", "<img src=x onerror=alert(1)>"
    page.goto(url)
    expect(page.locator("#job")).not_to_be_empty()
    files = {
        "000008.bin": "000008.bin",
        f"{markup}.bin": "000010.bin",
        "a.pcd": "../calib/000008.txt",
    }
    dropped = page.evaluate_handle(
        """files => {
            const dropped = new DataTransfer();
            for (const [name, text] of files)
                dropped.items.add(new File([Uint8Array.from(text, x => x.charCodeAt())], name));
            return dropped;
        }""",
        [[name, (scans / x).read_bytes().decode("latin-1")] for name, x in files.items()],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    expect(page.locator("#uploading")).to_have_text("Uploaded 2 files.", timeout=30_000)
    expect(page.locator("#refused")).to_contain_text("a.pcd")
    expect(page.locator("#queue tr", has_text="task")).to_have_count(2, timeout=120_000)
    expect(page.locator("#queue")).to_contain_text(markup)
    expect(page.locator("#journal")).to_contain_text("One-click boxes are on", timeout=90_000)
    project_url = page.locator("#project").get_attribute("href")
    page.screenshot(path=tmp_path / "desk.png")

    # The browser knows the secret by now, and would send it for any page.
    page.goto(f"{studio_server.login.url}/version")
    with page.expect_response(f"{url}/cycle") as posted:
        page.evaluate(
            """action => {
                const form = document.body.appendChild(document.createElement("form"));
                Object.assign(form, {action, method: "post"}).submit();
            }""",
            f"{url}/cycle",
        )
    assert posted.value.status == 403
    page.wait_for_url(f"{url}/cycle")

    editor, first = Editor(page, workspace, project_url), workspace.queue()[0]
    editor.expect_task(first)
    assert first.name == "000008"
    truth = kitti_format.read(kitti / "training/label_2/000008.txt", None).cuboids.upright()
    car = truth.geometry[iou_3d(truth.geometry, editor.task.boxes.geometry[:1]).argmax()]
    editor.select(car[:2])
    page.keyboard.press("Backspace")
    page.get_by_text("Auto-Annotation").click()
    page.get_by_text("Auto-Accept Suggestions").click()
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("m")
    with page.expect_response("**/interactive-annotating*") as answer:
        page.mouse.click(*editor.on_screen(car[:2]))
    expect(page.locator(".lsf-outliner-item", has_text="Car")).to_have_count(
        editor.task.boxes.labels.tolist().count("Car")
    )
    page.wait_for_timeout(500)  # the keypoint goes after the box has come
    editor.finish("Submit")
    label = until(lambda: workspace.labels(first.frame))
    assert np.array_equal(label.geometry[:-1], editor.task.boxes.geometry[1:])
    assert_same_boxes(
        label.geometry[-1], answer.value.json()["data"]["result"][0]["meta"]["suggested"]
    )
    assert (label.labels[-1], iou_3d(label.geometry[-1:], car[None]) > 0.7) == ("Car", True)

    page.goto(f"{project_url}/settings/ml")
    page.get_by_label("Machine learning model options").click()
    page.get_by_text("Start Training", exact=True).click()
    with page.expect_response("**/train*"):
        page.get_by_role("button", name="Start Training").last.click()
    page.goto(url)
    expect(page.locator("#journal")).to_contain_text("Trained round 1 on 1 frame", timeout=180_000)
    page.get_by_role("button", name="Start a cycle").click()
    expect(page.locator("#journal")).to_contain_text("no training to do", timeout=60_000)

    client = connect(workspace.root).client
    (backend,) = client.json("GET", "api/ml/", params={"project": workspace.status().project_id})
    assert client.json("GET", f"api/ml/{backend['id']}/versions") == {"versions": ["round-1"]}
    sent = client.chosen_tasks(workspace.status().project_id, "id,data", [first.task_id])
    places = [log, *(workspace.root / x for x in ("heal-label.toml", "label-studio/server.log"))]
    texts = [json.dumps(list(sent)), *(x.read_text() for x in places)]
    secrets = SECRET, Secret(SECRET, "").for_label_studio, studio_server.login.token
    assert not [x for x in secrets for text in texts if x in text]
    assert "Error" not in log.read_text()

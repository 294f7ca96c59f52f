"""An annotator's work in Label Studio's real editor."""

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from samples import assert_same_boxes

import heal_label as hl
from heal_label.rendering.crops import ROW_SIZE_PX
from heal_label.workspace import tasks
from heal_label.workspace.store import Store

FOOTPRINT = [0, 1, 3, 4, 6]
FLAGS = "disable-gpu disable-quic disable-background-networking disable-component-update"


@pytest.fixture
def page(chromium, studio_server):
    def only_our_server(route):
        url = route.request.url
        ours = url.startswith(f"{studio_server.login.url}/") and "/heidi-tips" not in url
        route.continue_() if ours else route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[f"--{x}" for x in FLAGS.split()]
        )
        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        page.route("**/*", only_our_server)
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

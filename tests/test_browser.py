"""An annotator's work in Label Studio's real editor."""

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import heal_label as hl
from heal_label.workspace import tasks
from heal_label.workspace.store import Store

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
        page.set_default_timeout(90_000)
        page.goto(f"{studio_server.login.url}/user/login")
        page.fill("#email", studio_server.login.email)
        page.fill("#password", studio_server.login.password)
        page.click("button[type=submit]")
        yield page


def test_submitting_the_top_task_with_one_box_drawn(page, studio, workspace, kitti, tmp_path):
    workspace.add(*(kitti / "training" / "velodyne" / f"0000{x}.bin" for x in ("08", "11")))
    project_url, top = workspace.push(2).url, workspace.queue()[0]
    store = Store.open(workspace.root)
    task = tasks.get(store, tasks.standings(store)[0].key)

    page.goto(f"{project_url}/data")
    page.get_by_role("button", name="Label All Tasks").click()
    expect(page.get_by_text(f"Frame {top.name}")).to_be_visible(timeout=90_000)
    page.wait_for_function("document.querySelector('.card img').naturalWidth > 0")
    canvas = page.locator(".konvajs-content").first
    canvas.wait_for()
    page.wait_for_timeout(1500)  # the editor lays the picture out once more after it has loaded

    page.keyboard.press("1")
    area = canvas.bounding_box()
    corners_m = np.array([[-3.0, 3.0], [1.0, 1.0]])
    start, end = task.view.to_pixels(corners_m) * area["width"] / task.view.width_px + (
        area["x"],
        area["y"],
    )
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=8)
    page.mouse.up()
    # Showing the new box's sliders must not set them, least of all to another box's values.
    regions = page.locator(".lsf-outliner-item")
    for region in (regions.first, regions.last):
        region.click()
        expect(page.get_by_text("Centre z (m)")).to_be_visible()
    page.screenshot(path=tmp_path / "editor.png")
    with page.expect_response(lambda x: "/annotations" in x.url and x.request.method == "POST"):
        page.get_by_role("button", name="Submit").first.click()

    assert workspace.pull().labels == 1
    boxes = workspace.labels(top.frame)
    assert len(task.boxes)
    assert np.array_equal(boxes.geometry[:-1], task.boxes.geometry)
    np.testing.assert_allclose(boxes.geometry[-1, [0, 1, 3, 4, 6]], [-1, 2, 4, 2, 0], atol=0.2)
    points = hl.read_points(kitti / "training" / "velodyne" / f"{top.name}.bin")
    fitted = hl.fit_height(points, boxes.geometry[-1, [0, 1, 3, 4, 6]], "Car")
    np.testing.assert_allclose(boxes.geometry[-1, [2, 5]], fitted, atol=0.01)

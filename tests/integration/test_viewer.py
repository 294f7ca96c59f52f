"""The real window, under a virtual display."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageGrab

from heal_label.workspace.records import decisions, frames, labels
from heal_label.workspace.store import Store
from tests.support.samples import assert_same_boxes, cloud, save, until

PROGRAM = Path(sys.executable).with_name("heal-label")
SCENE_PX, MIDDLE_PX = (320, 0, 1160, 600), (740, 305)


class Viewer:
    def __init__(self, screen, process):
        self._screen, self.process = screen, process
        self._window = until(lambda: self._xdotool("search", "--name", "heal-label: "), 60)
        self._xdotool("windowmove", self._window, 0, 0, "windowfocus", self._window)
        self._xdotool("mousemove", *MIDDLE_PX)

    def _xdotool(self, *words):
        command, environment = ["xdotool", *map(str, words)], os.environ | {"DISPLAY": self._screen}
        return subprocess.run(
            command, env=environment, capture_output=True, text=True
        ).stdout.strip()

    def press(self, *keys):
        self._xdotool("key", "--delay", 50, *keys)

    def hold(self, key):
        """Long enough for a text field, which looks at the keys once for each picture."""
        self._xdotool("keydown", key, "sleep", 0.4, "keyup", key)

    def type(self, text):
        self._xdotool("type", "--delay", 50, text)

    def drag(self, start_px, end_px):
        self._xdotool("mousemove", *start_px, "sleep", 0.3, "mousedown", 1, "sleep", 0.6)
        self._xdotool("mousemove", *end_px, "sleep", 0.3, "mouseup", 1)

    def click(self, place_px):
        self.drag(place_px, place_px)

    def shows_in_title(self, text):
        return until(lambda: text in self._xdotool("getwindowname", self._window), 60)

    def picture(self):
        """Once it has come to rest."""
        last = None
        while not np.array_equal(
            last, last := np.array(ImageGrab.grab(SCENE_PX, xdisplay=self._screen))
        ):
            time.sleep(0.8)
        return last


@pytest.fixture
def viewing(screen, workspace):
    @contextmanager
    def viewer(*arguments):
        with subprocess.Popen(
            [PROGRAM, "-w", workspace.root, "review", *arguments],
            env=os.environ | {"DISPLAY": screen},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                yield Viewer(screen, process)
                assert (process.communicate(timeout=60), process.returncode) == ((b"", b""), 0)
            finally:
                process.kill()

    return viewer


def count_of(colour, picture):
    return (np.abs(picture.astype(int) - colour).max(2) < 25).sum()


def run(workspace, *arguments, **environment):
    environment = {k: v for k, v in os.environ.items() if k != "DISPLAY"} | environment
    command = [PROGRAM, "-w", workspace.root, "review", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_reviewer_fixes_a_real_frame_with_keys_and_clicks(viewing, workspace, kitti):
    scans = kitti / "training" / "velodyne"
    workspace.add(scans / "000008.bin", scans / "000011.bin", labelled=True)
    store = Store.open(workspace.root)
    frame = frames.named(store, "000008").id
    before = workspace.labels(frame)

    with viewing("000008") as viewer:
        until(lambda: count_of((34, 197, 94), viewer.picture()) > 500, 60)  # the cars' green
        assert len(np.unique(viewer.picture().reshape(-1, 3), axis=0)) > 100
        viewer.press(
            "Right", "Right", "t", "Escape"
        )  # box 2 from above, with its front to the right
        assert count_of((255, 255, 255), viewer.picture()) < 300
        viewer.click(MIDDLE_PX)
        until(lambda: count_of((255, 255, 255), viewer.picture()) > 1000, 30)
        viewer.drag(MIDDLE_PX, (MIDDLE_PX[0] + 50, MIDDLE_PX[1]))
        viewer.shows_in_title("000008 *")
        viewer.press("r", "r", "shift+a", "x", "Delete", "ctrl+z", "3")

        viewer.press("ctrl+q")  # it asks, and Escape stays
        viewer.picture()
        viewer.press("Escape")
        viewer.picture()
        assert viewer.process.poll() is None
        assert workspace.labels(frame) == before
        viewer.press("n")
        viewer.picture()
        viewer.press("s")
        viewer.shows_in_title("000011 (2 of 2)")

        viewer.press("ctrl+b")
        viewer.picture()
        viewer.hold("Tab")
        viewer.picture()
        viewer.type("One is missing")
        viewer.picture()
        viewer.hold("Return")
        (decision,) = until(lambda: decisions.standing(store), 30).values()
        viewer.click((100, 136))  # the list's first row
        viewer.shows_in_title("000008 (1 of 2)")
        viewer.press("ctrl+q")

    assert (decision.kind, decision.note) == ("back", "One is missing")
    (first_id, first), (_, saved) = labels.history(store, frame).items()
    assert (saved.based_on, saved.is_reviewed, saved.region) == (first_id, True, first.region)
    assert saved.boxes[[0, 2, 3, 4, 5]] == before[[0, 2, 3, 4, 5]]
    assert saved.boxes.labels[1] == "Cyclist"
    x, y, z, length, width, height, yaw = before.geometry[1]
    ahead_m = 50 * 2.2 * length / 840  # the picture is 2.2 lengths wide
    moved = [x + ahead_m * np.cos(yaw), y + ahead_m * np.sin(yaw), z + 0.1]
    assert_same_boxes(
        saved.boxes.geometry[1], [*moved, length, width + 0.05, height, yaw + np.pi], 0.02
    )


def test_a_frame_without_detections_opens_and_takes_a_clicked_box(viewing, workspace, kitti):
    workspace.add(kitti / "training" / "velodyne" / "000008.bin")
    with viewing() as viewer:
        # On a busy machine, a picture that has not been drawn yet is at rest too.
        until(lambda: len(np.unique(viewer.picture().reshape(-1, 3), axis=0)) > 100, 60)
        from_above = viewer.picture()
        viewer.press("i", "m")
        until(lambda: not np.array_equal(viewer.picture(), from_above), 60)
        viewer.click((660, 300))  # from the sensor, the car ahead on the left
        viewer.shows_in_title("*")
        viewer.press("ctrl+q")
        viewer.picture()
        viewer.press("s")
    boxes = workspace.labels(frames.named(Store.open(workspace.root), "000008").id)
    assert boxes.labels.tolist() == ["Car"]
    np.testing.assert_allclose(boxes.geometry[0, :2], [8.15, 1.19], atol=0.4)


def test_a_screenshot_needs_no_display(workspace, kitti, tmp_path):
    workspace.add(kitti / "training" / "velodyne" / "000008.bin")
    workspace.score()
    done = run(workspace, "--screenshot", tmp_path / "new" / "out.png")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == f"Wrote 000008 to {tmp_path / 'new' / 'out.png'}\n"
    scene = np.array(Image.open(tmp_path / "new" / "out.png"))[:860, :1140]
    assert count_of((34, 197, 94), scene) > 1000
    assert count_of((230, 159, 0), scene) > 100  # the second view's orange


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_screenshot_replaces_only_an_earlier_one(workspace, tmp_path, suffix):
    workspace.add(save(tmp_path / "a.bin", cloud()))
    Image.new("RGB", (8, 8)).save(photo := tmp_path / f"photo{suffix}")
    assert "exists already" in run(workspace, "--screenshot", photo).stderr
    assert Image.open(photo).size == (8, 8)
    for _ in range(2):
        assert run(workspace, "--screenshot", tmp_path / f"out{suffix}").returncode == 0


def test_what_the_machine_lacks_is_named(workspace, tmp_path):
    workspace.add(save(tmp_path / "a.bin", cloud()))
    picture = "--screenshot", tmp_path / "out.png"
    for error, name in (("ModuleNotFoundError", "absent"), ("ImportError", "broken")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "open3d.py").write_text(f"raise {error}('libGL.so.1')")
    for done, advice in (
        (run(workspace), "--screenshot"),
        (run(workspace, *picture, VK_ICD_FILENAMES=str(tmp_path / "none")), "mesa-vulkan-drivers"),
        (run(workspace, *picture, PYTHONPATH=str(tmp_path / "absent")), "pip install '.[viewer]'"),
        (run(workspace, *picture, PYTHONPATH=str(tmp_path / "broken")), "apt install libegl1"),
    ):
        assert done.returncode == 1
        assert advice in done.stderr
        assert "Traceback" not in done.stderr

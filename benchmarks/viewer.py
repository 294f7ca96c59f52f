"""How long a reviewer waits. It needs a display, and xdotool."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import heal_label as hl
from benchmarks.pools import inflate
from benchmarks.speed import KITTI, report, seconds


def scored_full_scans(folder):
    (scans := folder / "scans" / "velodyne").mkdir(parents=True)
    for name in ("calib", "image_2"):
        (scans.parent / name).mkdir()
    for path in (KITTI / "full_scans").iterdir():  # only three, so each also comes shifted
        for shift in range(6):
            name = f"{path.stem}-{shift}"
            (hl.read_points(path) + np.float32([shift / 100, 0, 0, 0])).tofile(
                scans / f"{name}.bin"
            )
            for kind, suffix in (("calib", "txt"), ("image_2", "png")):
                original = KITTI / "training" / kind / f"{path.stem}.{suffix}"
                (scans.parent / kind / f"{name}.{suffix}").symlink_to(original)
    workspace = hl.Workspace.init(folder / "workspace")
    workspace.add(scans, all_round=True)
    workspace.score()
    return workspace


def opening(workspace, *options):
    """From the command to a window that has its list and its first frame."""
    program = Path(sys.executable).with_name("heal-label")
    started = time.perf_counter()
    with subprocess.Popen([program, "-w", workspace.root, "review", *options]) as viewer:
        while subprocess.call(
            ["xdotool", "search", "--name", "heal-label: "], stdout=subprocess.DEVNULL
        ):
            time.sleep(0.03)
        viewer.terminate()
        return time.perf_counter() - started


def stepping(workspace):
    from heal_label.integrations.viewer.controls import Controls
    from heal_label.integrations.viewer.gui.window import Window
    from heal_label.integrations.viewer.requirements import renderer_silenced
    from heal_label.integrations.viewer.scene.display import Display
    from heal_label.integrations.viewer.session import Session
    from heal_label.workspace.listing import Filters

    controls = Controls(Session(workspace.root, workspace.pull, Filters()), Display())

    def step(key):
        started = time.monotonic()
        while time.monotonic() < started + 1:  # a reviewer looks, and the picture is drawn
            window.tick()
        return seconds(lambda: (controls.press_key(key), window.refresh()))

    with renderer_silenced():
        window = Window(controls)
        ahead, back = ([step(key) for _ in range(15)] for key in "np")
        controls.press_key("right")
        edits = [step("w") for _ in range(9)]
        window.close()
    report("Next full scan with its photo", f"{statistics.median(ahead):.3f} s", "0.2 s or less")
    report("Previous one, which is not loaded ahead", f"{statistics.median(back):.3f} s")
    report("Moving a box", f"{statistics.median(edits):.3f} s")


def main(folder):
    workspace = scored_full_scans(folder)
    inflate(workspace, 100_000)
    for options, target in (((), "2 s or less"), (("--class", "Car"), "")):
        median_s = statistics.median(opening(workspace, *options) for _ in range(5))
        report(f"review {' '.join(options)}: 100,000 frames", f"{median_s:.2f} s", target)
    stepping(workspace)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

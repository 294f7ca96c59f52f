"""Speed and memory on real KITTI frames: `make benchmark`, on an otherwise idle machine.

The frames and the `kitti` weights come from $HEAL_LABEL_REFERENCE (default ../shared).
"""

import os
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

import heal_label as hl
from heal_label.detection.detector import detect_both_views
from heal_label.loop.detectors import starter_weights

REFERENCE = Path(os.environ.get("HEAL_LABEL_REFERENCE", Path(__file__).parents[2] / "shared"))
KITTI = REFERENCE / "data" / "kitti"
SCANS = sorted((KITTI / "training" / "velodyne").glob("*.bin"))
PV_RCNN_GFLOP = 173
BASELINE_DENSE_TIMES = 2.1  # OpenPCDet with compiled CPU kernels and a tuned allocator


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def report(what, figure, target=""):
    print(f"{what:<54}{figure:>20}   {target}", flush=True)


def dense_seconds():
    """What all of PV-RCNN's arithmetic would take at this machine's best convolution rate."""
    image, kernel = (
        torch.randn(shape).to(memory_format=torch.channels_last)
        for shape in ((1, 256, 100, 88), (256, 256, 3, 3))
    )
    best = min(seconds(torch.conv2d, image, kernel, None, 1, 1) for _ in range(5))
    return PV_RCNN_GFLOP * best / (2e-9 * 100 * 88 * kernel.numel())


def full_model(checkpoint):
    detector = hl.load_detector(checkpoint, preset="kitti", device="cpu")
    detector.detect(hl.read_points(SCANS[0]))
    # Turn about, so that both see the same state of the machine.
    pairs = [(seconds(detector.detect, hl.read_points(x)), dense_seconds()) for x in SCANS[10::3]]
    frame_s, dense_s = map(statistics.median, zip(*pairs, strict=True))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    report("Dense convolution", f"{PV_RCNN_GFLOP / dense_s:.0f} GFLOP/s")
    report(f"kitti: one view, median of {len(pairs)} frames", f"{frame_s:.3f} s")
    report("kitti: share of the dense time", f"{frame_s / dense_s:.2f}", "0.52 or less")
    report(
        "kitti: speed against tuned OpenPCDet",
        f"{BASELINE_DENSE_TIMES * dense_s / frame_s:.1f}×",
        "4× or more",
    )
    report("kitti: peak memory", f"{peak_gb:.2f} GB", "under 1.5 GB")


def heal_alone(detector):
    views = [detect_both_views(detector, hl.read_points(x)) for x in SCANS[::3]]
    boxes = statistics.mean(len(first) for first, _ in views)
    for what, work, target in (
        ("HeAL", lambda pair: hl.heal_score(*pair, detector.classes).value, "under 1 ms"),
        ("HeAL explained", lambda pair: hl.heal_score(*pair, detector.classes).conflicts, ""),
    ):
        work(views[0])
        mean_ms = 1e3 * statistics.mean(seconds(work, pair) for pair in views)
        report(f"{what}: mean, {boxes:.0f} boxes a view", f"{mean_ms:.2f} ms", target)


def seconds_a_frame(workspace, epochs):
    """The median step of two frames, with their reading and pasting."""
    moments = []

    def timed(items, description):
        for item in items:
            yield item
            moments.extend([time.perf_counter()] * (description == "Training"))

    hl.Workspace.open(workspace.root, timed).train(epochs)
    return statistics.median(np.diff(moments)) / 2


def training(folder):
    workspace = hl.Workspace.init(folder / "labelled")
    workspace.add(*SCANS[::4], labelled=True)
    report("kitti-small: train", f"{seconds_a_frame(workspace, 3):.2f} s/frame", "0.3 s or less")


def full_training(folder):
    workspace = hl.Workspace.init(folder / "full", checkpoint=folder / "kitti.pth")
    workspace.add(*SCANS[:6], labelled=True)
    report("kitti: train", f"{seconds_a_frame(workspace, 2):.1f} s/frame", "4 s or less")
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    report("kitti: train, peak memory with batches of two", f"{peak_gb:.1f} GB", "4 GB or less")


def help_page():
    command = [Path(sys.executable).with_name("heal-label"), "--help"]
    runs = [seconds(subprocess.check_output, command) for _ in range(9)]
    report("heal-label --help", f"{statistics.median(runs):.2f} s", "0.3 s or less")


def main(folder):
    weights = runpy.run_path(str(REFERENCE / "pv_rcnn" / "weights.py"))["state_dict"]()
    torch.save({name: torch.from_numpy(x) for name, x in weights.items()}, folder / "kitti.pth")
    for work, place in ((full_model, folder / "kitti.pth"), (full_training, folder)):
        with ProcessPoolExecutor(1, get_context("spawn")) as alone:  # for a peak memory of its own
            alone.submit(work, place).result()
    detector = hl.load_detector(starter_weights("kitti-small"), device="cpu")
    heal_alone(detector)
    training(folder)
    help_page()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

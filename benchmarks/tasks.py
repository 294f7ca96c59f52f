"""What annotators get, and how soon: `make benchmark`, on an otherwise idle machine."""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from speed import KITTI, SCANS, report, seconds

import heal_label as hl
from heal_label.loop.assignment import prepare
from heal_label.workspace.store import Store

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import test_fitting


def fitting():
    for scene in (test_fitting.as_scanned, test_fitting.on_a_slope, test_fitting.under_a_tree):
        for split in ("train", "val"):
            ious = test_fitting.fitted_ious(KITTI, split, scene)
            what = f"fit_height: {len(ious)} {split} boxes, {scene.__name__.replace('_', ' ')}"
            report(what, f"{ious.mean():.3f}, {np.mean(ious >= 0.7):.1%}")


def pictures(folder):
    """From the frame's file to the pictures' files."""
    with_photos = [x for x in SCANS if (KITTI / f"training/image_2/{x.stem}.png").exists()]
    for what, scans in (("with a photo", with_photos), ("of a full scan", [KITTI / "full_scans"])):
        workspace = hl.Workspace.init(folder / what)
        workspace.add(*scans)
        workspace.score()
        store = Store.open(workspace.root)
        with store.exclusive():
            runs = [seconds(prepare, store, x.frame) for x in workspace.queue() * 5]
        report(
            f"All pictures of a task {what}", f"{statistics.median(runs):.3f} s", "0.15 s or less"
        )


if __name__ == "__main__":
    fitting()
    with tempfile.TemporaryDirectory() as scratch:
        pictures(Path(scratch))

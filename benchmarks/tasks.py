"""What annotators get, and how soon: `make benchmark`, on an otherwise idle machine."""

import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np

import heal_label as hl
from benchmarks.speed import KITTI, SCANS, report, seconds
from heal_label.integrations.label_studio import server
from heal_label.integrations.label_studio.connection import connect
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.loop.reports import Pulled
from heal_label.loop.tasks import project, push
from heal_label.loop.tasks.preparation import prepare
from heal_label.loop.tasks.pull import pull
from heal_label.workspace.store import Store
from tests.support import accuracy


def fitting():
    for scene in (accuracy.as_scanned, accuracy.on_a_slope, accuracy.under_a_tree):
        for split in ("train", "val"):
            ious = accuracy.fitted_ious(KITTI, split, scene)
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


def a_large_project(folder):
    """A real task, sent again and again to a workspace's own server, as `push` sends them."""
    workspace = hl.Workspace.init(folder / "large")
    workspace.add(SCANS[8])
    workspace.score()
    store = Store.open(workspace.root)
    with server.started(workspace.root) as running, store.exclusive():
        running.wait_until_ready()
        tool, first = connect(workspace.root), prepare(store, workspace.queue()[0].frame)
        project.open_for_push(store, tool, start_anew=False)
        runs = []
        for _ in range(10):
            new = [replace(first, task=replace(first.task, key=uuid4().hex)) for _ in range(1000)]
            runs.append(seconds(push._publish, store, tool, [x.task.key for x in new], [], new))
        what = f"Sending 1,000 rendered tasks of {len(first.task.boxes)} boxes"
        report(what, f"{statistics.median(runs):.1f} s", "5 s or less")

        pull(store, tool, Pulled())
        annotator, runs = StandIn(tool.client, workspace.status().project_id), []
        for _ in range(5):
            annotator.draw(annotator.next_task(), first.task.boxes)
            runs.append(
                seconds(lambda: pull(store, tool, Pulled()).labels or sys.exit("no label came"))
            )
        report(
            "A pull of one change among 10,000 tasks",
            f"{statistics.median(runs):.2f} s",
            "0.5 s or less",
        )


if __name__ == "__main__":
    fitting()
    with tempfile.TemporaryDirectory() as scratch:
        pictures(Path(scratch))
        a_large_project(Path(scratch))

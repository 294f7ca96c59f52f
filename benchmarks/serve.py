"""`serve`, as annotators and scripts meet it: `make benchmark`, on an otherwise idle machine."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

import heal_label as hl
from benchmarks.speed import KITTI, SCANS, report, seconds
from heal_label.integrations.label_studio.connection import connect
from heal_label.loop.detectors import starter_weights
from heal_label.rendering.view import BevView
from tests.support.accuracy import clicked_ious, clicks
from tests.support.samples import until


def accuracy():
    starter = hl.load_detector(starter_weights("kitti-small"), device="cpu")
    for split in ("train", "val"):
        for label, min_points, iou in (
            ("Car", 30, 0.7),
            ("Pedestrian", 5, 0.25),
            ("Cyclist", 5, 0.25),
        ):
            cases = list(clicks(KITTI, split, label, min_points))
            shares = (np.mean(clicked_ious(cases, x, label) >= iou) for x in (starter, None))
            what = f"One click, {len(cases)} {split} {label}s at {iou}: starter weights, no model"
            report(what, ", ".join(f"{x:.0%}" for x in shares), "75% or more" * (label == "Car"))


def uploads(workspace, http):
    def until_queued(scans):
        before = workspace.status().frames["queued"]
        for scan in scans:
            http.put(f"/frames/{scan.parent.name}/{scan.name}", content=scan.read_bytes())
        sent_s.append(time.perf_counter() - started)
        until(lambda: workspace.status().frames["queued"] == before + len(scans))

    for what, scans in (
        ("the first scan", SCANS[:1]),
        ("one full scan", sorted((KITTI / "full_scans").iterdir())[:1]),
        ("98 scans", SCANS[1:99]),
    ):
        sent_s, started = [], time.perf_counter()
        total_s = seconds(until_queued, scans)
        report(
            f"Uploading {what}: until accepted, until queued", f"{sent_s[0]:.2f} s, {total_s:.1f} s"
        )


def click_times(workspace, what):
    """Through Label Studio, as the editor asks."""
    client, project = connect(workspace.root).client, workspace.status().project_id
    (backend,) = until(lambda: client.json("GET", "api/ml/", params={"project": project}))
    ids = [x.task_id for x in workspace.queue() if x.task_id]
    tasks = {x["data"]["name"]: x for x in client.chosen_tasks(project, "id,data", ids)}

    def click(task, xy_m):
        view = BevView(**task["data"]["view"])
        x, y = view.to_pixels(xy_m) / view.size_px * 100
        context = {"result": [{"from_name": "click", "value": {"x": x, "y": y}}]}
        path = f"api/ml/{backend['id']}/interactive-annotating"
        assert "data" in client.json("POST", path, json={"task": task["id"], "context": context})

    runs = [seconds(click, tasks[x], xy) for x, *_, xy in clicks(KITTI, "val") if x in tasks]
    median, slow = np.quantile(runs, [0.5, 0.95])
    report(
        f"{len(runs)} clicks {what}: median, 95%", f"{median:.2f} s, {slow:.2f} s", "0.3 s or less"
    )


def timings(workspace, url):
    auth = "", (workspace.root / "serve/secret").read_text()
    with httpx.Client(base_url=url, auth=auth, trust_env=False) as http:
        until(lambda: http.get("/state").json()["project_url"])
        uploads(workspace, http)
        click_times(workspace, "with no job")
        workspace.add(KITTI, ids=KITTI / "ImageSets/train.txt", labelled=True)
        until(lambda: (http.get("/state").json()["job"] or {}).get("done", 0) > 2)
        click_times(workspace, "during a training")


if __name__ == "__main__":
    accuracy()
    with tempfile.TemporaryDirectory() as scratch:
        served = hl.Workspace.init(scratch)
        command = [Path(sys.executable).with_name("heal-label"), "-w", scratch, "serve"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                lines = (re.match(r"Uploads +(\S+)", x) for x in process.stdout)
                timings(served, next(filter(None, lines))[1])
            finally:
                process.terminate()

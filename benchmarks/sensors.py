"""What the preset `auto` pre-annotates in the scans of other sensors, with no labels given."""

import json
import tempfile
from pathlib import Path

import numpy as np

import heal_label as hl
from benchmarks.speed import REFERENCE, report
from heal_label.formats.labels import sustechpoints
from heal_label.geometry.overlap import iou_bev, points_in_boxes
from heal_label.geometry.transforms import applied
from heal_label.loop.tasks.preparation import prepare
from heal_label.workspace.records import frames
from heal_label.workspace.store import Store

ZOO = REFERENCE / "data" / "zoo"


def nuscenes_cars():
    info = json.loads((ZOO / "nuscenes/boxes_mmdet3d_info.json").read_text())
    boxes = info["data_list"][0]["instances"]
    return np.array([x["bbox_3d"] for x in boxes if x["bbox_label_3d"] == 0])


def sustechpoints_cars():
    path = ZOO / "sustechpoints/label/000950.json"
    labels = sustechpoints.read(json.loads(path.read_text()), path)
    return labels.cuboids.upright().of_classes(["Car"]).geometry


def pre_annotate(folder, sensor, cars):
    workspace = hl.Workspace.init(folder / sensor, "auto")
    reach_m = workspace.add(ZOO / sensor).reach_m
    workspace.score()
    with (store := Store.open(workspace.root)).exclusive():
        task = prepare(store, workspace.queue()[0].frame).task
    quadrants = len(np.unique(task.boxes.geometry[:, :2] > 0, axis=0))
    report(f"{sensor}, ±{reach_m} m: boxes, quadrants", f"{len(task.boxes)}, {quadrants}")
    if cars is not None:
        frame = frames.get(store, task.frame)
        cars = np.column_stack([applied(frame.placement, cars[:, :3]), cars[:, 3:]])
        is_seen = points_in_boxes(frames.load_points(store, frame), cars).sum(1) >= 5
        cars, found = cars[is_seen & task.region.contains(cars)], task.boxes.of_classes(["Car"])
        hits = (iou_bev(cars, found.geometry) >= 0.5).any(1).sum()
        report(
            f"{sensor}: cars found at BEV IoU 0.5, by {len(found)} boxes", f"{hits} of {len(cars)}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pre_annotate(Path(scratch), "nuscenes", nuscenes_cars())
        pre_annotate(Path(scratch), "sustechpoints", sustechpoints_cars())
        pre_annotate(Path(scratch), "argoverse2", None)

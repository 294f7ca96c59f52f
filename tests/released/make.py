"""Stores a workspace for test_released.py. Run it with the Python of the release itself.

    python tests/released/make.py tests/released/format-N

It writes format-N.tar.xz, and format-N.json with what that release says of the workspace. The
scenes are synthetic, and a program submits their labels.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import heal_label as hl

THINNING = 8


def described(workspace):
    """Through the public API alone."""
    names = [f"{x:06}" for x in range(8)]
    answers = {
        "status": workspace.status(),
        "queue": workspace.queue(),
        "models": workspace.models(),
        "labels": {x: (boxes := workspace.labels(x)) and boxes.to_dict() for x in names},
    }
    return json.loads(json.dumps(answers, default=asdict))


def small_model(path):
    """The starter weights would make the archive ten times as large."""
    from heal_label.detection.pv_rcnn.config import Config
    from heal_label.detection.pv_rcnn.detector import PvRcnn
    from heal_label.synthetic.street import CAMERA_HALF_ANGLE_RAD, street_scene
    from heal_label.training.config import TrainConfig
    from heal_label.training.dataset import Dataset
    from heal_label.training.trainer import trained

    narrow = dict.fromkeys(["bev_channels", "bev_out_channels"], (16, 16))
    narrow |= {"sparse_channels": (16,) * 4, "sparse_out_channels": 16, "bev_depths": (1, 1)}
    config = Config.preset("kitti-small").model_copy(update=narrow | {"head_channels": 16})
    scenes = [street_scene([3, x], CAMERA_HALF_ANGLE_RAD) for x in range(8)]
    dataset = Dataset([replace(x, points=x.points[::THINNING]) for x in scenes])
    trained(PvRcnn.untrained(config, 0, "cpu"), dataset, TrainConfig(100, 0.01)).save(path)
    return path


def make(root):
    from heal_label.integrations.label_studio import server
    from heal_label.integrations.label_studio.connection import connect
    from heal_label.integrations.label_studio.stand_in import StandIn
    from heal_label.synthetic.recording import Recording

    workspace = hl.Workspace.init(root, checkpoint=small_model(root.with_name("small.safetensors")))
    (recording := Recording(root / "scenes", series=3, length=8)).write()
    scans = sorted((root / "scenes" / "velodyne").iterdir())
    for scan in scans:
        hl.read_points(scan)[::THINNING].tofile(scan)
    workspace.add(scans[0], labelled=True, split="val")
    workspace.add(scans[1], labelled=True)
    workspace.add(*scans[2:])
    with server.started(root) as running:
        running.wait_until_ready()
        workspace.push(1, sparse=2)
        annotator = StandIn(connect(root).client, workspace.status().project_id)
        annotator.submit(task := annotator.next_task(), task["predictions"][0]["result"])
        workspace.push(2)
        annotator.draw(task := annotator.next_task(), recording.boxes(task["data"]["name"]))
        workspace.pull()
        workspace.correct(task["data"]["name"], workspace.labels(task["data"]["name"])[1:])
        workspace.decide(workspace.queue()[-1].frame, "never")
        workspace.cycle(2, epochs=2)
    for folder in ("label-studio", "pictures"):  # large, and the one holds a password
        shutil.rmtree(root / folder)
    return described(workspace) | {"evaluation": workspace.evaluate()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        answers = make(Path(scratch, "workspace"))
        shutil.make_archive(sys.argv[1], "xztar", scratch, "workspace")
    Path(f"{sys.argv[1]}.json").write_text(json.dumps(answers) + "\n")

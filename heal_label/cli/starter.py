"""Trains the starter weights, on synthetic scenes alone: `make starter-weights`."""

from pathlib import Path

import click
import torch

from heal_label.cli.terminal import show_progress
from heal_label.detection.pv_rcnn import checkpoint
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.detector import PvRcnn
from heal_label.lazy import LazySequence
from heal_label.synthetic.street import CAMERA_HALF_ANGLE_RAD, street_scene
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.trainer import trained_pv_rcnn

STARTER_SERIES = 0
"""The first number of each training scene's seed. Any other series is unseen."""


@click.command()
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scenes", default=6400, show_default=True, help="Each is seen once.")
def main(out: Path, scenes: int) -> None:
    """Train kitti-small from scratch and write it to OUT."""
    samples = LazySequence(
        lambda index: street_scene([STARTER_SERIES, index], CAMERA_HALF_ANGLE_RAD), range(scenes)
    )
    untrained = PvRcnn.untrained(Config.preset("kitti-small"), seed=0)
    detector = trained_pv_rcnn(
        untrained, Dataset(samples), TrainConfig(epochs=1, learning_rate=0.005), show_progress
    )
    checkpoint.save(detector.network, out, torch.float16)


if __name__ == "__main__":
    main()

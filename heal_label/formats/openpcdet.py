"""OpenPCDet's custom data set: `points/`, `labels/` and `ImageSets/`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heal_label.arrays import Points
from heal_label.geometry.boxes import Boxes


def write_frame(folder: Path, name: str, points: Points, boxes: Boxes) -> None:
    (folder / "points").mkdir(parents=True, exist_ok=True)
    np.save(folder / "points" / f"{name}.npy", points)
    lines = [
        " ".join([*(f"{value:.4f}" for value in box), "_".join(label.split())])
        for box, label in zip(boxes.geometry, boxes.labels, strict=True)
    ]
    _write_lines(folder / "labels" / f"{name}.txt", lines)


def write_split(folder: Path, split: str, names: Sequence[str]) -> None:
    _write_lines(folder / "ImageSets" / f"{split}.txt", names)


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")

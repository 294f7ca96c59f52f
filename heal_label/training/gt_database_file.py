"""A file of labelled objects for training to paste. The format is in docs/training.md."""

import io
from pathlib import Path

import numpy as np

from heal_label.detection.sample import MIN_POINTS
from heal_label.formats import limits
from heal_label.formats.files import parsing, read_bytes
from heal_label.geometry.boxes import Boxes
from heal_label.training.gt_sampling import GtDatabase


def read_bank(path: Path) -> GtDatabase:
    content = io.BytesIO(read_bytes(path, limits.COLLECTION_BYTES))
    with parsing(path, "a bank of objects"), np.load(content) as arrays:
        boxes, counts = Boxes(arrays["box"], arrays["name"]), arrays["count"]
        offsets_m = np.cumsum(arrays["xyz_cm_delta"], axis=1).T / 100
        xyz_m = offsets_m + np.repeat(boxes.geometry[:, :3], counts, axis=0)
        values = np.column_stack([xyz_m, arrays["intensity_percent"] / 100])
        points = np.split(np.asarray_chkfinite(values, np.float32), np.cumsum(counts)[:-1])
    usable = np.flatnonzero(counts >= MIN_POINTS)
    return GtDatabase(boxes[usable], [points[row] for row in usable])

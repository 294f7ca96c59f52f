"""A run's model against the validation frames, which the run itself never has."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heal_label.detection.detector import Detector
from heal_label.detection.sample import Sample
from heal_label.evaluation.average_precision import Evaluation
from heal_label.evaluation.kitti_protocol import evaluate_kitti
from heal_label.formats.labels import kitti
from heal_label.formats.labels.records import Outgoing
from heal_label.formats.text import write_lines
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.cuboids import Cuboids
from heal_label.progress import Progress
from heal_label.workspace.records import cameras, frames, labels
from heal_label.workspace.store import Store

type _KittiAps = dict[str, list[float | None]]


def judge(
    source: Store, ids: Sequence[int], detector: Detector, progress: Progress
) -> tuple[Evaluation, _KittiAps | None]:
    found = list[Boxes]()

    def detected(id_: int) -> tuple[Sample, Boxes]:
        found.append(detector.detect((sample := labels.sample(source, id_)).points))
        return sample, found[-1]

    evaluation = Evaluation(map(detected, progress(ids, "Evaluating")), source.settings.classes)
    return evaluation, _by_kittis_protocol(source, ids, found)


def _by_kittis_protocol(
    source: Store, ids: Sequence[int], found: Sequence[Boxes]
) -> _KittiAps | None:
    with tempfile.TemporaryDirectory() as scratch:
        truth, results = Path(scratch, "labels"), Path(scratch, "results")
        no_points = np.empty((0, 4))
        for id_, boxes in zip(ids, found, strict=True):
            label = labels.get(source, id_)
            camera = cameras.placed(source, frames.get(source, label.frame))
            if not (label.image_notes and camera):
                return None
            true = Outgoing("", no_points, Cuboids.of(label.boxes), image_notes=label.image_notes)
            write_lines(truth / f"{id_}.txt", list(kitti.lines(true, camera)))
            ours = Outgoing("", no_points, Cuboids.of(boxes), True)
            write_lines(results / f"{id_}.txt", list(kitti.lines(ours, camera)))
        table = {name: x["3d"]["R40"] for name, x in evaluate_kitti(truth, results).items()}
    return table if any(x is not None for row in table.values() for x in row) else None

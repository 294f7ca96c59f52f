"""What the strategies read of each frame, as arrays that load without parsing."""

from functools import partial

import numpy as np
import safetensors.numpy

from heal_label.arrays import Floats
from heal_label.detection.detector import ModelFeatures
from heal_label.selection.evidence import Evidence
from heal_label.workspace.records import scores
from heal_label.workspace.records.score_versions import current_scorer
from heal_label.workspace.store import Store

_OF_BOXES = "doubts", "counts", "class_ids", "densities"


def save(store: Store, evidence: Evidence) -> None:
    arrays = {x: getattr(evidence, x) for x in _OF_BOXES}
    arrays |= vars(evidence.insight) if evidence.insight else {}
    packed = safetensors.numpy.save({k: np.atleast_1d(np.float32(v)) for k, v in arrays.items()})
    store._db.execute(
        "REPLACE INTO evidence VALUES (?, ?, ?)", [evidence.frame, evidence.heal, packed]
    )


def get(store: Store, frame_id: str) -> Evidence:
    query = "SELECT heal, arrays FROM evidence WHERE frame = ?"
    heal, packed = store._db.execute(query, [frame_id]).fetchone()
    arrays, insight = safetensors.numpy.load(packed), None
    if "embedding" in arrays:
        entropy, variance = (float(arrays[x][0]) for x in ("entropy", "variance"))
        insight = ModelFeatures(entropy, variance, arrays["embedding"], arrays["gradient"])
    doubts, counts, class_ids, densities = (arrays[x] for x in _OF_BOXES)
    views = partial(scores.detections, store, frame_id)
    return Evidence(frame_id, heal, doubts, counts, class_ids, densities, insight, views)


def most_conflicted(store: Store, count: int) -> list[str]:
    """Of the frames that have a current score and no label."""
    rows = store._db.execute(
        """SELECT id FROM frame_states JOIN scores ON scores.frame = id JOIN evidence USING (frame)
        WHERE state IN ('pool', 'queued') AND scorer = ? ORDER BY heal DESC LIMIT ?""",
        [current_scorer(store), count],
    )
    return [frame for (frame,) in rows]


def save_signature(store: Store, frame_id: str, signature: Floats) -> None:
    store._db.execute("REPLACE INTO signatures VALUES (?, ?)", [frame_id, signature.tobytes()])


def find_signature(store: Store, frame_id: str) -> Floats | None:
    row = store._db.execute(
        "SELECT signature FROM signatures WHERE frame = ?", [frame_id]
    ).fetchone()
    return None if row is None else np.frombuffer(row[0], np.float32)

"""The models of a workspace, each with what it was trained on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heal_label.detection.detector import Detector
from heal_label.geometry.region import Region
from heal_label.workspace.columns import region_from, region_text
from heal_label.workspace.overview import DETECTIONS_FACT
from heal_label.workspace.store import Store


@dataclass(frozen=True)
class Model:
    id: int
    round: int
    path: str
    region: Region
    second_view: str


def current(store: Store) -> Model | None:
    row = store.db.execute("SELECT * FROM models ORDER BY id DESC LIMIT 1").fetchone()
    if row is None:
        return None
    region = region_from(row["region"])
    return Model(row["id"], row["round"], row["path"], region, row["second_view"])


def frames_trained_on(store: Store) -> set[str]:
    rows = store.db.execute(
        """SELECT DISTINCT frame FROM revisions
        WHERE id IN (SELECT value FROM models, json_each(models.revisions))"""
    )
    return {frame for (frame,) in rows}


def forget_all(store: Store) -> None:
    with store.db:
        store.db.execute("DELETE FROM scorers")
        store.db.execute("DELETE FROM models")


def add(
    store: Store,
    detector: Detector,
    round_number: int,
    origin: str,
    recipe: Mapping[str, object] | None = None,
    revisions: Sequence[int] = (),
) -> str:
    """Save a detector as the current model, and return its path."""
    path = f"models/round-{round_number}.safetensors"
    with store.new_file(path) as file:
        detector.save(file)
    settings = json.dumps({**store.settings.model_dump(), "recipe": recipe})
    region, view = region_text(detector.region), detector.second_view.value
    with store.db:
        store.db.execute(
            """INSERT INTO models (round, path, origin, region, second_view, settings, revisions)
            VALUES (?, ?, ?, ?, ?, ?, ?)""",
            [round_number, path, origin, region, view, settings, json.dumps(revisions)],
        )
        store.set_fact(DETECTIONS_FACT, None)
    return path

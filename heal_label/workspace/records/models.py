"""The models of a workspace, each with what it was trained on and how it did."""

import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from heal_label.errors import HealLabelError
from heal_label.geometry.region import Region
from heal_label.workspace.columns import region_from, region_text
from heal_label.workspace.store import Store

if TYPE_CHECKING:
    from heal_label.detection.detector import Detector
    from heal_label.evaluation.average_precision import AveragePrecisions, Evaluation

UNLABELLED = "unlabelled_frames"
"""The key of a training's settings that lists the frames which its teacher has mined."""
_REPLACES = "replaces_round"


@dataclass(frozen=True)
class Metrics:
    """On the validation frames, as they were when the model was last compared with another."""

    frames: int
    mean_ap: float | None
    average_precisions: AveragePrecisions
    gain: float | None = None
    """In mean AP, over the model that it was to replace, and on the frames of that time."""

    @staticmethod
    def of(evaluation: Evaluation, before: Evaluation | None = None) -> Metrics:
        mean_ap = None if math.isnan(mean := evaluation.mean_ap()) else mean
        gain = mean - before.mean_ap() if before and mean_ap is not None else None
        return Metrics(evaluation.frame_count, mean_ap, evaluation.average_precisions(), gain)


@dataclass(frozen=True)
class Model:
    round: int
    path: str
    is_current: bool
    origin: str
    frames: int
    created_at: str
    objection: str | None
    """Why it was not promoted after its training."""
    metrics: Metrics | None
    region: Region
    second_view: str


def current(store: Store) -> Model | None:
    return next(iter(_where(store, "is_current")), None)


def first(store: Store) -> Model | None:
    """The one that `init` was given, if any."""
    return next(iter(_where(store, "round = 0")), None)


def every(store: Store) -> list[Model]:
    return _where(store, "TRUE")


def lineage(store: Store) -> list[Model]:
    """The current model, after the one that was current at its training, and so on back."""
    by_round, line = {x.round: x for x in every(store)}, list[Model]()
    query = "SELECT round, json_extract(settings, ?) FROM models"
    recorded, model = dict(store._db.execute(query, [f"$.{_REPLACES}"])), current(store)
    while model:
        line.insert(0, model)
        earlier = [x for x in by_round.values() if x.round < model.round]
        model = by_round.get(recorded[model.round]) or _likeliest_replaced(model, earlier)
    return line


def _likeliest_replaced(model: Model, earlier: Sequence[Model]) -> Model | None:
    """For a model from before that was recorded. Its origin tells, unless it was a restart."""
    if tuned := [x for x in earlier if x.path == model.origin and x.round]:
        return tuned[0]
    compared: list[Model] = []
    if (own := model.metrics) and own.mean_ap is not None and own.gain is not None:
        before = own.mean_ap - own.gain
        compared = [
            x for x in earlier if x.metrics and math.isclose(x.metrics.mean_ap or 0, before)
        ]
    return next(reversed(compared or [x for x in earlier if not x.objection]), None)


def of_round(store: Store, round_number: int) -> Model:
    for model in every(store):
        if model.round == round_number:
            return model
    raise HealLabelError(f"There is no model of round {round_number}. See `heal-label models`.")


def next_round(store: Store) -> int:
    return int(store._db.execute("SELECT COALESCE(MAX(round), 0) + 1 FROM models").fetchone()[0])


def revisions_of(store: Store, model: Model | None) -> list[int]:
    """The labels that it has learnt."""
    query = "SELECT value FROM models, json_each(revisions) WHERE round = ?"
    return [id_ for (id_,) in store._db.execute(query, [model and model.round])]


def frames_trained_on(store: Store) -> set[str]:
    rows = store._db.execute(
        """SELECT DISTINCT frame FROM revisions
        WHERE id IN (SELECT value FROM models, json_each(models.revisions))
        UNION SELECT value FROM models, json_each(settings, ?)""",
        [f"$.recipe.{UNLABELLED}"],
    )
    return {frame for (frame,) in rows}


def forget_all(store: Store) -> None:
    with store._db:
        store._db.execute("DELETE FROM audits")
        store._db.execute("DELETE FROM scorers")
        store._db.execute("DELETE FROM models")


def add(
    store: Store,
    detector: Detector,
    round_number: int,
    origin: str,
    train_config: Mapping[str, object] | None = None,
    revisions: Sequence[int] = (),
    metrics: Metrics | None = None,
    objection: str | None = None,
) -> str:
    """Save a detector, as the current model unless there is an objection. Returns its path."""
    path = f"models/round-{round_number}.safetensors"
    with store.new_file(path) as file:
        detector.save(file)
    replaced = current(store)
    made_with = {"recipe": train_config, _REPLACES: replaced and replaced.round}
    row = {
        "round": round_number,
        "path": path,
        "origin": origin,
        "region": region_text(detector.region),
        "second_view": detector.second_view.value,
        "settings": json.dumps(store.settings.model_dump() | made_with),
        "revisions": json.dumps(revisions),
        "metrics": metrics and json.dumps(asdict(metrics)),
        "objection": objection,
    }
    with store._db:
        store._insert("models", row)
        store.state.imported_detections = None  # our own model scores again, be it this or the last
        if not objection:
            make_current(store, round_number)
    return path


def make_current(store: Store, round_number: int) -> None:
    store._db.execute("UPDATE models SET is_current = (round = ?)", [round_number])
    store.state.imported_detections = None


def set_metrics(store: Store, model: Model, metrics: Metrics) -> None:
    with store._db:
        query = "UPDATE models SET metrics = ? WHERE round = ?"
        renewed = replace(metrics, gain=model.metrics.gain if model.metrics else None)
        store._db.execute(query, [json.dumps(asdict(renewed)), model.round])


def _where(store: Store, condition: str) -> list[Model]:
    rows = store._db.execute(
        f"""SELECT round, path, is_current, origin, json_array_length(revisions) AS frames,
        created_at, objection, metrics, region, second_view
        FROM models WHERE {condition} ORDER BY round"""
    )
    return list(map(_from_row, rows))


def _from_row(row: sqlite3.Row) -> Model:
    columns = dict(row)
    columns["is_current"], columns["region"] = bool(row["is_current"]), region_from(row["region"])
    columns["metrics"] = row["metrics"] and Metrics(**json.loads(row["metrics"]))
    return Model(**columns)

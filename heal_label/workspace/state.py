"""Where the loop stands between commands: the single values in the table `facts`, each typed."""

import json
import sqlite3
from typing import Any, TypedDict


class DetectionFiles(TypedDict):
    """Another detector's boxes of both views."""

    first: str
    second: str
    second_view: str
    label_format: str | None
    class_map: dict[str, str]
    token: str
    """New at each import, so that the scores of the last one go stale."""


class ShownConfidences(TypedDict):
    """How sure a round's model must be of a box for it to be shown to annotators."""

    round: int
    frames: int
    """The number of validation frames that they were measured on."""
    least: dict[str, float]


class UnfinishedTraining(TypedDict):
    plan: str
    revisions: list[int]
    unlabelled: list[str]


class _Fact[Value]:
    """One row, as JSON. Setting it is part of the transaction that is open."""

    def __init__(self, name: str, default: Value) -> None:
        self._name, self._default = name, default

    def __get__(self, state: State, owner: type) -> Value:
        row = state._db.execute("SELECT value FROM facts WHERE name = ?", [self._name]).fetchone()
        stored: Value | None = row and json.loads(row["value"])
        return self._default if stored is None else stored

    def __set__(self, state: State, value: Value) -> None:
        upsert = "INSERT INTO facts VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
        state._db.execute(upsert, [self._name, json.dumps(value)])


class State:
    # The model
    reach_m = _Fact[int | None]("reach_m", None)
    """How far the preset `auto` has found the sensor to see."""
    untrained_classes = _Fact[list[str]]("untrained_classes", [])
    """Those that the first model was not made for."""
    unfinished_training = _Fact[UnfinishedTraining | None]("unfinished_training", None)
    thresholds = _Fact[ShownConfidences | None]("least_confidences", None)
    imported_detections = _Fact[DetectionFiles | None]("detections", None)
    """While there are any, they take the place of the model's."""

    # The order of the frames. It is current where it equals `ranking_key`.
    scored_by = _Fact[str | None]("scored_by", None)
    """The key that has been over the pool, within its budget, since frames were last added."""
    ranked_by = _Fact[str | None]("ranked_by", None)
    """The key whose order the annotators' queue has."""
    has_new_decisions = _Fact[bool]("has_new_decisions", False)
    """A reviewer has decided something that no `push` has acted on yet."""

    # The project in the annotation tool
    project = _Fact[dict[str, Any] | None]("project", None)
    project_token = _Fact[str | None]("project_token", None)
    """Marks a project while it is being made, so that a retry finds it."""
    project_page = _Fact[list[object] | None]("project_page", None)
    """All that its labelling page was made from."""
    prediction_version = _Fact[str | None]("ranking", None)
    """The one by which it serves its tasks."""
    listed_all_at_s = _Fact[float]("listed_all_at", 0)
    """When a pull last looked at every task."""

    # Validation frames
    considered_for_validation = _Fact[int]("considered_for_validation", 0)
    """The row of the last frame that has had its chance."""
    reservation = _Fact[dict[str, Any] | None]("reservation", None)

    exported_as_partial = _Fact[list[str] | None]("exported_as_partial", None)
    """The frames whose label was partial when it was exported. None before the first export."""

    # Simulations
    latest_simulation = _Fact[str | None]("simulation", None)
    chosen_up_to_round = _Fact[int]("chosen_up_to_round", 0)
    """In a simulation's run: the last round whose batch has been labelled."""
    protocol_data = _Fact[str | None]("protocol_data", None)
    """The data set of the paper's protocol that has made this workspace."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

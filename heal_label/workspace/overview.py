"""Where a workspace stands. Plain SQL, with no heavy import, so that it answers at once."""

import json
from dataclasses import dataclass
from enum import Enum
from functools import partial

from heal_label.workspace.records.score_versions import (
    can_score,
    current_scorer,
    needs_scoring,
    ranking_key,
    strategy_name,
)
from heal_label.workspace.store import Store


class NextStep(Enum):
    TRAIN, ADD, SCORE, PUSH, LABEL = range(5)


@dataclass(frozen=True)
class Overview:
    frames: dict[str, int]
    round: int
    model: str | None
    project_id: int | None
    strategy: str
    second_view: str | None
    detections: str | None
    """The place of the first view's, if the scores come from detections made elsewhere."""
    missing_frames: int
    """Those whose file has gone or changed. They are not among `frames`."""
    skipped_frames: list[str]
    """The names of those that left the queue, as nobody would label them. Nor are these."""
    excluded_frames: int
    """Those that a reviewer wants never sent. Nor are these."""
    partial_frames: int
    """Those that are partly labelled. Nor are these."""
    validation_frames: int
    to_score: int
    """Frames in the pool or the queue, but for those that are held out for validation."""
    scored: int
    """Of those, the ones that the current model has scored."""
    new_labels: int
    """Frames whose training label is not what the last training had: new, changed or gone."""
    untrained_classes: list[str]
    """Those that the first model was not made for, until there has been a training."""

    @property
    def can_train(self) -> bool:
        """There is something new to learn, and it is our model that scores."""
        return bool(self.new_labels) and not self.detections


@dataclass(frozen=True)
class QueueEntry:
    frame: str
    name: str
    score: float | None
    state: str
    task_id: int | None
    cause: str | None
    split: str
    """Only those of "train" are chosen by their score."""


def queue(store: Store, limit: int | None) -> list[QueueEntry]:
    rows = store._db.execute(
        """SELECT frames.id, name, value, frames.state, remote_id, cause, split
        FROM frame_states frames
        LEFT JOIN scores ON scores.frame = frames.id AND scorer = ? AND split = 'train'
        LEFT JOIN tasks ON tasks.frame = frames.id AND tasks.state IN ('waiting', 'skipped')
        WHERE frames.state IN ('pool', 'queued')
        ORDER BY frames.id NOT IN (SELECT frame FROM decisions WHERE kind = 'first'),
            value DESC NULLS LAST, rank NULLS LAST, frames.id LIMIT ?""",
        [current_scorer(store), -1 if limit is None else limit],
    )
    return [QueueEntry(*row) for row in rows]


def of(store: Store) -> Overview:
    count = partial(_count, store)
    # Counted from the small tables, since the pool may be huge.
    labelled = "frames WHERE id IN (SELECT frame FROM labels)"
    sent = "frame_states WHERE id IN (SELECT frame FROM tasks)"
    queued, skipped = (
        f"{sent} AND state = 'queued'",
        store._db.execute(f"SELECT name FROM {sent} AND state = 'skipped'").fetchall(),
    )
    partly = count("partial_labels")
    frames = {"pool": 0, "queued": count(queued), "labelled": count(labelled) - partly}
    missing = count("frame_states WHERE is_missing AND state = 'missing'")
    excluded = count("standing_decisions WHERE kind = 'never'")
    others = partly + missing + len(skipped) + excluded
    frames["pool"] = count("frames") - sum(frames.values()) - others
    elsewhere = store.state.imported_detections
    model = store._db.execute("SELECT * FROM models WHERE is_current").fetchone()
    scored = count(
        """scores WHERE scorer = ? AND frame NOT IN (SELECT frame FROM labels)
        AND frame NOT IN (SELECT frame FROM tasks WHERE state = 'given up')
        AND frame NOT IN (SELECT frame FROM decisions WHERE kind = 'never')
        AND frame NOT IN (SELECT id FROM frames WHERE is_missing UNION
            SELECT id FROM frames WHERE split != 'train')""",
        current_scorer(store),
    )
    new_labels = _new_labels(store)
    held_out = count("frame_states WHERE split != 'train' AND state IN ('pool', 'queued')")

    return Overview(
        frames=frames,
        round=model["round"] if model else 0,
        model=model["path"] if model else None,
        project_id=(store.state.project or {}).get("id"),
        strategy=strategy_name(store),
        second_view=model["second_view"] if model else None,
        detections=elsewhere["first"] if elsewhere else None,
        missing_frames=missing,
        skipped_frames=[name for (name,) in skipped],
        excluded_frames=excluded,
        partial_frames=partly,
        validation_frames=count(
            f"{labelled} AND split = 'val' AND id NOT IN (SELECT frame FROM partial_labels)"
        ),
        to_score=frames["pool"] + frames["queued"] - held_out,
        scored=scored,
        new_labels=new_labels,
        untrained_classes=store.state.untrained_classes if model and not model["round"] else [],
    )


def _new_labels(store: Store) -> int:
    """Not the current model's: a rejection or a rollback would start the same training again."""
    query = "SELECT revision FROM labels JOIN frames ON id = frame WHERE split = 'train'"
    if not (current := {revision for (revision,) in store._db.execute(query)}):
        return 0  # there is nothing to train on
    newest = store._db.execute("SELECT revisions FROM models ORDER BY id DESC LIMIT 1").fetchone()
    changed = current.symmetric_difference(json.loads(newest["revisions"]) if newest else [])
    return _count(
        store,
        "(SELECT DISTINCT frame FROM revisions WHERE id IN (SELECT value FROM json_each(?)))",
        json.dumps(list(changed)),
    )


def next_step(store: Store, now: Overview) -> NextStep:
    count, frames = partial(_count, store), now.frames
    waiting = count(
        """frame_states WHERE state = 'queued'
        AND id IN (SELECT frame FROM tasks WHERE state = 'waiting')"""
    )
    is_ranked = store.state.ranked_by == ranking_key(store)
    # The first condition lets it use the index of the held-out frames.
    in_gaps = count("frame_states WHERE split != 'train' AND split = 'gap' AND state = 'pool'")
    choice = frames["pool"] - in_gaps
    if now.can_train:
        return NextStep.TRAIN
    if not (choice or frames["queued"] or count("standing_decisions WHERE kind = 'back'")):
        return NextStep.ADD
    if can_score(store) and needs_scoring(store) and (choice or frames["queued"]):
        return NextStep.SCORE
    if (choice and not waiting) or not is_ranked or store.state.has_new_decisions:
        return NextStep.PUSH
    return NextStep.LABEL


def _count(store: Store, query: str, *parameters: object) -> int:
    return int(store._db.execute(f"SELECT COUNT(*) FROM {query}", parameters).fetchone()[0])

"""Frames that judge the models. They are set aside by chance, before any model has chosen."""

import itertools
import json
import math
import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from heal_label.formats.discovery import in_order
from heal_label.selection.orders import spread_out
from heal_label.workspace import models, scores
from heal_label.workspace.store import Store

_PERIOD, _BLOCK = 300, 10
_CONSIDERED_FACT, _RESERVATION_FACT = "considered_for_validation", "reservation"


@dataclass
class _Reservation:
    """What one `add` leaves for the next. Frames go by their ids."""

    due_in: int
    """The next block is drawn after so many more frames."""
    is_picked_over: bool = False
    """Frames have been chosen for labelling from those that came since the last block."""
    candidates: list[str] = field(default_factory=list)
    """Those that came since then. What a strategy has left over is no fair sample."""
    owed: int = 0
    """How many frames the last block lacks."""
    held: list[str] = field(default_factory=list)
    """The gap that grows at the end of a sequence, so that those frames can follow it."""
    reserved: list[str] = field(default_factory=list)


def reserve(store: Store, may_reserve: bool) -> int:
    """One block for each period of unlabelled frames, in whatever batches and sequences they come.

    Returns how many frames it has reserved.
    """
    settings, known_up_to = store.settings.validation, store.fact(_CONSIDERED_FACT) or 0
    period = max(_PERIOD, 3 * (_BLOCK + 2 * settings.gap_frames))
    state = _reservation(store, known_up_to, period)
    is_labelled = dict(
        store.db.execute(
            """SELECT id, id IN (SELECT frame FROM revisions) FROM frames WHERE rowid > ?
            ORDER BY rowid""",
            [known_up_to],
        )
    )
    before = len(state.reserved)
    if may_reserve and is_labelled:
        pool = _Pool(store, [*is_labelled, *state.candidates, *state.held])
        unlabelled = [frame for frame in is_labelled if not is_labelled[frame] and settings.share]
        _draw_blocks(state, pool, unlabelled, period, store.settings.seed)
        _set_splits(store, state, pool, is_labelled, state.reserved[before:])
    store.set_fact(
        _CONSIDERED_FACT, store.db.execute("SELECT MAX(rowid) FROM frames").fetchone()[0]
    )
    store.set_fact(_RESERVATION_FACT, vars(state))
    return len(state.reserved) - before


def _reservation(store: Store, known_up_to: int, period: int) -> _Reservation:
    if stored := store.fact(_RESERVATION_FACT):
        return _Reservation(**stored)
    # A workspace from before this record has its blocks in the sequences that have gaps.
    rows = store.db.execute(
        """SELECT id FROM frames WHERE split = 'val'
        AND sequence IN (SELECT sequence FROM frames WHERE split = 'gap')"""
    )
    if reserved := [frame for (frame,) in rows]:
        return _Reservation(period, reserved=reserved)
    return _Reservation(max(period - known_up_to, 1), is_picked_over=known_up_to > 0)


class _Pool:
    """The whole sequences of some frames, and which of their frames can still be reserved."""

    def __init__(self, store: Store, frame_ids: list[str]) -> None:
        self.gap = store.settings.validation.gap_frames
        rows = store.db.execute(
            """SELECT id, sequence, path, name, split, is_missing, id IN (
                SELECT frame FROM revisions UNION SELECT frame FROM tasks
                UNION SELECT frame FROM decisions
            ) AS is_used FROM frames WHERE sequence IN (
                SELECT sequence FROM frames WHERE id IN (SELECT value FROM json_each(?))
            )""",
            [json.dumps(frame_ids)],
        ).fetchall()
        # By name, since a recording may be added in several passes, as with a stride.
        rows.sort(key=lambda x: (x["sequence"], in_order(Path(x["path"], x["name"]))))
        groups = itertools.groupby(rows, lambda x: x["sequence"])
        self.sequences = [[x["id"] for x in group] for _, group in groups]
        self.places = {x["id"]: place for place, x in enumerate(rows)}
        self.splits = {x["id"]: x["split"] for x in rows}
        self.used = {x["id"] for x in rows if x["is_used"]} | models.frames_trained_on(store)
        self._for_training = {x for x in self.used if self.splits.get(x) == "train"}
        present = {x["id"] for x in rows if x["split"] != "val" and not x["is_missing"]}
        self.reservable = present - self.used - self.around(self._for_training)

    def around(self, frame_ids: Collection[str]) -> set[str]:
        """These frames, and those within a gap of them."""
        return {
            near
            for sequence in self.sequences
            for place, frame in enumerate(sequence)
            if frame in frame_ids
            for near in sequence[max(place - self.gap, 0) : place + self.gap + 1]
        }

    def after_the_last_used(self) -> Iterator[str]:
        """In each sequence, the gap that must stay unused before a block can begin."""
        for sequence in self.sequences:
            if used := [place for place, x in enumerate(sequence) if x in self._for_training]:
                yield from sequence[used[-1] + 1 : used[-1] + 1 + self.gap]


def _draw_blocks(state: _Reservation, pool: _Pool, new: list[str], period: int, seed: int) -> None:
    if not pool.used.isdisjoint(state.candidates):
        state.candidates, state.is_picked_over = [], True
    for frame in new:
        state.candidates.append(frame)
        state.due_in -= 1
        # Only frames to come are then a fair sample. This leaves just enough of them.
        is_due = state.due_in <= (pool.gap + _BLOCK if state.is_picked_over else 0)
        if is_due:
            state.due_in, state.owed, state.is_picked_over = state.due_in + period, _BLOCK, False
        if state.owed and (is_due or frame == new[-1]):
            free = sorted(
                pool.reservable.intersection(state.candidates), key=pool.places.__getitem__
            )
            start = 0
            if state.owed == _BLOCK <= len(free):
                start = _BLOCK * random.Random(f"{seed} {free[0]}").randrange(len(free) // _BLOCK)
            state.reserved += (block := free[start : start + state.owed])
            state.owed, state.candidates = state.owed - len(block), []


def _set_splits(
    store: Store, state: _Reservation, pool: _Pool, new: Collection[str], drawn: list[str]
) -> None:
    """Older frames keep their split unless a new block needs them, as a user may have set it."""
    held = {x for x in state.held if pool.splits.get(x) == "gap" and x not in pool.used}
    undecided = {*new, *held}
    wanted = pool.after_the_last_used() if state.owed else ()
    state.held = [x for x in wanted if x in undecided and x not in pool.used]
    near_any = pool.around({x for x in state.reserved if pool.splits.get(x) == "val"})
    gaps = pool.around(set(drawn)) | (near_any & undecided) | {*state.held}
    splits = dict.fromkeys(held, "train") | dict.fromkeys(gaps, "gap") | dict.fromkeys(drawn, "val")
    for frame, split in splits.items():
        if pool.splits[frame] not in (split, "val"):
            store.db.execute("UPDATE frames SET split = ? WHERE id = ?", [split, frame])
            scores.forget(store, frame)


def labelled_in_gaps(store: Store) -> int:
    query = "SELECT COUNT(*) FROM labels JOIN frames ON id = frame WHERE split = 'gap'"
    return int(store.db.execute(query).fetchone()[0])


def held_out(store: Store) -> set[str]:
    """The frames that no strategy may choose."""
    return {id_ for (id_,) in store.db.execute("SELECT id FROM frames WHERE split != 'train'")}


def due(store: Store, wanted: int) -> tuple[list[str], int]:
    """The reserved frames that wait, and how many of `wanted` new tasks should be of them."""
    sent, of_validation = store.db.execute(
        """SELECT COUNT(*), COUNT(*) FILTER (WHERE split = 'val') FROM frames
        WHERE id IN (SELECT frame FROM tasks WHERE state != 'gone' UNION
            SELECT frame FROM revisions WHERE task IS NOT NULL)"""
    ).fetchone()
    query = "SELECT id, state FROM frame_states WHERE split = 'val' ORDER BY sequence, position"
    waiting = [
        id_ for id_, state in spread_out(store.db.execute(query).fetchall()) if state == "pool"
    ]
    share = store.settings.validation.share
    owed = min(
        math.floor(share * (sent + wanted) + 1e-9) - of_validation, math.ceil(share * wanted)
    )
    # Once the other frames run out, they get the places that are left.
    query = "SELECT 1 FROM frame_states WHERE split = 'train' AND state = 'pool' LIMIT ?"
    return waiting, max(owed, wanted - len(store.db.execute(query, [wanted]).fetchall()))

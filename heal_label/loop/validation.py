"""Frames that judge the models. They are set aside by chance, before any model has chosen."""

import itertools
import math
import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from heal_label.formats.discovery import in_order
from heal_label.selection.orders import spread_out
from heal_label.workspace.records import frames, models, scores, splits
from heal_label.workspace.store import Store

_PERIOD, _BLOCK = 300, 10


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
    settings, known_up_to = store.settings.validation, store.state.considered_for_validation
    period = max(_PERIOD, 3 * (_BLOCK + 2 * settings.gap_frames))
    state = _reservation(store, known_up_to, period)
    is_labelled = splits.added_after(store, known_up_to)
    before = len(state.reserved)
    if may_reserve and is_labelled:
        pool = _Pool(store, [*is_labelled, *state.candidates, *state.held])
        unlabelled = [frame for frame in is_labelled if not is_labelled[frame] and settings.share]
        _draw_blocks(state, pool, unlabelled, period, store.settings.seed)
        _set_splits(store, state, pool, is_labelled, state.reserved[before:])
    store.state.considered_for_validation = splits.last_row(store)
    store.state.reservation = vars(state)
    return len(state.reserved) - before


def _reservation(store: Store, known_up_to: int, period: int) -> _Reservation:
    if stored := store.state.reservation:
        return _Reservation(**stored)
    # A workspace from before this record has its blocks in the sequences that have gaps.
    if reserved := splits.validation_beside_gaps(store):
        return _Reservation(period, reserved=reserved)
    return _Reservation(max(period - known_up_to, 1), is_picked_over=known_up_to > 0)


class _Pool:
    """The whole sequences of some frames, and which of their frames can still be reserved."""

    def __init__(self, store: Store, frame_ids: list[str]) -> None:
        self.gap = store.settings.validation.gap_frames
        rows = splits.in_sequences_of(store, frame_ids)
        # By name, since a recording may be added in several passes, as with a stride.
        rows.sort(key=lambda x: (x.sequence, in_order(Path(x.path, x.name))))
        groups = itertools.groupby(rows, lambda x: x.sequence)
        self.sequences = [[x.id for x in group] for _, group in groups]
        self.places = {x.id: place for place, x in enumerate(rows)}
        self.splits = {x.id: x.split for x in rows}
        self.used = {x.id for x in rows if x.is_used} | models.frames_trained_on(store)
        self._for_training = {x for x in self.used if self.splits.get(x) == "train"}
        present = {x.id for x in rows if x.split != "val" and not x.is_missing}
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
    changed = (
        dict.fromkeys(held, "train") | dict.fromkeys(gaps, "gap") | dict.fromkeys(drawn, "val")
    )
    for frame, split in changed.items():
        if pool.splits[frame] not in (split, "val"):
            splits.save(store, frame, split)
            scores.forget(store, frame)


def due(store: Store, wanted: int) -> tuple[list[str], int]:
    """The reserved frames that wait, and how many of `wanted` new tasks should be of them."""
    sent, of_validation = splits.sent_counts(store)
    states = frames.states_in_recording_order(store, "val")
    waiting = [frame for frame in spread_out(list(states)) if states[frame] == "pool"]
    share = store.settings.validation.share
    owed = min(
        math.floor(share * (sent + wanted) + 1e-9) - of_validation, math.ceil(share * wanted)
    )
    # Once the other frames run out, they get the places that are left.
    return waiting, max(owed, wanted - splits.left_for_training(store, wanted))

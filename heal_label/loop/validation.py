"""Frames that judge the models. They are set aside by chance, before any model has chosen."""

import itertools
import math
import random
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

from heal_label.formats.discovery import in_order
from heal_label.selection.orders import spread_out
from heal_label.workspace.store import Store

_PERIOD, _BLOCK = 300, 10
_MIN_POOL = _PERIOD
_CONSIDERED_FACT = "considered_for_validation"


def reserve(store: Store, may_reserve: bool) -> int:
    """One block in each period of a sequence, with a gap on both sides. Returns how many frames.

    Where a block lies depends on nothing but the seed and the sequence's first frame, so frames
    that come one by one are treated as if they had come at once.
    """
    settings = store.settings.validation
    count, last_row = store.db.execute("SELECT COUNT(*), MAX(rowid) FROM frames").fetchone()
    # Older frames are what a strategy has left over, and no fair sample any more.
    known_up_to = store.fact(_CONSIDERED_FACT) or 0
    store.set_fact(_CONSIDERED_FACT, last_row)
    if not (may_reserve and settings.share and count >= _MIN_POOL):
        return 0
    rows = store.db.execute(
        """SELECT id, sequence, path, name, split, rowid <= :known AS is_old,
            id IN (SELECT frame FROM revisions UNION SELECT frame FROM tasks) AS is_used
        FROM frames WHERE sequence IN (SELECT sequence FROM frames WHERE rowid > :known)
        ORDER BY sequence""",
        {"known": known_up_to},
    )
    splits: dict[str, str] = {}
    for _, group in itertools.groupby(rows, lambda x: x["sequence"]):
        # By name, since a recording may be added in several passes, as with a stride.
        sequence = sorted(group, key=lambda x: in_order(Path(x["path"], x["name"])))
        splits |= _set_aside(sequence, store.settings.seed, settings.gap_frames)
        splits |= dict.fromkeys(_amid_the_set_aside(sequence), "gap")
    store.db.executemany(
        "UPDATE frames SET split = ? WHERE id = ?", [x[::-1] for x in splits.items()]
    )
    return list(splits.values()).count("val")


def _set_aside(sequence: Sequence[sqlite3.Row], seed: int, gap: int) -> Iterator[tuple[str, str]]:
    """Frames of the split "train", each with its new one."""
    period = max(_PERIOD, 3 * (_BLOCK + 2 * gap))
    for number, part in enumerate(batched(sequence, period)):
        chance = random.Random(f"{seed} {sequence[0]['id']} {number}")
        # The first needs no gap before it, which lets a short recording be reserved as a whole.
        start = chance.randint(gap if number else 0, period - _BLOCK - gap)
        block, around = range(start, start + _BLOCK), range(start - gap, start + _BLOCK + gap)
        near = {i: x for i, x in enumerate(part) if i in around and x["split"] == "train"}
        if not any(x["is_used"] or (x["is_old"] and i in block) for i, x in near.items()):
            yield from ((x["id"], "val" if i in block else "gap") for i, x in near.items())


def _amid_the_set_aside(sequence: Sequence[sqlite3.Row]) -> Iterator[str]:
    """New frames that fall within a block or a gap of an earlier pass."""
    for _, group in itertools.groupby(sequence, lambda x: x["is_old"] and x["split"] == "train"):
        run = list(group)
        if any(x["split"] == "gap" for x in run):
            old = [index for index, x in enumerate(run) if x["is_old"]]
            yield from (x["id"] for x in run[old[0] : old[-1]] if x["split"] == "train")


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

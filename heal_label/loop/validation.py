"""Frames that judge the models. They are set aside by chance, before any model has chosen."""

import itertools
import math
import random
import sqlite3
from collections.abc import Iterator, Sequence

from heal_label.selection.first_batch import spread_out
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
        """SELECT id, sequence, position, split, rowid <= :known AS is_old,
            id IN (SELECT frame FROM revisions UNION SELECT frame FROM tasks) AS is_used
        FROM frames WHERE sequence IN (SELECT sequence FROM frames WHERE rowid > :known)
        ORDER BY sequence, position""",
        {"known": known_up_to},
    )
    splits: dict[str, str] = {}
    for _, sequence in itertools.groupby(rows, lambda x: x["sequence"]):
        splits |= _set_aside(list(sequence), store.settings.seed, settings.gap_frames)
    store.db.executemany(
        "UPDATE frames SET split = ? WHERE id = ?", [x[::-1] for x in splits.items()]
    )
    return list(splits.values()).count("val")


def _set_aside(sequence: Sequence[sqlite3.Row], seed: int, gap: int) -> Iterator[tuple[str, str]]:
    """Frames of the split "train", each with its new one."""
    period = max(_PERIOD, 3 * (_BLOCK + 2 * gap))
    for number, part in itertools.groupby(sequence, lambda x: x["position"] // period):
        chance = random.Random(f"{seed} {sequence[0]['id']} {number}")
        # The first needs no gap before it, which lets a short recording be reserved as a whole.
        start = number * period + chance.randint(gap if number else 0, period - _BLOCK - gap)
        block, around = range(start, start + _BLOCK), range(start - gap, start + _BLOCK + gap)
        near = [x for x in part if x["position"] in around and x["split"] == "train"]
        if not any(x["is_used"] or (x["is_old"] and x["position"] in block) for x in near):
            yield from ((x["id"], "val" if x["position"] in block else "gap") for x in near)


def held_out(store: Store) -> dict[str, str]:
    """The split of each frame that no strategy may choose."""
    return dict(store.db.execute("SELECT id, split FROM frames WHERE split != 'train'").fetchall())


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
    owed = math.floor(share * (sent + wanted) + 1e-9) - of_validation
    return waiting, min(max(owed, 0), math.ceil(share * wanted))

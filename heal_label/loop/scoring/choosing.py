"""Which frames of the pool are labelled next. `push` and `simulate` both ask here."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.loop import detectors
from heal_label.loop.scoring.pipeline import ScoringPipeline
from heal_label.progress import Progress
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Pool
from heal_label.selection.orders import spread_out
from heal_label.selection.pairing import pair_up
from heal_label.selection.scan_descriptor import signature
from heal_label.selection.strategies import Strategy, named
from heal_label.workspace.records import (
    evidence,
    frames,
    labels,
    models,
    score_versions,
    scores,
    tasks,
)
from heal_label.workspace.settings import MAX_QUESTIONS
from heal_label.workspace.store import Store

_MOST_KNOWN, _MOST_FRESH, _MOST_LEARNT = 2000, 1000, 20_000
_USUAL_BOXES = 10


@dataclass(frozen=True)
class Budget:
    amount: float
    is_in_boxes: bool = False
    sparse: int = 0
    """How many conflicts a task asks for, unless it is 0."""

    @staticmethod
    def of(
        store: Store, frames: int | None = None, boxes: int | None = None, sparse: int | None = None
    ) -> Budget:
        """The queue's. What is None comes from the settings."""
        queue = store.settings.queue
        if frames is not None and boxes is not None:
            raise HealLabelError("Give a budget either in frames or in boxes.")
        if not 0 <= (sparse := queue.sparse if sparse is None else sparse) <= MAX_QUESTIONS:
            raise HealLabelError(f"A sparse task asks for 1 to {MAX_QUESTIONS} conflicts.")
        if frames is None and boxes is None:
            frames, boxes = queue.size, queue.boxes or None
        return Budget((frames or 0) if boxes is None else boxes, boxes is not None, sparse)


def choose(
    store: Store,
    budget: Budget,
    problems: list[str],
    progress: Progress,
    besides: Sequence[str] = (),
    without: Collection[str] = (),
    strategy_name: str | None = None,
) -> list[str]:
    """`besides` are frames that are about to be queued. Those of `without` are not considered."""
    if budget.amount <= 0:
        return []
    strategy = named(strategy_name or score_versions.strategy_name(store))
    scorer = ScoringPipeline(store) if score_versions.can_score(store) else None
    states = frames.states_in_recording_order(store, "train")
    queued = [*besides, *(frame for frame, state in states.items() if state == "queued")]
    taken = {*without, *besides}
    free = [frame for frame, state in states.items() if state == "pool" and frame not in taken]
    batch = _empty_batch(store, budget, queued, scorer, problems)
    if scorer is None and strategy.needs_scores:
        is_free = set(free).__contains__
        batch.offer_all(list(filter(is_free, spread_out(list(states)))))
    else:
        pool = _pool(store, strategy, free, queued, scorer, problems, progress)
        strategy.choose(pool, batch)
        batch.offer_all(pool.ranked)
    return batch.filled()


def _pool(
    store: Store,
    strategy: Strategy,
    free: Sequence[str],
    queued: Sequence[str],
    scorer: ScoringPipeline | None,
    problems: list[str],
    progress: Progress,
) -> Pool:
    label_ids, known = labels.current_ids(store, "train"), list[str]()
    revisions = [labels.get(store, x) for x in label_ids[-_MOST_KNOWN:] if strategy.needs_known]
    if scorer and strategy.needs_known:
        known = [*(x.frame for x in revisions), *queued]
        problems += scorer.catch_up(known, progress)
        known = [frame for frame in known if scores.is_current(store, frame)]
    is_free = set(free).__contains__
    return Pool(
        frames=free,
        ranked=list(filter(is_free, scores.current(store, "pool"))),
        evidence=partial(evidence.get, store),
        classes=store.settings.classes,
        box_counts=labels.box_counts(store, label_ids) + tasks.waiting_box_counts(store),
        known=known,
        labels={x.frame: x.boxes for x in revisions},
        seed=store.settings.seed,
    )


def _empty_batch(
    store: Store,
    budget: Budget,
    queued: Sequence[str],
    scorer: ScoringPipeline | None,
    problems: list[str],
) -> Batch:
    usual_cost, cost_of = (
        _costs(store, scorer, budget.sparse, problems) if budget.is_in_boxes else (1, lambda _: 1)
    )
    if not store.settings.selection.distinct:
        return Batch(budget.amount, cost_of, usual_cost)
    # The scores cannot yet tell that a place is well known if the model has not learnt from it.
    learnt_up_to = max(models.revisions_of(store, models.current(store)), default=0)
    fresh, learnt = labels.frames_after_and_up_to(store, learnt_up_to)
    look = partial(signature_of, store)
    return Batch(
        budget.amount,
        cost_of,
        usual_cost,
        look,
        fresh=list(map(look, [*fresh[-_MOST_FRESH:], *queued])),
        learnt=list(map(look, [*learnt, *fresh[:-_MOST_FRESH]][-_MOST_LEARNT:])),
    )


def usual_boxes(store: Store) -> float:
    """What a frame is taken to cost while no model has seen it."""
    label_ids = labels.current_ids(store, "train", with_partial=False)[-_MOST_KNOWN:]
    return (
        max(float(labels.box_counts(store, label_ids).sum()) / len(label_ids), 1)
        if label_ids
        else _USUAL_BOXES
    )


def _costs(
    store: Store, scorer: ScoringPipeline | None, sparse: int, problems: list[str]
) -> tuple[float, Callable[[str], float]]:
    """In boxes: the usual, and each frame's. Even an empty frame takes a look."""
    usual = usual_boxes(store)

    @cache
    def cost_of(frame_id: str) -> float:
        problems.extend(scorer.catch_up([frame_id]) if scorer else [])
        if not scores.is_current(store, frame_id):
            return usual
        found = evidence.get(store, frame_id)
        if sparse:  # it asks about unlikely objects too
            return min(sparse, max(len(pair_up(*found.views())), 1))
        return max(float(found.counts.sum()), 1)

    return sparse if sparse and scorer else usual, cost_of


def signature_of(store: Store, frame_id: str) -> Floats:
    if (known := evidence.find_signature(store, frame_id)) is not None:
        return known
    frame = frames.get(store, frame_id)
    with suppress(HealLabelError):  # it is like no other, and is reported if it is chosen
        points = frames.load_points_within(store, frame, detectors.region_in(store, frame))
        with store.transaction():
            evidence.save_signature(store, frame_id, made := signature(points))
        return made
    return signature(np.empty((0, 4), np.float32))

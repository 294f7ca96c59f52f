"""What the first stage alone makes of a frame, by which the cascade picks those to score."""

import math

from heal_label.workspace.records import scores
from heal_label.workspace.records.score_versions import current_scorer, strategy_name
from heal_label.workspace.store import Store

_LEAST_QUEUES = 5  # near-duplicates are passed over, so a batch needs frames to spare


def save(store: Store, frame_id: str, scorer: int, strategy: str, value: float) -> None:
    row = [frame_id, scorer, strategy, value]
    store._db.execute("REPLACE INTO screenings VALUES (?, ?, ?, ?)", row)


def due(store: Store) -> tuple[list[str], list[str]]:
    """Of the pool's unscored frames: those still to be screened, and the best of the others."""
    unscored, settings = scores.unscored(store, "pool"), store.settings
    rows = store._db.execute(
        """SELECT id FROM frame_states JOIN screenings ON frame = id
        WHERE state = 'pool' AND split = 'train' AND scorer = ? AND strategy = ?
        ORDER BY value DESC, id""",
        [current_scorer(store), strategy_name(store)],
    )
    ranked, least = [frame for (frame,) in rows], _LEAST_QUEUES * settings.queue.size
    if not ranked and len(unscored) <= least:
        return [], unscored
    best = ranked[: max(math.ceil(settings.scoring.cascade * len(ranked)), least)]
    is_screened, is_unscored = set(ranked).__contains__, set(unscored).__contains__
    return [x for x in unscored if not is_screened(x)], list(filter(is_unscored, best))

"""Whether a new model takes the place of the current one."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from heal_label.detection.detector import Detector
from heal_label.evaluation.average_precision import Evaluation, interval
from heal_label.loop.evaluate import evaluate_on
from heal_label.progress import Progress
from heal_label.selection.orders import spread_out
from heal_label.workspace.records import labels
from heal_label.workspace.records.models import Metrics
from heal_label.workspace.store import Store

_MIN_FRAMES_FOR_AN_INTERVAL = 5
_TRAINING_FRAMES = 20
_SLIGHT, _STEEP = 2, 10  # points of mean AP


@dataclass(frozen=True)
class Verdict:
    objection: str | None = None
    """Why it is not promoted."""
    new: Metrics | None = None
    old: Metrics | None = None
    """This and `new` are None without validation frames."""


def verdict_on(
    store: Store, new: Detector, old: Detector | None, learnt: Sequence[int], progress: Progress
) -> Verdict:
    def both(ids: Sequence[int]) -> tuple[Evaluation, Evaluation | None]:
        after = evaluate_on(store, new.detect, progress(ids, "Evaluating"))
        return after, evaluate_on(store, old.detect, progress(ids, "Evaluating")) if old else None

    if held_out := labels.current_ids(store, "val"):
        after, before = both(held_out)
        if not math.isnan(after.mean_ap()):  # else they have no box that counts
            objection = objection_to(after, before, is_held_out=True) if before else None
            return Verdict(
                objection, Metrics.of(after, before), Metrics.of(before) if before else None
            )
    if old is None:
        return Verdict()
    # What it has learnt from cannot show that it is better, but can show that it is broken.
    with_boxes = (id_ for id_ in spread_out(learnt) if labels.get(store, id_).boxes)
    after, before = both(list(itertools.islice(with_boxes, _TRAINING_FRAMES)))
    return Verdict(objection_to(after, before, is_held_out=False) if before else None)


def objection_to(after: Evaluation, before: Evaluation, is_held_out: bool) -> str | None:
    was, now = before.mean_ap(), after.mean_ap()
    is_worse = was - now > _STEEP and now < was / 2
    if is_held_out and after.frame_count >= _MIN_FRAMES_FOR_AN_INTERVAL and was - now > _SLIGHT:
        # Both on the same samples, so that which frames are hard cancels out.
        gains = interval([after.mean_ap(x) - before.mean_ap(x) for x in after.resamples()])
        is_worse |= gains is not None and gains[1] < 0
    frames = "validation" if is_held_out else "its training"
    return f"mean AP on {frames} frames fell from {was:.1f} to {now:.1f}" if is_worse else None

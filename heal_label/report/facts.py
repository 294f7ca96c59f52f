"""The figures of the real loop."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from heal_label.evaluation.average_precision import in_3d_by_class_and_range
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import SAME_OBJECT_IOU, iou_bev
from heal_label.selection.questions import untouched
from heal_label.simulation.plan import Point
from heal_label.workspace.records import labels, models, tasks
from heal_label.workspace.store import Store

_PAYING_GAIN = 1  # points of mean AP
_LAST_ROUNDS = 2


@dataclass
class Work:
    """What annotators made of the tasks that one round's model had sent."""

    round: int | None
    frames: int = 0
    offered: int = 0
    untouched: int = 0
    adjusted: int = 0
    drawn: int = 0
    median_s: float | None = None

    @property
    def removed(self) -> int:
        return self.offered - self.untouched - self.adjusted

    def count(self, offered: Boxes, label: Boxes) -> None:
        is_same = untouched(offered, label)
        overlapping = iou_bev(offered.geometry, label.geometry) > SAME_OBJECT_IOU
        self.frames += 1
        self.offered += len(offered)
        self.untouched += int(is_same.sum())
        self.adjusted += int((overlapping.any(1) & ~is_same).sum())
        self.drawn += int((~overlapping.any(0)).sum())


def work_by_round(store: Store) -> list[Work]:
    """Each task counts by its last submission. Those that were sent back are no first labelling."""
    work, seconds = dict[int | None, Work](), dict[int | None, list[float]]()
    for revision in labels.first_answers(store):
        task = tasks.get(store, revision.task or "")
        if revision.is_partial and not task.is_partial:  # it was left unfinished
            continue
        work.setdefault(task.round, Work(task.round)).count(task.boxes, revision.boxes)
        if revision.seconds:
            seconds.setdefault(task.round, []).append(revision.seconds)
    for number, times_s in seconds.items():
        work[number].median_s = statistics.median(times_s)
    return list(work.values())


def rounds_so_far(store: Store) -> list[tuple[Point, int]]:
    """Each model that was judged, with the number of validation frames that it was judged on."""
    found, classes = [], store.settings.classes
    kept = {x.round for x in models.lineage(store)}
    for model in models.every(store):
        if model.metrics and model.metrics.mean_ap is not None:
            counts = labels.box_counts(store, models.revisions_of(store, model))
            point = Point(
                store.settings.seed,
                model.round,
                model.frames,
                int(counts.sum()),
                model.metrics.mean_ap,
                dict(zip(classes, map(int, counts), strict=True)),
                in_3d_by_class_and_range(model.metrics.average_precisions),
                problem=None if model.round in kept else _why_left_out(model),
            )
            found.append((point, model.metrics.frames))
    return found


def _why_left_out(model: models.Model) -> str:
    if model.objection:
        return f"It was not used, as its {model.objection}."
    return "It was rolled back, so the verdict leaves it out."


def own_verdict(store: Store) -> str:
    """By each training's own comparison, since the validation frames grow from round to round."""
    frames, gains = [0], []
    for model in models.lineage(store):
        if model.metrics and model.metrics.gain is not None:
            gains.append(model.metrics.gain)
            frames.append(model.frames)
        else:
            frames, gains = [model.frames], []
    return verdict(frames, list(itertools.accumulate(gains, initial=0.0)))


def verdict(frames: Sequence[float], maps: Sequence[float], doubt: float | None = None) -> str:
    """Whether the last rounds have paid. `doubt` is the spread between seeds, if it is known."""
    if len(maps) < 2:
        return "It takes two judged rounds to tell whether labelling still pays."
    count = min(_LAST_ROUNDS, len(maps) - 1)
    gain, cost = maps[-1] - maps[-1 - count], frames[-1] - frames[-1 - count]
    rounds = "round" if count == 1 else f"{count} rounds"
    fact = f"The last {rounds} added {cost:,.0f} frames, and {gain:+.1f} points of mean AP."
    if gain >= max(_PAYING_GAIN, doubt or 0):
        return f"{fact} Labelling still pays."
    if gain >= _PAYING_GAIN:
        return f"{fact} That is within the spread between seeds."
    return f"{fact} More of the same labels may not pay."

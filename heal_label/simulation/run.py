"""One strategy with one seed. Each step leaves its trace, so that a stopped run goes on."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from heal_label.errors import HealLabelError, TrainingError
from heal_label.evaluation.average_precision import in_3d_by_class_and_range
from heal_label.formats.openpcdet_yaml import is_yaml
from heal_label.loop import detectors
from heal_label.loop.rounds.train import TrainOptions, train
from heal_label.loop.scoring.choosing import Budget, choose
from heal_label.loop.scoring.pipeline import ScoringPipeline
from heal_label.loop.scoring.score import score
from heal_label.progress import Progress
from heal_label.selection.orders import lot_of
from heal_label.selection.strategies import named
from heal_label.simulation import sandbox
from heal_label.simulation.judging import judge
from heal_label.simulation.oracle import answer
from heal_label.simulation.plan import START, Experiment, Hidden, Point, read_curve, write_points
from heal_label.workspace import overview
from heal_label.workspace.records import frames, labels, models, score_versions
from heal_label.workspace.settings import Settings, schedule_of
from heal_label.workspace.store import Store

_VARIANTS = {
    **{x: {"correction": x} for x in ("distance", "points", "none")},
    "pooled": {"classwise": False},
}


@dataclass(frozen=True)
class Run:
    hidden: Hidden
    simulation: Path
    plan: Experiment
    strategy: str
    """As in the settings, and then perhaps HeAL's variant, as in "heal/points/pooled"."""
    seed: int
    rounds: int

    @property
    def folder(self) -> Path:
        return self.simulation / f"{quote(self.strategy, safe='+')}-{self.seed}"

    @property
    def is_done(self) -> bool:
        return any(x.round >= self.rounds for x in read_curve(self.folder)[1])

    def settings(self, source: Store) -> Settings:
        """Raises for a strategy that does not exist."""
        values, (schedule, *variant) = source.settings.model_dump(), self.strategy.split("/")
        for word in variant:
            if word not in _VARIANTS:
                raise HealLabelError(
                    f"{word!r} in {self.strategy} is none of {', '.join(_VARIANTS)}."
                )
            values["scoring"] |= _VARIANTS[word]
        try:
            for _, name in schedule_of(schedule):
                named(name)
        except ValueError as error:
            raise HealLabelError(f"Correct the strategy {self.strategy!r}: {error}.") from None
        values["selection"]["strategy"] = schedule
        values["scoring"]["cascade"] = 0  # which only some strategies can have
        values["training"]["bank"] = ""  # it may hold objects of frames that were not chosen
        if is_yaml(values["preset"]):
            values["preset"] = str(source.root / values["preset"])
        return Settings.model_validate(values | {"seed": self.seed})

    def finish(self, progress: Progress) -> None:
        source = Store.open(self.hidden.root)
        start = sandbox.make(source, self.simulation / START, source.settings)
        store = sandbox.copy(source, start, self.folder, self.settings(source))
        points = read_curve(self.folder)[1] or [
            replace(x, seed=self.seed) for x in read_curve(start.root)[1]
        ]
        with store.exclusive():
            for number in range(max((x.round for x in points), default=0) + 1, self.rounds + 1):
                if store.state.chosen_up_to_round < number:
                    if not overview.of(store).frames["pool"]:
                        return
                    self._label_a_batch(source, store, number, progress)
                problem = self._train(store, progress)
                point = measured(self.hidden, store, self.seed, number, progress)
                points.append(replace(point, problem=problem))
                write_points(self.folder, self.strategy, points)

    def _label_a_batch(self, source: Store, store: Store, number: int, progress: Progress) -> None:
        plan, problems = self.plan, list[str]()
        if number == 1 and plan.pool:
            drawn = sorted(
                frames.states_in_recording_order(store),
                key=lambda x: lot_of(x, f"pool {self.seed}"),
            )
            frames.delete(store, drawn[plan.pool :])
        name = "random" if plan.random_start and number == 1 else None
        if not name and score_versions.can_score(store):
            problems += score(store, progress).problems
        budget = Budget(plan.boxes or plan.n, bool(plan.boxes), plan.sparse)
        chosen = choose(store, budget, problems, progress, strategy_name=name)
        if plan.sparse and score_versions.can_score(store):
            problems += ScoringPipeline(store).catch_up(chosen, progress)
        if problems:
            raise HealLabelError(problems[0])
        with store.transaction():
            for frame in chosen:
                label = answer(store, labels.get(source, self.hidden.pool[frame]), plan.sparse)
                labels.append(store, replace(label, based_on=None, task=None))
            store.state.chosen_up_to_round = number

    def _train(self, store: Store, progress: Progress) -> str | None:
        """Returns why there is no new model. As in the real loop, more labels may yet help."""
        if overview.of(store).new_labels:
            options = TrainOptions(
                self.plan.epochs, restart=self.plan.restart, steps=self.plan.steps
            )
            try:
                train(store, options, progress)
            except TrainingError as problem:
                return str(problem)
        objection = models.every(store)[-1].objection
        return objection and f"Its model was not used, as its {objection}."


def measured(hidden: Hidden, store: Store, seed: int, number: int, progress: Progress) -> Point:
    label_ids, classes = labels.current_ids(store, "train"), store.settings.classes
    counts = dict(zip(classes, map(int, labels.box_counts(store, label_ids)), strict=True))
    in_vain = sum(len(labels.get(store, x).rejected) for x in labels.partial_ids(store))
    boxes = sum(counts.values()) + in_vain
    point = Point(seed, number, len(label_ids), boxes, 0, counts, rejected=in_vain)
    if models.current(store) is None:
        return point
    evaluation, kitti = judge(
        Store.open(hidden.root), hidden.held_out, detectors.load_current(store), progress
    )
    if math.isnan(mean_ap := evaluation.mean_ap()):
        raise HealLabelError(f"The validation frames have no {' or '.join(classes)} to judge by.")
    aps = in_3d_by_class_and_range(evaluation.average_precisions())
    return replace(point, map=mean_ap, ap=aps, kitti=kitti)

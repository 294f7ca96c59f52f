"""Every strategy with every seed."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, as_completed
from copy import copy
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.formats.openpcdet_yaml import is_yaml
from heal_label.formats.text import read_text
from heal_label.loop.scoring.score import score
from heal_label.progress import Progress, silent
from heal_label.selection.strategies import named
from heal_label.simulation import sandbox
from heal_label.simulation.plan import (
    FOLDER,
    START,
    Curves,
    Experiment,
    Hidden,
    read_curve,
    write_points,
)
from heal_label.simulation.run import Run, measured
from heal_label.workers.process import Process
from heal_label.workspace import copying
from heal_label.workspace.records import labels, models
from heal_label.workspace.store import Store

_WITHOUT_EFFECT: dict[str, Any] = {
    **dict.fromkeys(["seed", "device", "input", "queue", "serve", "validation"], True),
    "ignored_classes": True,
    "scoring": {"cascade", "workers", "ray"},
    "selection": {"strategy"},
    "training": {"bank"},
}


def simulate(
    source: Store,
    strategies: Sequence[str],
    plan: Experiment,
    rounds: int,
    seeds: int,
    jobs: int,
    progress: Progress,
) -> Curves:
    """What an earlier call has done of the same plan is not done again."""
    pool, held_out = (labels.current_ids(source, x, with_partial=False) for x in ("train", "val"))
    if not pool or not held_out:
        raise HealLabelError(
            "A simulation needs fully labelled frames to choose from, and others to judge by. "
            "Add them with --labelled, and some with --labelled --split val."
        )
    hidden = Hidden(source.root, {labels.get(source, x).frame: x for x in pool}, held_out)
    folder, first_seed = _folder_of(source, plan, hidden), source.settings.seed
    runs = [
        Run(hidden, folder, plan, strategy, seed, rounds)
        for seed in range(first_seed, first_seed + seeds)
        for strategy in dict.fromkeys(strategies)
    ]
    _prepare(source, runs, progress)
    with source.transaction():
        source.state.latest_simulation = folder.name
    due = [x for x in runs if not x.is_done]
    if jobs == 1:
        for run in due:
            run.finish(
                lambda items, what, x=run: progress(items, f"{x.strategy}, seed {x.seed}: {what}")
            )
    else:
        _side_by_side(progress(due, "Runs"), jobs)
    curves: Curves = {run.strategy: [] for run in runs}
    for run in runs:
        curves[run.strategy] += [x for x in read_curve(run.folder)[1] if 0 < x.round <= rounds]
    return curves


def _folder_of(source: Store, plan: Experiment, hidden: Hidden) -> Path:
    """Another as soon as anything has changed on which the results depend."""
    settings, ids = source.settings, [*hidden.pool.values(), *hidden.held_out]
    described = [
        asdict(plan),
        settings.model_dump(exclude=_WITHOUT_EFFECT),
        is_yaml(settings.preset) and read_text(source.root / settings.preset),
        source.state.reach_m,
        [json.dumps(ids), len(hidden.pool), *copying.readings_of(source, ids)],
    ]
    return source.root / FOLDER / hashlib.sha256(json.dumps(described).encode()).hexdigest()[:12]


def _side_by_side(runs: Iterable[Run], jobs: int) -> None:
    from heal_label.workers.machine import cores  # needs PyTorch

    running: dict[Future[None], Process] = {}

    def wait_for_one() -> None:
        ended = next(as_completed(running))
        running.pop(ended).stop()
        ended.result()

    try:
        for run in runs:
            process = Process(partial(copy, run), max(cores() // jobs, 1))
            running[process.call("finish", silent)] = process
            if len(running) == jobs:
                wait_for_one()
        while running:
            wait_for_one()
    finally:
        for process in running.values():
            process.stop()


def _prepare(source: Store, runs: Sequence[Run], progress: Progress) -> None:
    """What all runs would do alike: judge the first model, and score the pool with it."""
    settings = [run.settings(source) for run in runs]
    scoring = (x for x in settings if named(x.selection.strategy_at(0)).needs_scores)
    start = sandbox.make(source, runs[0].simulation / START, next(scoring, settings[0]))
    if models.first(start):
        with start.exclusive():
            if not read_curve(start.root)[1]:
                write_points(start.root, START, [measured(runs[0].hidden, start, 0, 0, progress)])
            if not runs[0].plan.random_start:
                score(start, progress)

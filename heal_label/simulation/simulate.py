"""Every strategy with every seed."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.loop.score import score
from heal_label.progress import Progress, silent
from heal_label.selection.strategies import named
from heal_label.simulation import sandbox
from heal_label.simulation.plan import (
    FOLDER,
    LATEST_FACT,
    START,
    Curves,
    Plan,
    read_points,
    write_points,
)
from heal_label.simulation.run import Run, measured
from heal_label.workspace import labels, models
from heal_label.workspace.store import Store

_WITHOUT_EFFECT = {"seed", "device", "input", "queue", "serve", "validation"}


def simulate(
    source: Store,
    strategies: Sequence[str],
    plan: Plan,
    rounds: int,
    seeds: int,
    jobs: int,
    progress: Progress,
) -> Curves:
    """What an earlier call has done of the same plan is not done again."""
    folder, first_seed = _folder_of(source, plan), source.settings.seed
    runs = [
        Run(source.root, folder, plan, strategy, seed, rounds)
        for seed in range(first_seed, first_seed + seeds)
        for strategy in dict.fromkeys(strategies)
    ]
    _prepare(source, runs, progress)
    with source.db:
        source.set_fact(LATEST_FACT, folder.name)
    due = [x for x in runs if not x.is_done]
    if jobs == 1:
        for run in due:
            run.finish(
                lambda items, what, x=run: progress(items, f"{x.strategy}, seed {x.seed}: {what}")
            )
    else:
        threads = max((os.cpu_count() or 1) // jobs, 1)
        with ProcessPoolExecutor(jobs, get_context("spawn"), share_cores, (threads,)) as processes:
            try:
                for future in progress([processes.submit(x.finish, silent) for x in due], "Runs"):
                    future.result()
            finally:
                processes.shutdown(cancel_futures=True)
    curves: Curves = {run.strategy: [] for run in runs}
    for run in runs:
        curves[run.strategy] += [x for x in read_points(run.folder)[1] if 0 < x.round <= rounds]
    return curves


def _folder_of(source: Store, plan: Plan) -> Path:
    pool, held_out = (labels.current_ids(source, x) for x in ("train", "val"))
    if not pool or not held_out:
        raise HealLabelError(
            "A simulation needs labelled frames to choose from, and others to judge by. Add them "
            "with --labelled, and some with --labelled --split val."
        )
    described = [asdict(plan), source.settings.model_dump(exclude=_WITHOUT_EFFECT), pool, held_out]
    return source.root / FOLDER / hashlib.sha256(json.dumps(described).encode()).hexdigest()[:12]


def _prepare(source: Store, runs: Sequence[Run], progress: Progress) -> None:
    """What all runs would do alike: judge the first model, and score the pool with it."""
    settings = [run.settings(source) for run in runs]
    scoring = (x for x in settings if named(x.selection.strategy_at(0)).needs_scores)
    start = sandbox.make(source, runs[0].simulation / START, next(scoring, settings[0]))
    if models.first(start):
        with start.exclusive():
            if not read_points(start.root)[1]:
                write_points(start.root, START, [measured(source, start, 0, 0, progress)])
            if not runs[0].plan.random_start:
                score(start, progress)


def share_cores(threads: int) -> None:
    import numba
    import torch

    torch.set_num_threads(threads)
    numba.set_num_threads(threads)

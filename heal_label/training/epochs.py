"""The training loop, for any PyTorch network."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from heal_label.errors import HealLabelError, TrainingError
from heal_label.formats.files import replacing
from heal_label.progress import Activity, Progress
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.ddp import data_parallel
from heal_label.training.learner import Learner, Loss, Step, require_finite

_WARM_UP_SHARE = 0.3
_STEPS_FOR_THE_FULL_RATE = 150
_SNAPSHOT_EVERY_S = 30


@dataclass
class _Position:
    step: int = 0
    seconds: float = 0.0
    following_s: float = 0.0
    """Of those: what the dataset took, which says nothing of how long a step is."""
    has_learnt: bool = False


def train(
    network: nn.Module,
    loss_of: Loss,
    dataset: Dataset,
    train_config: TrainConfig,
    progress: Progress,
    snapshot: Path | None,
    aids: Sequence[nn.Module] = (),
) -> None:
    """In place. It goes on from the snapshot if there is one, and renews that now and then.

    `aids` are modules that only the loss uses.
    """
    learner, at = Learner([network, *aids], loss_of), _Position()
    if snapshot and snapshot.exists():
        at, dataset.memory = _restored(learner, snapshot)
    batch_size = train_config.batch_size * train_config.processes
    steps_per_epoch = math.ceil(len(dataset) / batch_size)
    # A tick is a second of a time budget, or else a step.
    ticks = (
        math.ceil(60 * train_config.minutes)
        or train_config.steps
        or train_config.epochs * steps_per_epoch
    )

    def ticks_done() -> float:
        return at.seconds if train_config.minutes else at.step

    def next_step() -> Step:
        # Seeded by its number alone, so that a run that was resumed equals one that was not.
        epoch, place = divmod(at.step, steps_per_epoch)
        order = np.random.default_rng([train_config.seed, 0, epoch]).permutation(len(dataset))
        ticks_a_step = (
            (at.seconds - at.following_s) / at.step if train_config.minutes and at.step else 1
        )
        steps = ticks / ticks_a_step
        share = _one_cycle(min((ticks_done() + ticks_a_step / 2) / ticks, 1))
        # A short run has no time to recover from a high peak.
        share *= math.sqrt(min(steps / _STEPS_FOR_THE_FULL_RATE, 1))
        return Step(
            batch=list(map(dataset.sample, order[place * batch_size :][:batch_size].tolist())),
            seed=[train_config.seed, 1, at.step],
            rate=train_config.learning_rate * share,
            # BatchNorm averages over the last tenth of the run, so that a short run's keeps up.
            norm_momentum=min(max(10 / steps, 0.01), 0.1),
        )

    network.train()
    saved_at_s = at.seconds
    with (
        _memory_explained(train_config),
        torch.random.fork_rng(devices=[]),
        data_parallel(learner, train_config.processes) as team,
    ):
        for tick in progress(range(int(ticks_done()), ticks), Activity.TRAINING):
            while ticks_done() < tick + 1:
                started = time.monotonic()
                dataset.follow(network, ticks_done() / ticks)
                at.following_s += time.monotonic() - started
                at.has_learnt |= team.learn(dataset.bank, next_step())
                at.step, at.seconds = at.step + 1, at.seconds + time.monotonic() - started
            if snapshot and at.seconds - saved_at_s >= _SNAPSHOT_EVERY_S:
                _save(learner, at, dataset.memory, snapshot)
                saved_at_s = at.seconds
    if not at.has_learnt:
        raise TrainingError(
            "No labelled frame has enough points within the model's range, so there is nothing "
            "to learn from. Label other frames."
        )
    require_finite(*network.state_dict().values())


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())  # noqa: SLF001


@contextmanager
def _memory_explained(train_config: TrainConfig) -> Iterator[None]:
    """It is no `TrainingError`, which would discard the snapshot."""
    try:
        yield
    except torch.OutOfMemoryError:
        # A single process has already tried one frame at a time.
        can_shrink = train_config.processes > 1 and train_config.batch_size > 1
        remedy = "Lower training.batch_size, free some" if can_shrink else "Free some"
        raise HealLabelError(
            f"Training does not fit in the GPU's memory. {remedy}, or set device to 'cpu'."
        ) from None


def _one_cycle(done: float) -> float:
    """The share of the peak rate: from a tenth up to all of it, then down to none."""
    if done < _WARM_UP_SHARE:
        return 0.55 - 0.45 * math.cos(math.pi * done / _WARM_UP_SHARE)
    return 0.5 + 0.5 * math.cos(math.pi * (done - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))


def _save(learner: Learner, at: _Position, memory: dict[str, Any], path: Path) -> None:
    state = [learner.parts.state_dict(), learner.optimiser.state_dict(), asdict(at), memory]
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save(state, file)


def _restored(learner: Learner, path: Path) -> tuple[_Position, dict[str, Any]]:
    weights, moments, position, memory = torch.load(path, map_location="cpu", weights_only=True)
    learner.parts.load_state_dict(weights)
    learner.optimiser.load_state_dict(moments)
    return _Position(**position), memory

"""The training loop, for any PyTorch network."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from heal_label.detection.detector import TRAINING, Recipe
from heal_label.detection.example import Example
from heal_label.detection.lessons import Lessons
from heal_label.detection.pasting import Bank
from heal_label.errors import TrainingError
from heal_label.formats.files import replacing
from heal_label.progress import Progress

Loss = Callable[[Bank | None, Sequence[Example], np.random.Generator], Tensor | None]
"""Of a batch before its augmentation. None if there is nothing in it to learn from."""

_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 10.0
_WARM_UP_SHARE = 0.3
_STEPS_FOR_THE_FULL_RATE = 150
_SNAPSHOT_EVERY_S = 30


@dataclass
class _Position:
    step: int = 0
    seconds: float = 0.0
    following_s: float = 0.0
    """Of those: what the lessons took, which says nothing of how long a step is."""
    has_learnt: bool = False


def train(
    network: nn.Module,
    loss_of: Loss,
    lessons: Lessons,
    recipe: Recipe,
    progress: Progress,
    snapshot: Path | None,
    aids: Sequence[nn.Module] = (),
) -> None:
    """In place. It goes on from the snapshot if there is one, and renews that now and then.

    `aids` are modules that only the loss uses.
    """
    modules = nn.ModuleList([network, *aids])
    optimiser = torch.optim.AdamW(
        modules.parameters(), betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
    )
    at = _Position()
    if snapshot and snapshot.exists():
        at, lessons.memory = _restored(modules, optimiser, snapshot)
    steps_per_epoch = math.ceil(len(lessons) / recipe.batch_size)
    # A tick is a second of a time budget, or else a step.
    ticks = math.ceil(60 * recipe.minutes) or recipe.steps or recipe.epochs * steps_per_epoch

    def ticks_done() -> float:
        return at.seconds if recipe.minutes else at.step

    def take_step() -> None:
        # Seeded by its number alone, so that a run that was resumed equals one that was not.
        epoch, place = divmod(at.step, steps_per_epoch)
        order = np.random.default_rng([recipe.seed, 0, epoch]).permutation(len(lessons))
        random = np.random.default_rng([recipe.seed, 1, at.step])
        torch.manual_seed(random.integers(2**63))
        ticks_a_step = (at.seconds - at.following_s) / at.step if recipe.minutes and at.step else 1
        _track_statistics(network, steps := ticks / ticks_a_step)
        chosen = order[place * recipe.batch_size :][: recipe.batch_size]
        batch = list(map(lessons.example, chosen.tolist()))
        if (loss := loss_of(lessons.bank, batch, random)) is not None:
            share = _one_cycle(min((ticks_done() + ticks_a_step / 2) / ticks, 1))
            # A short run has no time to recover from a high peak.
            share *= math.sqrt(min(steps / _STEPS_FOR_THE_FULL_RATE, 1))
            _descend(modules, optimiser, loss, recipe.learning_rate * share)
            at.has_learnt = True

    network.train()
    saved_at_s = at.seconds
    with torch.random.fork_rng(devices=[]):
        for tick in progress(range(int(ticks_done()), ticks), TRAINING):
            while ticks_done() < tick + 1:
                started = time.monotonic()
                lessons.follow(network, ticks_done() / ticks)
                at.following_s += time.monotonic() - started
                take_step()
                at.step, at.seconds = at.step + 1, at.seconds + time.monotonic() - started
            if snapshot and at.seconds - saved_at_s >= _SNAPSHOT_EVERY_S:
                _save(
                    [modules.state_dict(), optimiser.state_dict(), asdict(at), lessons.memory],
                    snapshot,
                )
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
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def require_finite(*tensors: Tensor) -> None:
    if not all(x.isfinite().all() for x in tensors):
        raise TrainingError(
            "Training diverged, and the current model stays. Lower the learning rate."
        )


def _descend(network: nn.Module, optimiser: torch.optim.AdamW, loss: Tensor, rate: float) -> None:
    optimiser.zero_grad()
    loss.backward()
    require_finite(loss + nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM))
    optimiser.param_groups[0]["lr"] = rate
    optimiser.step()


def _one_cycle(done: float) -> float:
    """The share of the peak rate: from a tenth up to all of it, then down to none."""
    if done < _WARM_UP_SHARE:
        return 0.55 - 0.45 * math.cos(math.pi * done / _WARM_UP_SHARE)
    return 0.5 + 0.5 * math.cos(math.pi * (done - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))


def _track_statistics(network: nn.Module, steps: float) -> None:
    """Average BatchNorm over the last tenth of the run, so that a short run's keeps up."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = min(max(10 / steps, 0.01), 0.1)


def _save(state: object, path: Path) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save(state, file)


def _restored(
    modules: nn.Module, optimiser: torch.optim.AdamW, path: Path
) -> tuple[_Position, dict[str, Any]]:
    weights, moments, position, memory = torch.load(path, map_location="cpu", weights_only=True)
    modules.load_state_dict(weights)
    optimiser.load_state_dict(moments)
    return _Position(**position), memory

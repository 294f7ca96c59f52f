"""The training loop."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from heal_label.batches import batched
from heal_label.detection.augmentation import augment
from heal_label.detection.detector import TRAINING, Example, Recipe
from heal_label.detection.pv_rcnn import targets
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.losses import all_losses
from heal_label.detection.pv_rcnn.network import Encoding, Network
from heal_label.detection.pv_rcnn.targets import RoiTargets, Truth
from heal_label.detection.pv_rcnn.tensors import to_array, to_tensor
from heal_label.detection.pv_rcnn.voxel_backbone import voxelise
from heal_label.errors import HealLabelError
from heal_label.progress import Progress

_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 10.0
_WARM_UP_SHARE = 0.3
_MIN_VOXELS = 20  # BatchNorm has nothing to measure on fewer


def train(
    network: Network, examples: Sequence[Example], recipe: Recipe, progress: Progress
) -> None:
    """Train in place. Examples are read as they are needed, so they may load lazily."""
    random = np.random.default_rng(recipe.seed)
    batches = [
        batch
        for _ in range(recipe.epochs)
        for batch in batched(random.permutation(len(examples)), recipe.batch_size)
    ]
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
    )
    network.train()
    _track_statistics(network, len(batches))
    learnt = False
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        for step, indices in enumerate(progress(batches, TRAINING)):
            batch = augment([examples[i] for i in indices], network.config.sees_all_round, random)
            loss = _loss(network, batch, random)
            if loss is None:
                continue
            optimiser.zero_grad()
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
            _require_finite(loss + norm)
            rate = recipe.learning_rate * _one_cycle((step + 0.5) / len(batches))
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
            learnt = True
    if not learnt:
        raise HealLabelError(
            "No labelled frame has enough points within the model's range, so there is nothing "
            "to learn from. Label other frames."
        )


def _require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise HealLabelError(
            "Training diverged, and the current model stays. Lower the learning rate."
        )


def _one_cycle(done: float) -> float:
    """The share of the peak rate: from a tenth up to all of it, then down to none."""
    if done < _WARM_UP_SHARE:
        return 0.55 - 0.45 * math.cos(math.pi * done / _WARM_UP_SHARE)
    return 0.5 + 0.5 * math.cos(math.pi * (done - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))


def _track_statistics(network: Network, steps: int) -> None:
    """Average BatchNorm over the last tenth of the run, so that a short run's keeps up."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.momentum = min(max(10 / steps, 0.01), 0.1)


def _loss(network: Network, batch: Sequence[Example], random: np.random.Generator) -> Tensor | None:
    config = network.config
    batch = [example for example in batch if _voxel_count(example, config) >= _MIN_VOXELS]
    encoding = network.encode([example.points for example in batch]) if batch else None
    if encoding is None:
        return None
    truths = [Truth.of(example, config) for example in batch]
    sampled = [_sample_rois(encoding, *frame, config, random) for frame in enumerate(truths)]
    rois = to_tensor(np.stack([frame.rois for frame in sampled]), encoding.keypoint_logits)
    losses = all_losses(encoding, network.refine(encoding, rois), sampled, truths, config)
    return torch.stack(list(losses.values())).sum()


def _voxel_count(example: Example, config: Config) -> int:
    return len(voxelise([example.points], config, torch.device("cpu")).appearance_order)


def _sample_rois(
    encoding: Encoding, frame: int, truth: Truth, config: Config, random: np.random.Generator
) -> RoiTargets:
    proposals = encoding.anchors.propose(frame, config.training_proposals)
    _require_finite(proposals.boxes)
    matched = targets.match_rois(to_array(proposals.boxes), to_array(proposals.class_ids), truth)
    return matched[targets.sample_rois(matched.iou, config.training_rois, random)]

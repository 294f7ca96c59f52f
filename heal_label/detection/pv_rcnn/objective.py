"""From a batch of labelled frames to the loss that training lowers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from heal_label.detection.augmentation import augment
from heal_label.detection.example import Example
from heal_label.detection.pasting import Bank
from heal_label.detection.pv_rcnn import targets
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.losses import all_losses
from heal_label.detection.pv_rcnn.network import Encoding, Network
from heal_label.detection.pv_rcnn.targets import RoiTargets, Truth
from heal_label.detection.pv_rcnn.tensors import to_array, to_tensor
from heal_label.detection.pv_rcnn.voxel_backbone import voxelise
from heal_label.detection.training import require_finite

_MIN_VOXELS = 20  # BatchNorm has nothing to measure on fewer


def loss_of(
    network: Network, bank: Bank | None, batch: Sequence[Example], random: np.random.Generator
) -> Tensor | None:
    config = network.config
    batch = augment(batch, bank, config.classes, config.sees_all_round, random)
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
    require_finite(proposals.boxes)
    matched = targets.match_rois(to_array(proposals.boxes), to_array(proposals.class_ids), truth)
    return matched[targets.sample_rois(matched.iou, config.training_rois, random)]

"""From a batch of labelled frames to the loss that training lowers."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.network.model import Encoding, Network
from heal_label.detection.pv_rcnn.network.voxel_backbone import voxelise
from heal_label.detection.pv_rcnn.tensors import to_array, to_tensor
from heal_label.detection.sample import Sample
from heal_label.training.augmentation import augment
from heal_label.training.gt_sampling import GtDatabase
from heal_label.training.learner import require_finite
from heal_label.training.pv_rcnn import targets
from heal_label.training.pv_rcnn.losses import all_losses, anchor_losses
from heal_label.training.pv_rcnn.student import Fusion, thinned
from heal_label.training.pv_rcnn.targets import RoiTargets, Truth

_MIN_VOXELS = 20  # BatchNorm has nothing to measure on fewer


class Objective:
    def __init__(self, network: Network, student: bool = False, fusion: bool = False) -> None:
        self._network, self._has_twins = network, student
        channels = sum(network.config.bev_out_channels)
        with torch.random.fork_rng(devices=[]):
            self.aids = [Fusion(channels).to(network.device)] if student and fusion else []

    def loss_of(
        self, bank: GtDatabase | None, batch: Sequence[Sample], random: np.random.Generator
    ) -> Tensor | None:
        network, config = self._network, self._network.config
        batch = augment(batch, bank, config.classes, config.sees_all_round, random)
        twins = [[x, thinned(x, random)] if self._has_twins else [x] for x in batch]
        batch = [y for x in twins if _voxel_count(x[-1], config) >= _MIN_VOXELS for y in x]
        encoding = network.encode([sample.points for sample in batch]) if batch else None
        if encoding is None:
            return None
        truths = [Truth.of(sample, config) for sample in batch]
        sampled = list(_sample_rois(encoding, truths, config, random))
        rois = to_tensor(np.stack([frame.rois for frame in sampled]), encoding.keypoint_logits)
        losses = all_losses(encoding, network.refine(encoding, rois), sampled, truths, config)
        terms = list(losses.values())
        for fusion in self.aids:
            features = encoding.anchors.features
            assert features is not None, "only inference leaves them out"
            mixed = network.dense_head(fusion(features[::2], features[1::2]), encoding.anchors.grid)
            terms += anchor_losses(mixed, truths[::2], config).values()
        return torch.stack(terms).sum()


def _voxel_count(sample: Sample, config: Config) -> int:
    return len(voxelise([sample.points], config, torch.empty(0)).appearance_order)


def _sample_rois(
    encoding: Encoding, truths: Sequence[Truth], config: Config, random: np.random.Generator
) -> Iterator[RoiTargets]:
    proposals = encoding.anchors.propose(config.training_proposals)
    require_finite(proposals.boxes)
    columns = map(to_array, (proposals.boxes, proposals.class_ids, proposals.is_real))
    for truth, boxes, class_ids, is_real in zip(truths, *columns, strict=True):
        matched = targets.match_rois(boxes[is_real], class_ids[is_real], truth)
        yield matched[targets.sample_rois(matched.iou, config.training_rois, random)]

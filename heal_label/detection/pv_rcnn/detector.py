"""Our PV-RCNN behind the `Detector` protocol."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from heal_label.arrays import Points, finite_only
from heal_label.detection.detector import Insight, Recipe, SecondView
from heal_label.detection.lessons import Lessons
from heal_label.detection.pv_rcnn import checkpoint
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.cpu_network import CpuNetwork
from heal_label.detection.pv_rcnn.insight import insight_from
from heal_label.detection.pv_rcnn.network import Network
from heal_label.detection.pv_rcnn.objective import Objective
from heal_label.detection.pv_rcnn.tensors import to_array
from heal_label.detection.training import has_fast_bfloat16, train
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.overlap import suppress
from heal_label.geometry.region import Region
from heal_label.progress import Progress, silent


class PvRcnn:
    def __init__(self, network: Network, device: str = "auto") -> None:
        self.network = network.to(usable_device(device)).eval()

    @staticmethod
    def untrained(config: Config, seed: int, device: str = "auto") -> PvRcnn:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return PvRcnn(Network(config), device)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.network.config.classes

    @property
    def region(self) -> Region:
        return self.network.config.region

    @property
    def second_view(self) -> SecondView:
        return SecondView.HALF_TURN if self.network.config.sees_all_round else SecondView.MIRROR

    def detect(self, points: Points) -> Boxes:
        return self._pass_over(points)[0]

    def inspect(self, points: Points) -> tuple[Boxes, Insight]:
        boxes, hidden, class_logits = self._pass_over(points)
        return boxes, insight_from(self.network.roi_head, hidden, class_logits)

    def trained(
        self,
        lessons: Lessons,
        recipe: Recipe,
        progress: Progress = silent,
        snapshot: Path | None = None,
    ) -> PvRcnn:
        network = self._copy_with(self.network.config)
        network.set_mixed_precision(has_fast_bfloat16(network.device))
        objective = Objective(network, recipe.student, recipe.fusion)
        train(network, objective.loss_of, lessons, recipe, progress, snapshot, objective.aids)
        network.set_mixed_precision(False)
        return PvRcnn(network, str(network.device))

    def with_classes(self, classes: Sequence[str]) -> PvRcnn:
        if tuple(classes) == self.classes:
            return self
        return PvRcnn(checkpoint.with_classes(self.network, classes), str(self.network.device))

    def with_anchors_for(self, boxes: Boxes) -> PvRcnn:
        return self._with(self.network.config.with_anchors_for(boxes))

    def with_weights(self, weights: Mapping[str, torch.Tensor]) -> PvRcnn:
        network = self._copy_with(self.network.config)
        network.load_state_dict(weights)
        return PvRcnn(network, str(network.device))

    def reaching(self, reach_m: float) -> PvRcnn:
        return self._with(self.network.config.reaching(reach_m))

    def save(self, path: Path) -> None:
        checkpoint.save(self.network, path)

    def openpcdet_state(self) -> dict[str, torch.Tensor]:
        return checkpoint.openpcdet_state(self.network)

    @torch.inference_mode()
    def _pass_over(self, points: Points) -> tuple[Boxes, torch.Tensor, torch.Tensor]:
        """The boxes, each proposal's hidden features, and each box's first-stage logits."""
        if np.ndim(points) != 2 or np.shape(points)[1] != 4:
            raise ValueError(f"Points must be (N, 4): x, y, z, intensity; not {np.shape(points)}")
        network, config = self._for_inference, self.network.config
        encoding = network.encode([finite_only(np.asarray(points, np.float32))])
        if encoding is None:
            nothing = torch.zeros(1, config.head_channels, device=network.device)
            return Boxes(), nothing, nothing[:0]
        proposals = encoding.anchors.propose(0, config.proposals)
        refined = network.refine(encoding, proposals.boxes[None])
        weight = config.proposal_score_weight
        scores = proposals.logits.sigmoid() ** weight * refined.logits[0].sigmoid() ** (1 - weight)

        geometry = to_array(refined.boxes[0])
        geometry[:, 6] = wrap_angle(geometry[:, 6])
        labels = np.array(self.classes)[to_array(proposals.class_ids)]
        confident = to_array(scores >= config.min_score)
        boxes = Boxes(geometry[confident], labels[confident], to_array(scores)[confident])
        kept = suppress(boxes.geometry, boxes.scores, config.max_iou, len(boxes))
        return (
            boxes[kept],
            refined.hidden[0],
            proposals.class_logits[np.flatnonzero(confident)[kept].tolist()],
        )

    def _with(self, config: Config) -> PvRcnn:
        is_new = config != self.network.config
        return PvRcnn(self._copy_with(config), str(self.network.device)) if is_new else self

    def _copy_with(self, config: Config) -> Network:
        """The config may differ only in what no weight's shape depends on."""
        network = PvRcnn.untrained(config, 0, str(self.network.device)).network
        network.load_state_dict(self.network.state_dict())
        return network

    @cached_property
    def _for_inference(self) -> Network:
        return CpuNetwork(self.network) if self.network.device.type == "cpu" else self.network


def load_detector(path: Path | str, preset: str = "kitti", device: str = "auto") -> PvRcnn:
    """Load a `.safetensors` model of ours, or an OpenPCDet checkpoint with its preset or YAML."""
    return PvRcnn(checkpoint.load(Path(path), preset), device)


def usable_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise HealLabelError(
            f"PyTorch cannot use the device {name!r} here. Set device to 'auto' or 'cpu'."
        ) from error

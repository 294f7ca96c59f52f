"""Our PV-RCNN behind the `Detector` protocol."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import torch

from heal_label.arrays import Points
from heal_label.detection.detector import Inspection, SecondView
from heal_label.detection.devices import usable_device
from heal_label.detection.pv_rcnn import checkpoint
from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.inference import Inference
from heal_label.detection.pv_rcnn.model_features import features_from
from heal_label.detection.pv_rcnn.network.model import Network
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.ground import rise_above_ground
from heal_label.geometry.region import Region

_GROUND_LAYER_M = 0.2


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
        return self._inference.find([points])[0].boxes

    def inspect(self, clouds: Sequence[Points]) -> list[Inspection]:
        motion, head = self.second_view.motion, self.network.roi_head
        views = [view for points in clouds for view in (points, motion.points(points))]
        found = self._inference.find(views, in_half=True)
        return [
            (
                (one.boxes, motion.boxes(other.boxes)),
                features_from(head, one.hidden, one.class_logits),
            )
            for one, other in zip(found[::2], found[1::2], strict=True)
        ]

    def glance(self, clouds: Sequence[Points]) -> list[Boxes]:
        standing = [x[rise_above_ground(x) > _GROUND_LAYER_M] for x in clouds]
        return [x.boxes for x in self._inference.find(standing, True, first_stage_only=True)]

    def maker(self) -> Callable[[str], PvRcnn]:
        return partial(PvRcnn, self.network_copy(self.network.config).cpu())

    def with_classes(self, classes: Sequence[str]) -> PvRcnn:
        if tuple(classes) == self.classes:
            return self
        return PvRcnn(checkpoint.with_classes(self.network, classes), str(self.network.device))

    def renamed(self, new_names: Mapping[str, str]) -> PvRcnn:
        """A class that it knows by both names keeps what was learnt under the new one."""
        kept = self.with_classes([x for x in self.classes if new_names.get(x) not in self.classes])
        return kept.with_config(kept.network.config.renamed(new_names))

    def with_anchors_for(self, boxes: Boxes) -> PvRcnn:
        return self.with_config(self.network.config.with_anchors_for(boxes))

    def with_weights(self, weights: Mapping[str, torch.Tensor]) -> PvRcnn:
        network = self.network_copy(self.network.config)
        network.load_state_dict(weights)
        return PvRcnn(network, str(network.device))

    def reaching(self, reach_m: float) -> PvRcnn:
        return self.with_config(self.network.config.reaching(reach_m))

    def save(self, path: Path) -> None:
        checkpoint.save(self.network, path)

    def openpcdet_state(self) -> dict[str, torch.Tensor]:
        return checkpoint.openpcdet_state(self.network)

    def with_config(self, config: Config) -> PvRcnn:
        is_new = config != self.network.config
        return PvRcnn(self.network_copy(config), str(self.network.device)) if is_new else self

    def network_copy(self, config: Config) -> Network:
        """With these weights. The config may differ only in what no weight's shape depends on."""
        network = PvRcnn.untrained(config, 0, str(self.network.device)).network
        network.load_state_dict(self.network.state_dict())
        return network

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.network)


def load_detector(path: Path | str, preset: str = "kitti", device: str = "auto") -> PvRcnn:
    """Load a `.safetensors` model of ours, or an OpenPCDet checkpoint with its preset or YAML."""
    return PvRcnn(checkpoint.load(Path(path), preset), device)

"""From clouds to boxes, as many at a time as the device takes."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from heal_label.arrays import Mask, Points, finite_only
from heal_label.detection.pv_rcnn.frozen import FrozenNetwork
from heal_label.detection.pv_rcnn.network.model import Encoding, Network
from heal_label.detection.pv_rcnn.tensors import to_array
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.overlap import suppress

_CLOUDS_AT_ONCE_ON_A_GPU = 8


@dataclass(frozen=True)
class Found:
    boxes: Boxes
    hidden: Tensor
    """Each proposal's features in the second stage."""
    class_logits: Tensor
    """The first stage's, of each box."""


@dataclass(frozen=True)
class Candidates:
    """A batch's boxes before the last NMS, still on the device."""

    rows: Tensor
    """(frames, proposals, 10): the box, its score, its class, and 1 unless it is padding."""
    hidden: Tensor
    class_logits: Tensor
    has_voxels: Mask
    is_finite: Tensor
    """Whether the BEV network's answers are."""


class Inference:
    def __init__(self, network: Network) -> None:
        self.network, self._config = FrozenNetwork(network), network.config
        self._at_once = 1 if network.device.type == "cpu" else _CLOUDS_AT_ONCE_ON_A_GPU
        self._fits_in_half = network.device.type != "cpu"

    def find(
        self, clouds: Sequence[Points], in_half: bool = False, first_stage_only: bool = False
    ) -> list[Found]:
        """`in_half` allows float16 in the BEV network. The CPU's has no use for that."""
        clouds = list(map(_checked, clouds))
        due = [row for row, x in enumerate(clouds) if self._config.region.contains(x).any()]
        found: dict[int, Found] = {}
        while batch := due[: self._at_once]:
            is_half = in_half and self._fits_in_half
            self.network.bev_dtype = torch.float16 if is_half else torch.float32
            try:
                candidates = self.candidates([clouds[row] for row in batch], first_stage_only)
            except torch.OutOfMemoryError:
                self._take_fewer_than(len(batch))
                continue
            if candidates and is_half and not candidates.is_finite:
                self._fits_in_half = False
                continue
            found.update(
                (batch[i], x) for i, x in (self._finished(candidates) if candidates else [])
            )
            due = due[len(batch) :]
        no_features = torch.zeros(1, self._config.head_channels, device=self.network.device)
        nothing = Found(Boxes(), no_features, no_features[:0])
        return [found.get(row, nothing) for row in range(len(clouds))]

    @torch.inference_mode()
    def candidates(self, clouds: Sequence[Points], first_stage_only: bool) -> Candidates | None:
        """Nothing in here waits for the device."""
        network = self.network
        # TF32, which is cuDNN's default, keeps three digits.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with exact if network.device.type == "cuda" else nullcontext():
            encoding = (network.first_stage if first_stage_only else network.encode)(clouds)
        if encoding is None:
            return None
        proposals = encoding.anchors.propose(self._config.proposals)
        boxes, scores, hidden = (
            proposals.boxes,
            proposals.logits.sigmoid(),
            proposals.boxes[..., :0],
        )
        if isinstance(encoding, Encoding):
            refined, weight = network.refine(encoding, boxes), self._config.proposal_score_weight
            boxes, hidden = refined.boxes, refined.hidden
            scores = scores**weight * refined.logits.sigmoid() ** (1 - weight)
        rows = torch.dstack([boxes, scores, proposals.class_ids, proposals.is_real])
        has_voxels = (encoding.bev.rows.reshape(len(rows), -1) >= 0).any(1)
        is_finite = encoding.anchors.class_logits.sum().isfinite()
        return Candidates(rows, hidden, proposals.class_logits, np.asarray(has_voxels), is_finite)

    def _take_fewer_than(self, count: int) -> None:
        if count == 1:
            raise HealLabelError(
                f"One cloud does not fit in the memory of {self.network.device}. Free some, lower "
                "scoring.workers, or set device to 'cpu'."
            )
        self._at_once = count // 2

    def _finished(self, candidates: Candidates) -> Iterator[tuple[int, Found]]:
        config, classes = self._config, np.array(self._config.classes)
        for frame, rows in enumerate(to_array(candidates.rows)):
            if not candidates.has_voxels[frame]:
                continue
            rows = rows[rows[:, 9] > 0]
            rows[:, 6] = wrap_angle(rows[:, 6])
            sure = np.flatnonzero(rows[:, 7] >= config.min_score)
            boxes = Boxes(rows[sure, :7], classes[rows[sure, 8].astype(int)], rows[sure, 7])
            kept = suppress(boxes.geometry, boxes.scores, config.max_iou, len(boxes))
            class_logits = candidates.class_logits[frame, sure[kept].tolist()]
            yield frame, Found(boxes[kept], candidates.hidden[frame, : len(rows)], class_logits)


def _checked(points: Points) -> Points:
    if np.ndim(points) != 2 or np.shape(points)[1] != 4:
        raise ValueError(f"Points must be (N, 4): x, y, z, intensity; not {np.shape(points)}")
    return finite_only(np.asarray(points, np.float32))

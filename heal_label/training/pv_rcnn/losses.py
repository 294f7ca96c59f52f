"""PV-RCNN's seven losses, with OpenPCDet's weights."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from heal_label.detection.pv_rcnn.config import Config
from heal_label.detection.pv_rcnn.network import box_coding
from heal_label.detection.pv_rcnn.network.anchor_head import DIRECTION_OFFSET_RAD, AnchorPredictions
from heal_label.detection.pv_rcnn.network.model import Encoding
from heal_label.detection.pv_rcnn.network.roi_head import Refinements
from heal_label.detection.pv_rcnn.tensors import to_array, to_tensor
from heal_label.training.pv_rcnn import targets
from heal_label.training.pv_rcnn.targets import BACKGROUND, IGNORED, RoiTargets, Truth

_BOX_WEIGHT, _DIRECTION_WEIGHT = 2.0, 0.2
_SMOOTH_L1_BETA = 1 / 9


def all_losses(
    encoding: Encoding,
    refinements: Refinements,
    roi_targets: Sequence[RoiTargets],
    truths: Sequence[Truth],
    config: Config,
) -> dict[str, Tensor]:
    """The weighted losses by name. Training minimises their sum."""
    return {
        **anchor_losses(encoding.anchors, truths, config),
        "point": _keypoint_loss(encoding, truths),
        **_roi_losses(refinements, roi_targets),
    }


def anchor_losses(
    predictions: AnchorPredictions, truths: Sequence[Truth], config: Config
) -> dict[str, Tensor]:
    logits, deltas = predictions.class_logits, predictions.deltas
    grid = to_array(predictions.grid)
    per_frame = [targets.anchor_targets(grid, x, config.anchors) for x in truths]
    labels = np.stack([labels for labels, _ in per_frame])
    frames, rows = np.nonzero(labels > BACKGROUND)
    # Each frame counts the same, however many objects it has.
    frame_weights = 1 / len(truths) / np.bincount(frames, minlength=len(truths)).clip(1)

    class_weights = np.stack([truth.asked for truth in truths]) * frame_weights[:, None]
    weights = (
        to_tensor(labels != IGNORED, logits)[..., None] * to_tensor(class_weights, logits)[:, None]
    )
    is_class = to_tensor(labels[..., None] == np.arange(1, logits.shape[2] + 1), logits)

    positives = to_tensor(frames, logits), to_tensor(rows, logits)
    positive_weights = to_tensor(frame_weights[frames], logits)
    boxes = to_tensor(np.concatenate([boxes for _, boxes in per_frame]), logits)
    anchors = to_tensor(grid.reshape(-1, 7)[rows], logits)
    error = deltas[positives] - box_coding.encode(boxes, anchors)
    # The sine forgives a half turn, which the direction bins then settle.
    error = torch.cat([error[:, :6], error[:, 6:].sin()], dim=1)
    direction = ((boxes[:, 6] - DIRECTION_OFFSET_RAD) % math.tau >= math.pi).long()
    direction_loss = F.cross_entropy(
        predictions.direction_logits[positives], direction, reduction="none"
    )
    return {
        "rpn_cls": (_focal(logits, is_class) * weights).sum(),
        "rpn_loc": _BOX_WEIGHT * _smooth_l1(error, _SMOOTH_L1_BETA).sum(1) @ positive_weights,
        "rpn_dir": _DIRECTION_WEIGHT * direction_loss @ positive_weights,
    }


def _keypoint_loss(encoding: Encoding, truths: Sequence[Truth]) -> Tensor:
    per_frame = map(targets.keypoint_labels, to_array(encoding.keypoints.xyz), truths, strict=True)
    labels = to_tensor(np.stack(list(per_frame)), encoding.keypoint_logits)
    loss = _focal(encoding.keypoint_logits, labels > BACKGROUND) * (labels != IGNORED)
    return loss.sum() / (labels > BACKGROUND).sum().clamp(min=1)


def _roi_losses(refinements: Refinements, per_frame: Sequence[RoiTargets]) -> dict[str, Tensor]:
    iou = to_tensor(np.stack([x.iou for x in per_frame]), refinements.rois)
    boxes = to_tensor(np.stack([x.boxes for x in per_frame]), iou)
    trusted = to_tensor(np.stack([x.trusted for x in per_frame]), iou)
    confidence = (2 * iou - 0.5).clamp(0, 1)
    score_loss = F.binary_cross_entropy_with_logits(
        refinements.logits[trusted], confidence[trusted], reduction="none"
    )

    foreground = iou > targets.FOREGROUND_IOU
    rois, boxes = refinements.rois[foreground], boxes[foreground]
    error = refinements.deltas[foreground] - box_coding.encode_in_own_frame(boxes, rois)
    return {
        "rcnn_cls": _mean(score_loss),
        "rcnn_reg": _mean(_smooth_l1(error, _SMOOTH_L1_BETA).sum(1)),
        "rcnn_corner": _mean(
            _smooth_l1(_corner_distances(refinements.boxes[foreground], boxes), 1)
        ),
    }


def _corner_distances(boxes: Tensor, true_boxes: Tensor) -> Tensor:
    """From each corner to its true place, or to its place after a half turn if that is nearer."""
    ends = boxes.new_tensor([-0.5, 0.5])
    corners = torch.cartesian_prod(ends, ends, ends)
    predicted = box_coding.place_in_boxes(corners, boxes)
    straight, turned = (
        (predicted - box_coding.place_in_boxes(true_corners, true_boxes)).norm(dim=-1)
        for true_corners in (corners, corners * corners.new_tensor([-1, -1, 1]))
    )
    return torch.minimum(straight, turned)


def _focal(logits: Tensor, positive: Tensor) -> Tensor:
    wrong_logits = torch.where(positive, -logits, logits)
    return (
        torch.where(positive, 0.25, 0.75) * wrong_logits.sigmoid() ** 2 * F.softplus(wrong_logits)
    )


def _smooth_l1(error: Tensor, beta: float) -> Tensor:
    return F.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=beta)


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)

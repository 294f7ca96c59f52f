"""What each anchor, keypoint and proposal should have predicted for one labelled frame."""

from dataclasses import dataclass

import numpy as np

from heal_label.arrays import Floats, Ints, Mask
from heal_label.detection.pv_rcnn.config import Anchor, Config
from heal_label.detection.sample import Sample, over
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.overlap import iou_3d, points_in_boxes

IGNORED, BACKGROUND = -1, 0
"""Labels above these are a class index plus one."""

FOREGROUND_IOU = 0.55
_HARD_BACKGROUND_IOU = 0.1
_HARD_BACKGROUND_SHARE = 0.8
_KEYPOINT_MARGIN_M = np.array([0, 0, 0, 0.2, 0.2, 0.2, 0])


@dataclass(frozen=True)
class Truth:
    """A sample's labels in the model's terms."""

    boxes: Floats
    class_ids: Ints
    asked: Mask
    """For each of the model's classes, whether the annotator was asked for it."""
    sample: Sample
    lookalikes: Boxes

    @staticmethod
    def of(sample: Sample, config: Config) -> Truth:
        classes = config.classes
        boxes = sample.boxes.of_classes(classes)
        boxes = boxes[config.region.contains(boxes.geometry)]
        return Truth(
            boxes.geometry.astype(np.float32),
            np.array([classes.index(name) for name in boxes.labels], np.int64),
            np.isin(classes, sample.classes),
            sample,
            sample.lookalikes(classes),
        )

    def vouches_for(self, rows: Floats) -> Mask:
        """Where the lack of a box means that there is no object."""
        sample = self.sample
        vouched = sample.region.contains(rows) & sample.knows(rows) & ~over(rows, self.lookalikes)
        for region in sample.passed_over:
            vouched &= ~region.contains(rows)
        return vouched


def anchor_targets(grid: Floats, truth: Truth, anchors: tuple[Anchor, ...]) -> tuple[Ints, Floats]:
    """A label for each anchor of the grid, and the true box of each positive one."""
    labels = np.full(grid.shape[:4], BACKGROUND)
    labels[~truth.vouches_for(grid[:, :, 0, 0].reshape(-1, 7)).reshape(grid.shape[:2])] = IGNORED
    matches = np.zeros(grid.shape[:4], np.int64)
    for class_id, anchor in enumerate(anchors):
        members = np.flatnonzero(truth.class_ids == class_id)
        y, x = _cells_near(grid, truth.boxes[members], max(anchor.size_m))
        if not len(y):
            continue
        iou = _aligned_iou(grid[y, x, class_id].reshape(-1, 7), truth.boxes[members])
        best_for_a_box = ((iou == iou.max(0)) & (iou > 0)).any(1)
        near = labels[y, x, class_id].ravel()
        near[iou.max(1) >= anchor.unmatched_iou] = IGNORED
        near[(iou.max(1) >= anchor.matched_iou) | best_for_a_box] = class_id + 1
        labels[y, x, class_id] = near.reshape(len(y), -1)
        matches[y, x, class_id] = members[iou.argmax(1)].reshape(len(y), -1)
    return labels.ravel(), truth.boxes[matches[labels > BACKGROUND]]


def keypoint_labels(xyz: Floats, truth: Truth) -> Ints:
    """1 inside a box, and ignored just outside one."""
    # The point head knows no classes, so its background must be free of every one of them.
    labels = np.where(truth.vouches_for(xyz) & truth.asked.all(), BACKGROUND, IGNORED)
    labels[points_in_boxes(xyz, truth.boxes + _KEYPOINT_MARGIN_M).any(0)] = IGNORED
    labels[points_in_boxes(xyz, truth.boxes).any(0)] = 1
    return labels


@dataclass(frozen=True)
class RoiTargets:
    """For each RoI of a frame: the best IoU with a true box of its class, and that box."""

    rois: Floats
    iou: Floats
    boxes: Floats
    trusted: Mask
    """False where a low IoU may only mean that nobody labelled the object."""

    def __getitem__(self, rows: Ints) -> RoiTargets:
        return RoiTargets(*(column[rows] for column in vars(self).values()))


def match_rois(rois: Floats, class_ids: Ints, truth: Truth) -> RoiTargets:
    vouched = truth.vouches_for(rois) & truth.asked[class_ids]
    if not len(truth.boxes):
        return RoiTargets(rois, np.zeros(len(rois)), rois, vouched)
    iou = iou_3d(rois, truth.boxes) * (class_ids[:, None] == truth.class_ids)
    best = iou.max(1)
    return RoiTargets(rois, best, truth.boxes[iou.argmax(1)], vouched | (best >= FOREGROUND_IOU))


def sample_rois(iou: Floats, count: int, random: np.random.Generator) -> Ints:
    """Up to half foreground, and of the rest mostly near misses."""
    foreground = random.permutation(np.flatnonzero(iou >= FOREGROUND_IOU))
    hard = np.flatnonzero((iou < FOREGROUND_IOU) & (iou >= _HARD_BACKGROUND_IOU))
    easy = np.flatnonzero(iou < _HARD_BACKGROUND_IOU)
    if not len(hard) and not len(easy):
        return random.choice(foreground, count)
    foreground = foreground[: count // 2]
    rest = count - len(foreground)
    hard_count = min(int(rest * _HARD_BACKGROUND_SHARE), len(hard)) if len(easy) else rest
    chosen = foreground, random.choice(hard, hard_count), random.choice(easy, rest - hard_count)
    return np.concatenate(chosen)


def _cells_near(grid: Floats, boxes: Floats, anchor_length_m: float) -> tuple[Ints, ...]:
    near = np.zeros(grid.shape[:2], bool)
    for x, y, _, length, width, _, _ in boxes:
        reach_m = (max(length, width) + anchor_length_m) / 2
        rows = np.searchsorted(grid[:, 0, 0, 0, 1], [y - reach_m, y + reach_m])
        columns = np.searchsorted(grid[0, :, 0, 0, 0], [x - reach_m, x + reach_m])
        near[slice(*rows), slice(*columns)] = True
    return np.nonzero(near)


def _aligned_iou(first: Floats, second: Floats) -> Floats:
    """BEV IoU once each box is turned to the nearest axis."""

    def extent(boxes: Floats) -> tuple[Floats, Floats]:
        along_x = np.abs(wrap_angle(boxes[:, 6:], np.pi)) < np.pi / 4
        half_size = np.where(along_x, boxes[:, [3, 4]], boxes[:, [4, 3]]) / 2
        return boxes[:, :2] - half_size, boxes[:, :2] + half_size

    (low, high), (other_low, other_high) = extent(first), extent(second)
    sides = np.minimum(high[:, None], other_high) - np.maximum(low[:, None], other_low)
    shared = sides.clip(0).prod(2)
    iou: Floats = shared / (
        (high - low).prod(1)[:, None] + (other_high - other_low).prod(1) - shared
    )
    return iou

"""Mistakes planted in real labels, and how many the audit finds."""

import itertools
import math
from dataclasses import replace

import numpy as np

import heal_label as hl
from heal_label.geometry.overlap import iou_bev, points_in_boxes
from heal_label.workspace.records import frames, labels
from heal_label.workspace.store import Store

KINDS = "no box", "no points", "floats", "sunk", "odd size", "reversed"
ENOUGH_POINTS = 20


def with_mistake(sample, kind, random):
    """In one object of any of the classes. None if the frame has none that can be seen."""
    boxes = sample.boxes
    is_seen = points_in_boxes(sample.points, boxes.geometry).sum(1) >= ENOUGH_POINTS
    rows = np.flatnonzero(is_seen & np.isin(boxes.labels, ["Car", "Pedestrian", "Cyclist"]))
    if not len(rows):
        return None
    row, geometry = random.choice(rows), boxes.geometry.copy()
    box = geometry[row]
    match kind:
        case "no box":
            return boxes[np.arange(len(boxes)) != row]
        case "no points":
            while True:
                box[:2] = random.uniform([5, -25], [50, 25])
                above_ground = box[None] + [0, 0, 0.15, 0, 0, -0.3, 0]
                is_free = not iou_bev(box[None], boxes.geometry).any()
                is_free &= not points_in_boxes(sample.points, above_ground).any()
                if is_free and sample.region.contains(box[None])[0]:
                    return hl.Boxes([*boxes.geometry, box], [*boxes.labels, boxes.labels[row]])
        case "floats" | "sunk":
            box[2] += random.uniform(0.4, 0.8) * (1 if kind == "floats" else -1)
        case "odd size":
            factor, side = random.uniform(1.5, 2) ** random.choice([-1, 1]), random.integers(3, 6)
            box[2] += (side == 5) * box[5] * (factor - 1) / 2
            box[side] *= factor
        case "reversed":
            box[6] += math.pi
    return boxes.with_geometry(geometry)


def trial(workspace, seed, split=None):
    """Plants in a tenth of the frames. Each planted kind, and whether it is in the top fifth."""
    store, random = Store.open(workspace.root), np.random.default_rng(seed)
    ids = [
        x
        for name in ([split] if split else ["train", "val"])
        for x in labels.current_ids(store, name)
    ]
    ids.sort(key=lambda x: labels.get(store, x).frame)
    kinds, planted = itertools.cycle(random.permutation(KINDS).tolist()), {}
    kind = next(kinds)
    for id_ in random.permutation(ids).tolist():
        boxes = with_mistake(labels.sample(store, id_), kind, random)
        if boxes is not None:
            original = labels.get(store, id_)
            with store.transaction():
                labels.append(store, replace(original, boxes=boxes))
            planted[original.frame], kind = (kind, original), next(kinds)
        if len(planted) == len(ids) // 10:
            break
    ranked = [x.frame for x in workspace.audit().frames]
    ranked = [x for x in ranked if split in (None, frames.get(store, x).split)]
    with store.transaction():
        for _, original in planted.values():
            labels.append(store, original)
    return [(kind, frame in ranked[: len(ids) // 5]) for frame, (kind, _) in planted.items()]

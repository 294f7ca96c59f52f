"""Random changes that keep a labelled scene plausible."""

import math
from collections.abc import Sequence

import numpy as np

from heal_label.detection.sample import Sample
from heal_label.geometry.scene_transform import SceneTransform
from heal_label.training.gt_sampling import GtDatabase

_MAX_TURN_RAD = math.pi / 4
_SCALES = 0.95, 1.05


def augment(
    batch: Sequence[Sample],
    bank: GtDatabase | None,
    classes: Sequence[str],
    half_turns: bool,
    random: np.random.Generator,
) -> list[Sample]:
    """Paste objects of these classes into each sample, then mirror, turn and scale it."""
    # A batch takes the half turn as one, so that camera-view frames share half of the map.
    base_rad = math.pi if half_turns and random.random() < 0.5 else 0.0
    augmented = []
    for sample in batch:
        motion = SceneTransform(
            mirror=random.random() < 0.5,
            turn_rad=base_rad + random.uniform(-_MAX_TURN_RAD, _MAX_TURN_RAD),
            scale=random.uniform(*_SCALES),
        )
        pasted = bank.pasted_into(sample, classes, random) if bank else sample
        augmented.append(pasted.moved(motion))
    return augmented

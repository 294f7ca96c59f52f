"""Random changes that keep a labelled scene plausible."""

import math
from collections.abc import Sequence

import numpy as np

from heal_label.detection.example import Example
from heal_label.detection.pasting import Bank
from heal_label.geometry.motion import Motion

_MAX_TURN_RAD = math.pi / 4
_SCALES = 0.95, 1.05


def augment(
    batch: Sequence[Example],
    bank: Bank | None,
    classes: Sequence[str],
    half_turns: bool,
    random: np.random.Generator,
) -> list[Example]:
    """Paste objects of these classes into each example, then mirror, turn and scale it."""
    # A batch takes the half turn as one, so that camera-view frames share half of the map.
    base_rad = math.pi if half_turns and random.random() < 0.5 else 0.0
    augmented = []
    for example in batch:
        motion = Motion(
            mirror=random.random() < 0.5,
            turn_rad=base_rad + random.uniform(-_MAX_TURN_RAD, _MAX_TURN_RAD),
            scale=random.uniform(*_SCALES),
        )
        pasted = bank.pasted_into(example, classes, random) if bank else example
        augmented.append(pasted.moved(motion))
    return augmented

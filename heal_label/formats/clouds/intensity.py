"""Which intensities stand for 0 and for 1. Files do not say, and sensors differ."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats.clouds.cloud import Cloud

type Range = tuple[float, float]

_OUTLIERS = 0.01
_BEYOND_UNIT = 2  # some sensors that mean 0..1 go a little over
_REMEDY = "Name the values for darkest and brightest with --intensity-range LOW,HIGH."


def infer_range(clouds: Sequence[Cloud]) -> Range:
    """One range for all the clouds of a source: up to 1, to 255, or to a higher power of two."""
    tops = [_top(cloud) for cloud in clouds]
    # A majority decides, so that one odd file spoils no other.
    top = statistics.median_high([x for x in tops if x > 0] or [0])
    if top < _BEYOND_UNIT:
        return 0, 1
    return 0, max(
        2 ** math.ceil(math.log2(max(top, *(x for x in tops if x < 4 * top)) + 1)) - 1, 255
    )


def require_fitting(cloud: Cloud, inferred: Range, place: object) -> None:
    """Refuse a cloud that an inferred range does not hold."""
    intensities, (low, high) = cloud.sample.values[:, 3], inferred
    if np.mean((intensities < low) | (intensities > _BEYOND_UNIT * high)) > 0.25:
        raise HealLabelError(
            f"The intensity of {place} runs from {intensities.min():g} to {intensities.max():g}, "
            f"but its source is read as {low:g} to {high:g}. {_REMEDY}"
        )


def is_black(cloud: Cloud, intensity_range: Range) -> bool:
    """It may be a dark scene, or be meant as 0 to 1."""
    return intensity_range[0] == 0 and 0 < _top(cloud) <= 1 and intensity_range[1] >= 255


def _top(cloud: Cloud) -> float:
    intensities = np.sort(cloud.sample.values[:, 3])
    return float(intensities[-1 - int(_OUTLIERS * len(intensities))])

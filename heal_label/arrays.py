"""The NumPy arrays that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]

type Points = NDArray[np.float32]
"""(N, 4): x, y, z in metres in the sensor frame, and intensity in 0..1."""


def finite_only(points: Points) -> Points:
    finite = np.isfinite(points)
    return points if finite.all() else points[finite.all(1)]

"""The NumPy arrays that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

Points: TypeAlias = NDArray[np.float32]
"""(N, 4): x, y, z in metres in the sensor frame, and intensity in 0..1."""


def finite_only(points: Points) -> Points:
    finite = np.isfinite(points)
    return points if finite.all() else points[finite.all(1)]

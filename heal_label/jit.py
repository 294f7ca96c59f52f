"""numba's decorators with our options, typed so that a kernel keeps its signature."""

from collections.abc import Callable
from typing import Any, cast

import numba

# OpenMP shares PyTorch's threads, and the TBB that comes with Open3D is one that numba warns of.
vars(numba.config)["THREADING_LAYER_PRIORITY"] = ["omp", "tbb", "workqueue"]

prange: Callable[[int], range] = numba.prange


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with strict IEEE arithmetic, which exact neighbour searches rely on."""
    return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy"))


def parallel_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, with each `prange` loop spread over the cores."""
    compiled = numba.njit(function, cache=True, nogil=True, error_model="numpy", parallel=True)
    return cast(Function, compiled)

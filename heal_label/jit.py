"""numba's decorators with our options, typed so that a kernel keeps its signature."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# OpenMP shares PyTorch's threads, and the TBB that comes with Open3D is one that numba warns of.
vars(numba.config)["THREADING_LAYER_PRIORITY"] = ["omp", "tbb", "workqueue"]

prange: Callable[[int], range] = numba.prange


def kernel(function: _Function) -> _Function:
    """Compile with strict IEEE arithmetic, which exact neighbour searches rely on."""
    return cast(_Function, numba.njit(function, cache=True, nogil=True, error_model="numpy"))


def parallel_kernel(function: _Function) -> _Function:
    """Like `kernel`, with each `prange` loop spread over the cores."""
    compiled = numba.njit(function, cache=True, nogil=True, error_model="numpy", parallel=True)
    return cast(_Function, compiled)

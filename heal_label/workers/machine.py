"""This machine's cores and GPUs, and how workers share them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numba
import psutil
import torch

import heal_label.jit  # noqa: F401  (it chooses numba's threads, which asking for them starts)

WORKERS_A_GPU = 4
"""While one of them reads or explains, the others keep the GPU at work."""

_BYTES_A_WORKER, _GPU_BYTES_A_WORKER = 2e9, 5e9
_CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    """Those that this process may use."""
    return int(torch.get_num_threads())


def room_for_workers(names: Sequence[str]) -> int:
    """Within a container's limits, too, where it has any."""
    free_bytes, free_cores = psutil.virtual_memory().available, cores()
    with suppress(OSError, ValueError):  # no limit reads "max"
        own_bytes = psutil.Process().memory_info().rss
        free_bytes = min(free_bytes, int((_CGROUP / "memory.max").read_text()) - own_bytes)
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        free_cores = min(free_cores, math.ceil(quota / period))
    most = min(free_cores, free_bytes // _BYTES_A_WORKER)
    if torch.device(names[0]).type == "cuda":
        torch.cuda.empty_cache()  # of a training
        least_bytes = min(torch.cuda.mem_get_info(x)[0] for x in names)
        most = min(most, min(least_bytes // _GPU_BYTES_A_WORKER, WORKERS_A_GPU) * len(names))
    return max(int(most), 1)


def share_cores(jobs: int) -> None:
    """From now on, this process takes only its share."""
    _use(max(cores() // jobs, 1))


@contextmanager
def cores_shared(jobs: int) -> Iterator[None]:
    before = cores()
    share_cores(jobs)
    try:
        yield
    finally:
        _use(before)


def _use(threads: int) -> None:
    numba.set_num_threads(min(threads, vars(numba.config)["NUMBA_NUM_THREADS"]))
    torch.set_num_threads(threads)

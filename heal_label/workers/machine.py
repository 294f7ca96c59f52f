"""This machine's cores and GPUs, and how workers share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import numba
import psutil
import torch

import heal_label.jit  # noqa: F401  (it chooses numba's threads, which asking for them starts)
from heal_label.errors import HealLabelError

WORKERS_A_GPU = 4
"""While one of them reads or explains, the others keep the GPU at work."""

_BYTES_A_WORKER, _GPU_BYTES_A_WORKER = 2e9, 5e9


def usable_device(name: str) -> torch.device:
    has_triton = find_spec("triton") is not None
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and has_triton else "cpu"
    try:
        device = torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise HealLabelError(
            f"PyTorch cannot use the device {name!r} here. Set device to 'auto' or 'cpu'."
        ) from error
    if device.type != "cpu" and not (device.type == "cuda" and has_triton):
        raise HealLabelError(
            f"The device {name!r} needs Triton, which comes with PyTorch for CUDA on Linux. Set "
            "device to 'auto' or 'cpu'."
        )
    return device


def devices(name: str) -> list[str]:
    """All that a setting allows: every GPU, unless it names one."""
    if (device := usable_device(name)).type == "cpu" or ":" in name:
        return [str(device)]
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def cores() -> int:
    """Those that this process may use."""
    return int(torch.get_num_threads())


def room_for_workers(names: list[str]) -> int:
    most = min(cores(), psutil.virtual_memory().available // _BYTES_A_WORKER)
    if torch.device(names[0]).type == "cuda":
        least_bytes = min(torch.cuda.get_device_properties(x).total_memory for x in names)
        each = min(max(least_bytes // _GPU_BYTES_A_WORKER, 1), WORKERS_A_GPU)
        most = min(most, each * len(names))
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

"""From the setting `device` to devices that have been seen to work."""

import hashlib
import logging
import warnings
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import torch
from platformdirs import user_cache_path

from heal_label.detection.pv_rcnn import gpu_check
from heal_label.errors import HealLabelError
from heal_label.workers.machine import cores
from heal_label.workers.process import Process
from heal_label.workers.worker_pool import WorkerLostError

_KERNELS = Path(gpu_check.__file__).with_name("kernels") / "gpu"


@cache
def usable_devices(name: str) -> tuple[str, ...]:
    """All that a setting allows: every GPU that passes its check, unless it names one."""
    if not (gpus := _gpus_named(name)):
        return ("cpu",)
    faults = {gpu: fault for gpu in gpus if (fault := fault_of(gpu))}
    usable = tuple(gpu for gpu in gpus if gpu not in faults)
    reasons = "; ".join(f"{gpu} cannot be used, as {fault}" for gpu, fault in faults.items())
    if not usable and name != "auto":
        raise HealLabelError(f"{reasons}. Set device to 'auto' or 'cpu'.")
    if faults:
        chosen = ", ".join(usable) or "the CPU"
        logging.getLogger(__name__).warning("heal-label is using %s: %s.", chosen, reasons)
    return usable or ("cpu",)


def usable_device(name: str) -> torch.device:
    return torch.device(usable_devices(name)[0])


def fault_of(gpu: str) -> str | None:
    """The answer is remembered for this model of GPU and these versions, unless it may pass."""
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's, of a GPU that is too old
            gpu_check.require_triton()
            memory = _memory_of(gpu)
        with suppress(OSError):
            return memory.read_text("utf-8") or None
        fault = _checked_apart(gpu)
    except (HealLabelError, RuntimeError) as passing:
        return gpu_check.first_line(passing).rstrip(".")
    with suppress(OSError):  # a home folder that cannot be written only costs time
        memory.parent.mkdir(parents=True, exist_ok=True)
        memory.write_text(fault or "", "utf-8")
    return fault


def forget_checks() -> None:
    usable_devices.cache_clear()
    for memory in _memories().glob("*"):
        memory.unlink(missing_ok=True)


def _gpus_named(name: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(count)]
    if name in gpus:
        return [name]
    if name in ("cpu", "auto") or (name == "cuda" and gpus):
        return gpus
    raise HealLabelError(f"The device {name!r} cannot be used here. Set device to 'auto' or 'cpu'.")


def _checked_apart(gpu: str) -> str | None:
    """In a process of its own, since a compiler that does not know a GPU may abort."""
    process = Process(partial(_Check, gpu), cores())
    try:
        process.ready.result()
        fault: str | None = process.call("run").result()
        return fault
    except WorkerLostError:
        return "a test detection on it has crashed"
    finally:
        process.stop()


class _Check:
    def __init__(self, gpu: str) -> None:
        self.run = partial(gpu_check.fault_of, gpu)


def _memory_of(gpu: str) -> Path:
    kernels = [path.read_text("utf-8") for path in sorted(_KERNELS.glob("*.py"))]
    key = torch.cuda.get_device_name(gpu), torch.__version__, version("triton"), kernels
    return _memories() / hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def _memories() -> Path:
    return user_cache_path("heal-label") / "gpu-checks"

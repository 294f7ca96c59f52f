"""Workers as Ray actors. All that they need comes through Ray, so they share no disk with us."""

import math
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from heal_label.errors import HealLabelError
from heal_label.workers.machine import WORKERS_A_GPU
from heal_label.workers.worker_pool import Worker, WorkerLostError

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ImportError as error:
    raise HealLabelError(
        "scoring.ray needs Ray, in the cluster's version: pip install '.[ray]' in heal-label's "
        "checkout."
    ) from error

_CONNECT_TIMEOUT_S = 10


@contextmanager
def connect(address: str, device: str, wanted: int, most: int) -> Iterator[Cluster]:
    """A program that has called `ray.init` itself keeps its connection."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                if (place := urlsplit(f"//{address.rpartition('//')[2]}")).port:
                    # Ray would go on trying for minutes.
                    socket.create_connection(
                        (place.hostname, place.port), _CONNECT_TIMEOUT_S
                    ).close()
                ray.init(address, logging_level="error", log_to_driver=False)
            except (OSError, RuntimeError, ValueError) as error:
                raise HealLabelError(
                    f"Cannot join the Ray cluster at {address}: {error} Start it, or correct "
                    "scoring.ray."
                ) from error
            stack.callback(ray.shutdown)
        yield Cluster(device, wanted, most)


class Cluster:
    def __init__(self, device: str, wanted: int, most: int) -> None:
        """With 0 wanted, it takes all that is free: the GPUs if it has any, or else the cores."""
        free, self._needs = ray.available_resources(), {"num_cpus": 1.0}
        room = free.get("CPU", 0)
        if gpus := 0 if device == "cpu" else ray.cluster_resources().get("GPU", 0):
            room = min(room, free.get("GPU", 0) * WORKERS_A_GPU)
        self.size = min(wanted or int(room), most)
        if not self.size:
            raise HealLabelError(
                "The Ray cluster has no room for a worker. To wait for some, set scoring.workers."
            )
        if gpus:
            self._needs["num_gpus"] = 1 / min(math.ceil(self.size / gpus), WORKERS_A_GPU)
        self._shipped = cache(ray.put)

    def spawn(self, make: Callable[[str], object], place: int) -> Worker:
        return _Actor(self._shipped(make), self._needs)


class _Resident:
    def settle(self, wanted_version: str, make: Callable[[str], object], device: str) -> None:
        from heal_label.workers.machine import share_cores

        if (own := version("heal-label")) != wanted_version:
            raise HealLabelError(
                f"A Ray node has heal-label {own}. Install {wanted_version} there."
            )
        share_cores(1)  # Ray has told PyTorch how many it has, but not numba
        self._object = make(device)

    def call(self, method: str, *arguments: object) -> object:
        return getattr(self._object, method)(*arguments)


class _Actor:
    def __init__(self, make: object, needs: dict[str, float]) -> None:
        self._handle: Any = ray.remote(_Resident).options(**needs).remote()
        device = "cuda" if "num_gpus" in needs else "cpu"
        self.ready = _in_our_terms(self._handle.settle.remote(version("heal-label"), make, device))

    def call(self, method: str, *arguments: object) -> Future[Any]:
        return _in_our_terms(self._handle.call.remote(method, *arguments))

    def stop(self) -> None:
        ray.kill(self._handle)


def _in_our_terms(reference: Any) -> Future[Any]:
    ours = Future[Any]()

    def pass_on(theirs: Future[Any]) -> None:
        if (error := theirs.exception()) is None:
            ours.set_result(theirs.result())
        elif isinstance(error, RayTaskError) and isinstance(error.cause, HealLabelError):
            ours.set_exception(error.cause)
        elif isinstance(error, RayError) and not isinstance(error, RayTaskError):
            ours.set_exception(
                WorkerLostError(
                    "Ray's workers keep ending. Each node needs heal-label installed, and 2 GB "
                    f"for each core. Ray says: {error}"
                )
            )
        else:
            ours.set_exception(error)

    reference.future().add_done_callback(pass_on)
    return ours

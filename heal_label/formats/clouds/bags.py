"""PointCloud2 topics in ROS 1 bags, ROS 2 bags and MCAP files."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.formats.clouds.cloud import Cloud
from heal_label.formats.files import suffix_of

SUFFIXES = ".bag", ".db3", ".mcap"


@dataclass(frozen=True)
class Bag:
    count: int
    clouds: Iterator[tuple[int, Cloud | HealLabelError]]
    """By the number of the message on its topic. One bad message does not end them."""


def is_bag(path: Path) -> bool:
    return is_ros2_folder(path) or suffix_of(path) in SUFFIXES


def is_ros2_folder(path: Path) -> bool:
    storage = (x for pattern in ("*.db3*", "*.mcap*") for x in path.glob(pattern))
    return (path / "metadata.yaml").is_file() and any(storage)


@contextmanager
def opened(path: Path, topic: str | None, stride: int, scratch: Path) -> Iterator[Bag]:
    """A bag that is compressed as a whole is unpacked in `scratch` for that long."""
    # -P keeps Python from importing what lies in the current folder.
    command = [sys.executable, "-P", "-m", f"{__package__}.bag_worker"]
    with subprocess.Popen(
        [*command, str(path), topic or "", str(stride)],
        env=os.environ | {"TMPDIR": str(scratch), "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as worker:
        try:
            replies = _replies(worker, path)
            yield Bag(next(replies), replies)
        finally:
            worker.kill()


def _replies(worker: subprocess.Popen[bytes], path: Path) -> Iterator[Any]:
    assert worker.stdout is not None
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            reply = pickle.load(worker.stdout)  # written by our worker, never taken from the bag
            if isinstance(reply, HealLabelError):
                raise reply
            yield reply
    if status := worker.wait():
        raise HealLabelError(f"Reading {path} failed with status {status}. Check the bag.")

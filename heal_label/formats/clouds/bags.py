"""PointCloud2 topics in ROS 1 bags, ROS 2 bags and MCAP files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.formats.clouds.cloud import Cloud
from heal_label.formats.files import suffix_of
from heal_label.workers.process import Process
from heal_label.workers.worker_pool import WorkerLostError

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
def opened(path: Path, topic: str | None, stride: int, scratch: Path | None) -> Iterator[Bag]:
    """A bag that is compressed as a whole is unpacked in `scratch` for that long."""
    with TemporaryDirectory(dir=scratch) as folder:  # a worker that is stopped cannot tidy up
        worker = Process(partial(_reader, path, topic, stride, Path(folder)), threads=1)
        try:
            replies = _replies(worker, path)
            yield Bag(next(replies), replies)
        finally:
            worker.stop()


def _reader(path: Path, topic: str | None, stride: int, scratch: Path) -> Iterator[object]:
    from heal_label.formats.clouds import bag_worker  # only the worker needs its libraries

    bag_worker.confine(scratch)
    return bag_worker.contents(path, topic, stride)


def _replies(worker: Process, path: Path) -> Iterator[Any]:
    try:
        worker.ready.result()
        following = worker.call("__next__")
        while True:
            reply = following.result()
            following = worker.call("__next__")  # it reads on while the caller works
            yield reply
    except StopIteration:
        return
    except WorkerLostError:
        raise HealLabelError(f"Reading {path} has crashed. Check the bag.") from None

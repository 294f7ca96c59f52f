"""Reading a bag for `bags.Bag`, in a process of its own.

A bag's compressed chunks can unpack to any size, and the libraries set no bound. So they run here,
where the system does.
"""

import itertools
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from mcap.reader import make_reader
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.clouds.cloud import Cloud
from heal_label.formats.clouds.fields import from_records
from heal_label.formats.files import parsing, suffix_of

_TYPE = "sensor_msgs/msg/PointCloud2"
_FIELD_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], start=1))

type _Messages = Callable[[str], Iterator[tuple[str, bytes]]]
"""The encoding and the bytes of each message on a topic."""


def contents(path: Path, topic: str | None, stride: int) -> Iterator[object]:
    """The number of clouds, then for each its message's number and it, or why it is unreadable."""
    with parsing(path, "a whole, indexed bag"), ExitStack() as stack:
        counts, messages = (_open_mcap if suffix_of(path) == ".mcap" else _open_ros)(path, stack)
        topic = _chosen(+counts, topic, path)
        yield len(range(0, counts[topic], stride))
        for number, message in itertools.islice(enumerate(messages(topic)), 0, None, stride):
            place = f"{path}, message {number} on {topic}"
            try:
                with parsing(place, "a PointCloud2"):
                    cloud: object = Cloud.of(_values(_decoded(*message), place), place)
            except HealLabelError as problem:
                cloud = problem
            yield number, cloud


def _open_ros(path: Path, stack: ExitStack) -> tuple[Counter[str], _Messages]:
    is_ros1 = suffix_of(path) == ".bag" and path.is_file()
    reader: Any = stack.enter_context(rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(path))
    clouds = [x for x in reader.connections if x.msgtype == _TYPE]

    def messages(topic: str) -> Iterator[tuple[str, bytes]]:
        for _, _, data in reader.messages([x for x in clouds if x.topic == topic]):
            yield "ros1" if is_ros1 else "cdr", data

    return sum((Counter({x.topic: x.msgcount}) for x in clouds), Counter()), messages


def _open_mcap(path: Path, stack: ExitStack) -> tuple[Counter[str], _Messages]:
    """rosbags takes only those of ROS 2."""
    reader = make_reader(stack.enter_context(path.open("rb")), validate_crcs=True)
    summary = reader.get_summary()
    # Sorting a file that has no index would hold all of it in memory.
    in_order = bool(summary and summary.chunk_indexes)
    found: Iterator[tuple[Any, Any, int]]
    if summary and summary.statistics and summary.channels:
        found = (
            (summary.schemas.get(summary.channels[id_].schema_id), summary.channels[id_], count)
            for id_, count in summary.statistics.channel_message_counts.items()
        )
    else:
        found = ((x, channel, 1) for x, channel, _ in reader.iter_messages(log_time_order=in_order))
    counts: Counter[str] = Counter()
    for schema, channel, count in found:
        if schema and schema.name in (_TYPE, _TYPE.replace("/msg", "")):
            counts[channel.topic] += count

    def messages(topic: str) -> Iterator[tuple[str, bytes]]:
        for _, channel, message in reader.iter_messages([topic], log_time_order=in_order):
            yield channel.message_encoding, message.data

    return counts, messages


def _chosen(counts: Counter[str], topic: str | None, path: Path) -> str:
    fitting = [x for x in counts if topic is None or x.lstrip("/") == topic.lstrip("/")]
    if len(fitting) == 1:
        return fitting[0]
    if not counts:
        raise HealLabelError(f"{path} has no PointCloud2 message. Record or convert to that type.")
    raise HealLabelError(
        f"{path} has clouds on {', '.join(sorted(counts))}. Name one with --topic."
    )


def _decoded(encoding: str, data: bytes) -> Any:
    # By the standard definition: rosbags would compile the bag's own into Python code.
    if encoding == "ros1":
        return _types(Stores.ROS1_NOETIC).deserialize_ros1(data, _TYPE)
    return _types(Stores.LATEST).deserialize_cdr(data, _TYPE)


_types = cache(get_typestore)


def _values(message: Any, place: str) -> Floats:
    limits.require_within(limits.POINTS, message.height * message.width, "points", place)
    fields = {x.name: x for x in message.fields if x.datatype in _FIELD_TYPES}
    order = ">" if message.is_bigendian else "<"
    layout = {name: (order + _FIELD_TYPES[x.datatype], x.offset) for name, x in fields.items()}
    # Rows may be padded, and some drivers leave their step at 0.
    steps = max(message.row_step, message.width * message.point_step), message.point_step
    shape = message.height, message.width
    records = np.ndarray(shape, np.dtype(layout), message.data, strides=steps)  # type: ignore[call-overload]
    return from_records(records.reshape(-1), place)


def confine(scratch: Path) -> None:
    """Bound this process's memory and files, and have it unpack in `scratch`."""
    tempfile.tempdir = str(scratch)
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # the user's own limit is lower
            resource.setrlimit(resource.RLIMIT_DATA, (limits.BAG_MEMORY_BYTES,) * 2)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limits.UNPACKED_BYTES,) * 2)

"""Inputs of our own, written by hand or by other libraries than those that read them."""

import json
import re
import time
from contextlib import suppress

import numpy as np
import psutil
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import heal_label as hl
from heal_label.workspace.records import exports, frames
from heal_label.workspace.store import Store

CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"


def cloud(seed=0, count=400, brightest=1.0):
    """Flat ground where the model expects it, with some clutter. Exact in text and in LAS."""
    random = np.random.default_rng(seed)
    xy = random.uniform(-30, 30, (count, 2))
    z = -1.73 + random.uniform(0, 2, count) * (random.random(count) < 0.3)
    intensity = random.integers(0, 256, count) / 255 * brightest
    return np.column_stack([xy.round(3), z.round(3), intensity.round(4)]).astype("f4")


def configure(workspace, section, **values):
    """Edits heal-label.toml, and opens the workspace anew."""
    path = workspace.root / "heal-label.toml"
    lines = "".join(f"{name} = {json.dumps(x)}\n" for name, x in values.items())
    head, title, rest = path.read_text().partition(f"[{section}]\n")
    path.write_text(head + title + lines + re.sub(r"\A(\w+ = .*\n)*", "", rest))
    return hl.Workspace.open(workspace.root)


def children(parent, word):
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] if word in " ".join(child.cmdline()) else []
    return found


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values) if path.suffix == ".npy" else np.float32(values).tofile(path)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def pcd(fields, sizes, types, counts, points, data, body, width=None, height=1):
    return (
        f"VERSION .7\nFIELDS {fields}\nSIZE {sizes}\nTYPE {types}\nCOUNT {counts}\n"
        f"WIDTH {points if width is None else width}\nHEIGHT {height}\nPOINTS {points}\n"
        f"DATA {data}\n"
    ).encode() + body


def message(values, is_ros1, rows=1, order="<", row_padding=0):
    """A serialised PointCloud2, padded as drivers pad it."""
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    make = {name.split("/")[-1]: kind for name, kind in types.types.items()}
    offsets = {"x": 0, "y": 4, "z": 8, "intensity": 16}
    layout = {"names": list(offsets), "offsets": list(offsets.values()), "itemsize": 32}
    records = np.zeros(len(values), layout | {"formats": [f"{order}f4"] * 4})
    for name, column in zip(offsets, values.T, strict=True):
        records[name] = column
    data = np.pad(records.view("u1").reshape(rows, -1), [(0, 0), (0, row_padding)])
    stamp = types.types["builtin_interfaces/msg/Time"](0, 0)
    header = make["Header"](*[0] * is_ros1, stamp, "lidar")
    fields = [make["PointField"](name, offset, 7, 1) for name, offset in offsets.items()]
    size = rows, len(values) // rows
    built = make["PointCloud2"](
        header, *size, fields, order == ">", 32, data.shape[1], data.ravel(), False
    )
    return bytes((types.serialize_ros1 if is_ros1 else types.serialize_cdr)(built, CLOUD_TYPE))


def bag(path, topics, storage="SQLITE3", compression=None):
    """`topics` gives each one's clouds, or messages that are bytes already."""
    is_ros1 = path.suffix == ".bag"
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    if is_ros1:
        writer = rosbag1.Writer(path)
        compression and writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
    with writer:
        for topic, clouds in topics.items():
            connection = writer.add_connection(topic, CLOUD_TYPE, typestore=types)
            for index, values in enumerate(clouds):
                data = values if isinstance(values, bytes) else message(values, is_ros1)
                writer.write(connection, 10**8 * (index + 1), data)
    return path


def only_label(workspace):
    (frame,) = labelled(workspace).values()
    return frame


def labelled(workspace):
    """Each labelled frame's boxes, by the name that it is exported under."""
    names = exports.names(Store.open(workspace.root))
    found = {name: workspace.labels(frame) for frame, name in names.items()}
    return {name: boxes for name, boxes in found.items() if boxes is not None}


def stored_points(workspace):
    store = Store.open(workspace.root)
    names = exports.names(store)
    return {name: frames.load_points(store, frames.get(store, x)) for x, name in names.items()}


def assert_same_boxes(actual, expected, tolerance=1e-3):
    change = np.reshape(actual, (-1, 7)) - np.reshape(expected, (-1, 7))
    change[:, 6] = np.angle(np.exp(1j * change[:, 6]))
    assert np.size(actual) == np.size(expected)
    np.testing.assert_allclose(change, 0, atol=tolerance)


def weights(workspace, round_number):
    path = workspace.root / f"models/round-{round_number}.safetensors"
    return hl.load_detector(path, device="cpu").network.state_dict()


def interrupted_at(step):
    def progress(items, description):
        for item in items:
            if description == "Training" and item == step:
                raise KeyboardInterrupt
            yield item

    return progress


def until(look, patience_s=120):
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def edit_settings(workspace, old, new):
    path = workspace.root / "heal-label.toml"
    path.write_text(path.read_text().replace(old, new, 1))

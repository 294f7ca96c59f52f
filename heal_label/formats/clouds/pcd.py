"""PCL's `.pcd`. pypcd4 refuses `COUNT 0` and tabs, and Open3D drops the intensity."""

import io
import itertools
import math
import struct
from pathlib import Path

import lzf
import numpy as np

from heal_label.arrays import Floats
from heal_label.formats import limits
from heal_label.formats.clouds import table
from heal_label.formats.clouds.fields import from_columns, wanted_fields
from heal_label.formats.files import write_bytes
from heal_label.formats.text import decode

_MAX_HEADER_LINES, _MAX_LINE_BYTES = 100, 2**16


def read(content: bytes, path: Path) -> Floats:
    stream = io.BytesIO(content)
    header, header_lines = _header(stream)
    body, names = memoryview(content)[stream.tell() :], header["FIELDS"]
    counts = [int(x) for x in header.get("COUNT", ["1"] * len(names))]
    types = [
        np.dtype((f"<{kind.lower()}{int(size)}", (count,)))
        for kind, size, count, _ in zip(header["TYPE"], header["SIZE"], counts, names, strict=True)
    ]
    # Some drivers leave the width and height at 0.
    points = math.prod(map(int, header.get("POINTS") or header["WIDTH"] + header["HEIGHT"]))
    limits.require_within(limits.POINTS, points, "points", path)
    wanted = [names.index(name) for name in wanted_fields(names, path)]
    *offsets, point_bytes = itertools.accumulate((x.itemsize for x in types), initial=0)
    limits.require_within(limits.CLOUD_BYTES, points * point_bytes, "bytes of points", path)

    encoding = header["DATA"][0].lower()
    if encoding == "ascii":
        *starts, width = itertools.accumulate(counts, initial=0)
        layout = table.Layout(table.SPACES, width, [starts[x] for x in wanted])
        values = table.read_rows(decode(bytes(body), path), layout, path, header_lines)
        if len(values) != points:
            raise ValueError(f"it has {len(values):,} points where its header says {points:,}")
        return values
    if encoding == "binary_compressed":  # one whole column after the other
        body = memoryview(_decompressed(body, points * point_bytes))
        layouts = [(offsets[x] * points, types[x].itemsize) for x in wanted]
    elif encoding == "binary":
        layouts = [(offsets[x], point_bytes) for x in wanted]
    else:
        raise ValueError(f"its DATA is {encoding!r}")
    if len(body) < points * point_bytes:
        raise ValueError(
            f"it is cut short, after {len(body) // point_bytes:,} of {points:,} points"
        )
    return from_columns(
        [
            np.ndarray(points, types[field].base, body, offset if points else 0, step)
            for field, (offset, step) in zip(wanted, layouts, strict=True)
        ]
    )


def write(path: Path, values: Floats) -> None:
    size, count = values.itemsize, len(values)
    header = (
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS x y z intensity\n"
        f"SIZE {size} {size} {size} {size}\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH {count}\nHEIGHT 1\n"
        f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA binary\n"
    )
    write_bytes(path, header.encode() + values.astype(f"<f{size}").tobytes())


def _header(stream: io.BytesIO) -> tuple[dict[str, list[str]], int]:
    """Its entries, and how many lines it has."""
    header = {}
    for number in range(1, _MAX_HEADER_LINES):
        line = stream.readline(_MAX_LINE_BYTES).decode("utf-8-sig", "replace")
        key, *words = line.split() or [""]
        header[key.upper()] = words
        if "DATA" in header and (lacking := {"FIELDS", "SIZE", "TYPE"} - header.keys()):
            raise ValueError(f"its header has no {min(lacking)} line")
        if "DATA" in header:
            return header, number
    raise ValueError("its header has no DATA line")


def _decompressed(body: memoryview, expected_bytes: int) -> bytes:
    packed_bytes, unpacked_bytes = struct.unpack_from("<II", body)
    if unpacked_bytes != expected_bytes:
        raise ValueError(f"it has {unpacked_bytes:,} bytes of points, not {expected_bytes:,}")
    if len(body) < 8 + packed_bytes:
        raise ValueError("it is cut short")
    unpacked: bytes | None = lzf.decompress(bytes(body[8 : 8 + packed_bytes]), expected_bytes or 1)
    return unpacked or b""

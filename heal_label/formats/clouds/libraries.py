"""The formats that a library reads for us. Each library is imported when its format turns up."""

import io
import math
import re
import struct
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from heal_label.arrays import Floats
from heal_label.formats import limits
from heal_label.formats.archives import require_bounded_method
from heal_label.formats.clouds.fields import from_columns, from_records, from_rows, wanted_fields

_USUAL_ARRAY_NAMES = "points", "xyzi", "xyz", "cloud", "lidar", "pointcloud", "data"
_MAX_ARRAY_COLUMNS = 16
_LAS_RECORD_COUNT_AT, _MAX_LAS_RECORDS = 100, 10_000


def read_ply(content: bytes, path: Path) -> Floats:
    from trimesh.exchange.ply import load_ply

    if not (declared := re.search(rb"element\s+vertex\s+(\d+)", content[: 2**16])):
        raise ValueError("its header has no vertex element")
    limits.require_within(limits.POINTS, count := int(declared[1]), "points", path)
    if re.search(rb"format\s+ascii", content[:100]):
        limits.require_within(3 * limits.POINTS, content.count(b"\n"), "lines", path)
        content = re.sub(rb"\n\s*\n", b"\n", content)
    # No materials, since a texture is a path to any other file.
    mesh = load_ply(io.BytesIO(content), skip_materials=True, fix_texture=False)
    values = from_records(mesh["metadata"]["_ply_raw"]["vertex"]["data"], path)
    if len(values) != count:
        raise ValueError(f"it is cut short, after {len(values):,} of {count:,} points")
    return values


def read_las(content: bytes, path: Path) -> Floats:
    import laspy

    # laspy would make as many records as the header says, whether or not the file holds them.
    (records,) = struct.unpack_from("<I", content, _LAS_RECORD_COUNT_AT)
    if records > _MAX_LAS_RECORDS:
        raise ValueError(f"its header claims {records:,} records")
    # The parallel decoder trusts the file's table of chunk sizes, and aborts on a damaged one.
    backend = laspy.LazBackend.Lazrs
    with laspy.open(content, laz_backend=backend, read_evlrs=False) as reader:
        count = reader.header.point_count
        limits.require_within(limits.POINTS, count, "points", path)
        unpacked_bytes = count * reader.header.point_format.size
        limits.require_within(limits.CLOUD_BYTES, unpacked_bytes, "bytes of points", path)
        points = reader.read_points(count)
    if len(points) != count:
        raise ValueError(f"it is cut short, after {len(points):,} of {count:,} points")
    return from_columns([np.asarray(points[name]) for name in ("x", "y", "z", "intensity")])


def read_feather(content: bytes, path: Path) -> Floats:
    import pyarrow as pa
    from pyarrow import dataset

    table = dataset.IpcFileFormat().make_fragment(pa.py_buffer(content))
    names = wanted_fields(table.physical_schema.names, path)
    types = [table.physical_schema.field(name).type for name in names]
    if not all(pa.types.is_floating(x) or pa.types.is_integer(x) for x in types):
        raise ValueError(f"its {', '.join(names)} are not all numbers")
    limits.require_within(limits.POINTS, table.count_rows(), "points", path)
    columns = table.to_table(columns=names, use_threads=False)
    columns.validate(full=True)
    return from_columns([columns[name].to_numpy() for name in names])


def read_npy(content: bytes, path: Path) -> Floats:
    return _from_array(_array(io.BytesIO(content), path), path)


def read_npz(content: bytes, path: Path) -> Floats:
    """One array of points, perhaps with "intensity" beside it, or an array for each of x, y, z."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {x.filename.removesuffix(".npy").lower(): x for x in archive.infolist()}

        def array(name: str) -> NDArray[Any]:
            require_bounded_method(members[name], path)
            with archive.open(members[name]) as stream:
                return _array(stream, path)

        name = next((x for x in _USUAL_ARRAY_NAMES if x in members), None)
        if name is None and len(members) != 1:
            return from_columns([array(x).ravel() for x in wanted_fields(list(members), path)])
        values = _from_array(array(name or next(iter(members))), path)
        if "intensity" in members:
            values[:, 3] = array("intensity").reshape(len(values))
        return values


def _array(stream: IO[bytes], path: Path) -> NDArray[Any]:
    """Its header is read first: a few bytes may promise, or unpack to, any size."""
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    formats = np.lib.format
    header = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    shape, _, dtype = header(stream)
    limits.require_within(limits.POINTS, max(shape, default=0), "points", path)
    limits.require_within(limits.CLOUD_BYTES, math.prod(shape) * dtype.itemsize, "bytes", path)
    stream.seek(0)
    return formats.read_array(stream, allow_pickle=False)


def _from_array(array: NDArray[Any], path: Path) -> Floats:
    if array.dtype.names:
        return from_records(array.ravel(), path)
    if array.ndim == 2 and 3 <= len(array) <= 6 and array.shape[1] > _MAX_ARRAY_COLUMNS:
        array = array.T
    if array.ndim < 2 or not 3 <= array.shape[-1] <= _MAX_ARRAY_COLUMNS:
        raise ValueError(f"its shape is {array.shape}, and a point is a row of x, y, z and more")
    if array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype.name}, not real numbers")
    return from_rows(array.reshape(-1, array.shape[-1]))

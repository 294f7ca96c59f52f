"""From the path of a point cloud to its points, whatever its format."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.clouds import bags, intensity, libraries, pcd, raw, table
from heal_label.formats.clouds.cloud import Cloud
from heal_label.formats.files import parsing, read_bytes, suffix_of

_READERS: dict[str, Callable[[bytes, Path], Floats]] = {
    ".pcd": pcd.read,
    ".ply": libraries.read_ply,
    ".las": libraries.read_las,
    ".laz": libraries.read_las,
    ".npy": libraries.read_npy,
    ".npz": libraries.read_npz,
    ".feather": libraries.read_feather,
    **dict.fromkeys([".csv", ".tsv", ".xyz", ".pts", ".txt"], table.read),
}
_RAW = ".bin", ".pcd.bin"

SUFFIXES = *_RAW, *_READERS


def read_cloud(path: Path, columns: int | None = None) -> Cloud:
    """`columns` is for `.bin`, where it can usually be told from the values."""
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        known = ", ".join([*SUFFIXES, *bags.SUFFIXES])
        raise HealLabelError(f"{path} is not in a known format. Convert it to one of {known}.")
    if not (content := read_bytes(path, limits.CLOUD_BYTES)):
        raise HealLabelError(f"{path} is empty. Copy it again, or leave it out.")
    reader = _READERS.get(suffix, partial(raw.read, columns=columns))
    with parsing(path, f"a {suffix} cloud"), np.errstate(invalid="ignore", over="ignore"):
        return Cloud.of(reader(content, path), path)


def read_points(
    path: Path | str,
    columns: int | None = None,
    intensity_range: intensity.Range | None = None,
    topic: str | None = None,
) -> Points:
    """(N, 4) float32: x, y, z and intensity in 0..1, without the invalid returns.

    A cloud in map coordinates is shifted to the origin, and of a bag this is the first cloud.
    """
    path = Path(path)
    cloud = _first_of_bag(path, topic) if bags.is_bag(path) else read_cloud(path, columns)
    if intensity_range is None:
        intensity.require_fitting(cloud, intensity_range := intensity.infer_range([cloud]), path)
    return cloud.points(cloud.centred(None), intensity_range)


def _first_of_bag(path: Path, topic: str | None) -> Cloud:
    with bags.opened(path, topic, stride=1, scratch=None) as bag:
        _, cloud = next(bag.clouds)
    if isinstance(cloud, HealLabelError):
        raise cloud
    return cloud

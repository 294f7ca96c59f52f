"""Finding the scans and bags in what a user points at."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats import archives
from heal_label.formats.clouds import bags, reading
from heal_label.formats.files import is_plain, suffix_of

# Labels and notes are .txt too, so such a cloud has to be named.
SUFFIXES = {*reading.SUFFIXES, *bags.SUFFIXES, archives.SUFFIX} - {".txt"}
_NEVER_SCANS = re.compile(
    r"\..*|__MACOSX|.*gt_database.*|calib(ration)?s?"
    # Poses have x, y and z too, and a calibration is a small array.
    r"|([^.]*[_ -])?(poses?|traj(ectory)?|odom(etry)?|imu|gps|gnss|times(tamps)?|calib(ration)?"
    r"|(ex|in)trinsics?)\.(csv|tsv|npy|npz|feather)",
    re.IGNORECASE,
)

# Data sets that keep other clouds beside their frames: a sign of each, and where its frames are.
_LAYOUTS = {
    "training/velodyne": "training/velodyne",  # KITTI
    "calib": "velodyne",
    "samples/LIDAR_TOP": "samples/LIDAR_TOP",  # nuScenes
    "city_SE3_egovehicle.feather": "sensors/lidar",  # Argoverse 2
}


@dataclass
class Search:
    unpack: Callable[[Path], Path] | None
    """Gives the folder into which a zip file has been unpacked. Without it, the file is found."""
    is_excluded: Callable[[Path], bool]
    """Of what a search of a folder comes upon."""
    problems: list[str]
    _seen: set[tuple[int, int]] = field(default_factory=set)

    def find(self, path: Path) -> list[Path]:
        """In a file, a folder, a zip file or a glob, in the order of the numbers in the names."""
        matches = [path] if os.path.lexists(path) else sorted(_matches(path), key=in_order)
        if not matches:
            self.problems.append(f"{path} does not exist. Check the path.")
            return []
        known_problems, was_seen = len(self.problems), _identity(path) in self._seen
        found = [x for match in matches for x in self._in(absolute(match), may_unpack=True)]
        if not found and not was_seen and len(self.problems) == known_problems:
            self.problems.append(f"{path} holds no point cloud of a known format. Check the path.")
        return found

    def whatever_is_in(self, folder: Path) -> list[Path]:
        """Which may be nothing, for now."""
        if not folder.is_dir():
            self.problems.append(f"The folder {folder} has gone. Put it back.")
            return []
        return list(self._in(folder, may_unpack=True))

    def _in(self, path: Path, may_unpack: bool) -> Iterator[Path]:
        try:
            if not is_plain(str(path)):
                raise HealLabelError(f"{str(path)!a} is not a printable name. Rename it.")
            if path.is_dir():
                yield from self._in_folder(path, may_unpack)
            elif suffix_of(path) != archives.SUFFIX or self.unpack is None:
                yield path
            elif may_unpack:
                yield from self._in(self.unpack(path), may_unpack=False)
            else:
                raise HealLabelError(f"{path} is an archive within an archive. Add it by itself.")
        except HealLabelError as problem:
            self.problems.append(str(problem))

    def _in_folder(self, folder: Path, may_unpack: bool) -> Iterator[Path]:
        if (identity := _identity(folder)) in self._seen:  # a link may lead round in a circle
            return
        self._seen.add(identity)
        if bags.is_ros2_folder(folder):
            yield folder
            return
        if frames := frames_of_data_set(folder):
            yield from self._in(frames, may_unpack)
            return
        try:
            entries = {Path(x.path): x.is_dir() for x in os.scandir(folder)}
        except OSError as error:
            raise HealLabelError(f"Cannot read {folder}: {error.strerror}. Check it.") from error
        for path in sorted(entries, key=in_order):
            is_sought = entries[path] or suffix_of(path) in SUFFIXES
            if is_sought and not is_never_a_scan(path.name) and not self.is_excluded(path):
                yield from self._in(path, may_unpack)


def frames_of_data_set(folder: Path) -> Path | None:
    """Where its frames are, if the folder is laid out as a data set that we know."""
    places = (folder / frames for sign, frames in _LAYOUTS.items() if (folder / sign).exists())
    return next(filter(Path.is_dir, places), None)


def is_never_a_scan(name: str) -> bool:
    return bool(_NEVER_SCANS.fullmatch(name))


def absolute(path: Path) -> Path:
    """Links are not followed: a linked folder of scans has its labels beside the link."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _matches(pattern: Path) -> Iterator[Path]:
    return map(Path, glob.iglob(str(pattern), recursive=True))  # noqa: PTH207  # it may be absolute


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status else (-1, -1)


def in_order(path: Path) -> list[str | int]:
    """Frame 2 comes before frame 10."""
    return [int(x) if index % 2 else x for index, x in enumerate(re.split("([0-9]+)", str(path)))]

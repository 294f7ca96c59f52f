"""Where a frame's labels are, and in which format."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.camera import Camera
from heal_label.formats.files import folded, name_of
from heal_label.formats.labels import (
    cvat,
    kitti,
    labelcloud,
    nuscenes,
    openlabel,
    openpcdet,
    sustechpoints,
)
from heal_label.formats.labels.documents import read_json
from heal_label.formats.labels.names import READABLE
from heal_label.formats.labels.records import Labels, LabelSet
from heal_label.formats.text import is_number, numbered_lines

_FOLDERS = "label_2", "labels", "label", "training/label_2"
_INNER_FOLDERS = "velodyne_points", "samples"  # of CVAT and nuScenes
_OPENLABEL_START = re.compile(rb'"openlabel"\s*:')


class Finder:
    """Looks at `place` if there is one, or else wherever a format keeps the labels of a scan."""

    def __init__(self, place: Path | None, format_name: str | None) -> None:
        if format_name is not None and format_name not in READABLE:
            raise HealLabelError(f"The label formats are {', '.join(READABLE)}, not {format_name}.")
        if place and not place.exists():
            raise HealLabelError(f"{place} does not exist. Check the path.")
        self._place, self._format = place, format_name
        self._named = _places_at(place) if place else []
        self._near = cache(_places_near)
        self._opened: dict[Path, LabelSet | HealLabelError] = {}

    def find(self, name: str, scans: Path) -> LabelSet | None:
        """Those that have the frame of this name, whose scan is in the folder `scans`."""
        places = self._named or self._near(scans)
        return next((x for x in map(self._open, places) if x.has(name)), None)

    def require(self, name: str, scans: Path) -> LabelSet:
        if found := self.find(name, scans):
            return found
        raise HealLabelError(
            f"There are no labels for {name} at {self._place or self._near(scans)[0]}: neither "
            f"{name}.txt nor {name}.json, nor a file of many frames with it. Name their place with "
            "--labels, or add it without --labelled."
        )

    def _open(self, place: Path) -> LabelSet:
        if place not in self._opened:
            try:
                self._opened[place] = self._opened_anew(place)
            except HealLabelError as problem:
                self._opened[place] = problem
        if isinstance(opened := self._opened[place], HealLabelError):
            raise HealLabelError(str(opened))
        return opened

    def _opened_anew(self, place: Path) -> LabelSet:
        if (place / nuscenes.FILE_NAME).is_file():
            return nuscenes.Tables(place)
        if place.is_dir():
            return _Files(place, list(place.iterdir()), self._format)
        if place.suffix.lower() == ".xml":
            is_datumaros = self._format == "datumaro"
            return cvat.Tracklets(place, cvat.DATUMARO_SIZES if is_datumaros else cvat.CVAT_SIZES)
        if _is_openlabel(place):
            return openlabel.Document(place, read_json(place, limits.COLLECTION_BYTES))
        return _Files(place, [place], self._format)


class _Files:
    """A file for each frame, with the frame's name."""

    def __init__(self, place: Path, paths: list[Path], format_name: str | None) -> None:
        self.place, self._format = place, format_name
        self._paths: dict[str, list[Path]] = defaultdict(list)
        suffixes = [READABLE[format_name]] if format_name else [".txt", ".json"]
        for path in paths:
            if path.suffix.lower() in suffixes:
                self._paths[folded(name_of(path))].append(path)

    def has(self, name: str) -> bool:
        return folded(name) in self._paths

    def read(self, name: str, camera: Camera | None) -> Labels:
        alike = self._paths[folded(name)]
        path, *others = [x for x in alike if name_of(x) == name] or alike
        if others:
            raise HealLabelError(
                f"Both {path} and {others[0].name} are there. Remove one, or use --label-format."
            )
        if path.suffix.lower() == ".txt":
            is_kitti = self._format == "kitti" if self._format else _looks_like_kitti(path)
            return kitti.read(path, camera) if is_kitti else openpcdet.read(path)
        document = read_json(path)
        if isinstance(document, dict) and openlabel.KEY in document:
            return openlabel.Document(path, document).read(name, camera)
        if isinstance(document, dict) and "objects" in document:
            units = {"labelcloud-degrees": True, "labelcloud-radians": False}
            return labelcloud.read(document, path, units.get(self._format or ""))
        if isinstance(document, dict) and "objs" not in document:
            raise HealLabelError(
                f"{path} is in none of the known label formats. Convert it to one."
            )
        return sustechpoints.read(document, path)


def _places_at(place: Path) -> list[Path]:
    return [place] if place.is_file() else [*_per_frame_in(place), place, *_collections_in(place)]


def _places_near(scans: Path) -> list[Path]:
    # Frames are often just numbered, so a file further off may be about another drive.
    collections = [*_collections_in(scans), *_collections_in(scans.parent)]
    if scans.parent.name in _INNER_FOLDERS:
        collections += _collections_in(scans.parents[1])
    else:
        collections = [x for x in collections if x.suffix.lower() != ".xml" or x.parent == scans]
    return [*_per_frame_in(scans.parent), *_per_frame_in(scans), scans, *collections]


def _per_frame_in(folder: Path) -> list[Path]:
    return [folder / name for name in _FOLDERS if (folder / name).is_dir()]


def _collections_in(folder: Path) -> Iterator[Path]:
    yield from (x for x in folder.glob("*.[xX][mM][lL]") if folded(x.name) == cvat.FILE_NAME)
    yield from sorted(x.parent for x in folder.glob(f"v*/{nuscenes.FILE_NAME}"))
    documents = [x for place in (folder, *_per_frame_in(folder)) for x in place.glob("*.json")]
    if len(documents) < 10:  # more are a file for each frame
        yield from sorted(filter(_is_openlabel, documents))


def _is_openlabel(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        return bool(_OPENLABEL_START.search(file.read(1024)))


def _looks_like_kitti(path: Path) -> bool:
    """Its lines begin with the class, and are twice as long as OpenPCDet's."""
    if not (lines := numbered_lines(path)):
        return path.parent.name == "label_2"
    words = lines[0][1].split()
    return len(words) > 12 or (words[0][0].isalpha() and is_number(words[-1]))

"""CVAT's "Kitti Raw Format": `tracklet_labels.xml`, `frame_list.txt` and `velodyne_points/`.

It only looks like KITTI's. A pose is the box's centre, and `w`, `h` and `l` are its sizes along x,
y and z, so that `l` is the height. Recent releases of Datumaro itself swap `w` and `h`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.camera import Camera
from heal_label.formats.clouds import pcd
from heal_label.formats.files import folded, parsing, read_bytes
from heal_label.formats.labels.documents import rounded
from heal_label.formats.labels.records import Entry, Labels, Outgoing, cuboids_of
from heal_label.formats.text import numbered_lines, numbers, write_lines

FILE_NAME = "tracklet_labels.xml"
CVAT_SIZES, DATUMARO_SIZES = "whl", "hwl"

_FRAME_LIST, _SCANS = "frame_list.txt", "velodyne_points/data"
_POSE = "tx", "ty", "tz", "rx", "ry", "rz"
_ORDER = "XYZ"  # that of three.js
_NOT_IN_THIS_FRAME = "2", "3"
_UNUSED = "amt_occlusion", "amt_border_l", "amt_border_r", "amt_occlusion_kf", "amt_border_kf"
_PLAINLY_LABELLED = {"state": 2, "occlusion": 0, "occlusion_kf": 0, "truncation": 0}
_PROLOGUE = (
    '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n<!DOCTYPE boost_serialization>'
)


class Tracklets:
    def __init__(self, place: Path, size_tags: str = CVAT_SIZES) -> None:
        self.place, listing = place, place.with_name(_FRAME_LIST)
        if not listing.is_file() and any((place.parent / _SCANS).glob("*.bin")):
            raise HealLabelError(
                f"{place} seems to be KITTI's own, whose sizes and heights differ from CVAT's, and "
                f"is not read. If it is CVAT's, put the {_FRAME_LIST} of its export beside it."
            )
        self._numbers = _frame_numbers(listing) if listing.is_file() else None
        self._entries: dict[int, list[Entry]] = defaultdict(list)
        with parsing(place, "XML"):
            root = ElementTree.fromstring(read_bytes(place, limits.COLLECTION_BYTES).lstrip())
        if root.find("tracklets") is None:
            raise HealLabelError(f"{place} has no tracklets. Export as Kitti Raw Format from CVAT.")
        for number, tracklet in enumerate(root.iterfind("tracklets/item"), start=1):
            self._take(tracklet, size_tags, f"{place}, tracklet {number}")

    def has(self, name: str) -> bool:
        return self._number(name) is not None

    def read(self, name: str, camera: Camera | None) -> Labels:
        number = self._number(name)
        assert number is not None
        return Labels(self.place, cuboids_of(self._entries[number], _ORDER, self.place))

    def _number(self, name: str) -> int | None:
        if self._numbers is None:
            return int(name) if name.isdecimal() else None
        return self._numbers.get(folded(name))

    def _take(self, tracklet: ElementTree.Element, size_tags: str, place: str) -> None:
        first_frame, *size_m = _numbers_in(tracklet, ["first_frame", *size_tags], place)
        size_m = list(map(abs, size_m))  # a box that was dragged inside out is the same box
        label = tracklet.findtext("objectType", "").strip()
        for frame, pose in enumerate(tracklet.iterfind("poses/item"), start=int(first_frame)):
            if pose.findtext("truncation", "").strip() not in _NOT_IN_THIS_FRAME:
                values = _numbers_in(pose, _POSE, place)
                self._entries[frame].append(Entry(place, label, values[:3], size_m, values[3:]))


def write(folder: Path, frames: Iterable[Outgoing]) -> None:
    """A tracklet for each box. The format has no place for a score."""
    root = ElementTree.Element(
        "boost_serialization", version="9", signature="serialization::archive"
    )
    tracklets, names = _add_list(root, "tracklets"), []
    for number, frame in enumerate(frames):
        pcd.write(folder / _SCANS / f"{frame.name}.pcd", frame.values)
        names.append(f"{number} {frame.name}")
        cuboids = frame.cuboids
        for row, angles_rad in enumerate(cuboids.angles_rad(_ORDER)):
            sizes = dict(sorted(zip(CVAT_SIZES, rounded(cuboids.sizes_m[row]), strict=True)))
            tracklet = _add_item(
                tracklets, {"objectType": cuboids.labels[row], **sizes, "first_frame": number}
            )
            pose = dict(zip(_POSE, rounded([*cuboids.centres_m[row], *angles_rad]), strict=True))
            _add_item(
                _add_list(tracklet, "poses"), pose | _PLAINLY_LABELLED | dict.fromkeys(_UNUSED, -1)
            )
            ElementTree.SubElement(tracklet, "finished").text = "1"
    ElementTree.indent(root)
    write_lines(folder / FILE_NAME, [_PROLOGUE, ElementTree.tostring(root, "unicode")])
    write_lines(folder / _FRAME_LIST, names)


def _frame_numbers(path: Path) -> dict[str, int]:
    frame_numbers: dict[str, int] = {}
    for place, line in numbered_lines(path):
        number, *name = line.split(maxsplit=1)
        key = folded(PureWindowsPath(*name).name)
        if not key or key in frame_numbers:
            raise HealLabelError(f"{place}: each frame needs a name of its own. Correct it.")
        frame_numbers[key] = int(numbers([number], 1, place)[0])
    return frame_numbers


def _numbers_in(element: ElementTree.Element, tags: Iterable[str], place: str) -> list[float]:
    return [numbers(element.findtext(x, "").split(), 1, f"{place}, <{x}>")[0] for x in tags]


def _add_list(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    listing = ElementTree.SubElement(parent, tag)
    ElementTree.SubElement(listing, "count").text = "0"
    ElementTree.SubElement(listing, "item_version").text = "1"
    return listing


def _add_item(listing: ElementTree.Element, values: Mapping[str, object]) -> ElementTree.Element:
    item = ElementTree.SubElement(listing, "item")
    for tag, value in values.items():
        ElementTree.SubElement(item, tag).text = str(value)
    listing[0].text = str(len(listing) - 2)
    return item

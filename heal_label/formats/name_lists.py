"""Files that list frames by name, such as `ImageSets/val.txt`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats.clouds.reading import SUFFIXES
from heal_label.formats.files import folded, name_of, suffix_of
from heal_label.formats.name_matching import FrameNames
from heal_label.formats.text import numbered_lines, write_lines

_IMAGE_SETS = "ImageSets"
_INNER_FOLDERS = "training", "velodyne_points"
_HEADING = re.compile(r"((frame|file|scan|sample)s?[ _]?)?(names?|ids?)?|column ?[0-9]+|sep")


def read_names(path: Path, frames: Iterable[str]) -> dict[str, str]:
    return names_meant(numbered_lines(path), frames)


def names_meant(lines: Sequence[tuple[str, str]], frames: Iterable[str]) -> dict[str, str]:
    """Each name, `folded`, with its place in the list. If it means a frame, it is spelt as that."""
    known, names = FrameNames(frames), dict[str, str]()
    are_numbered = all(map(_has_digit, known.names))
    if len(lines) > 1 and lines[0][1] == "0" and re.fullmatch("0[0-9]+", lines[1][1]):
        raise HealLabelError(
            f"{lines[0][0]}: this 0 could be a frame, or the heading that pandas gives a column. "
            "Delete it, or write the frame's name in full."
        )
    for place, line in lines:
        name = known.meant_by(line, place)
        may_be_heading = _HEADING.fullmatch(name) or (are_numbered and not _has_digit(name))
        if name in known.names or (name and (names or not may_be_heading)):
            names[name] = place
    return names


def validation_names(scans: Path) -> set[str]:
    """Those that the data set of this folder of scans lists for validation alone, `folded`."""
    root = scans.parents[1] if scans.parent.name in _INNER_FOLDERS else scans.parent
    folders = (x for x in root.glob("[iI]*") if folded(x.name) == folded(_IMAGE_SETS))
    lists = {folded(x.name): x for folder in folders for x in folder.glob("*")}
    if "val.txt" not in lists:
        return set()
    # All of the folder, so that a line means the same whichever of its scans are being added.
    frames = [name_of(x) for x in scans.glob("[!.]*") if suffix_of(x) in SUFFIXES]
    train = read_names(lists["train.txt"], frames) if "train.txt" in lists else {}
    val = read_names(lists["val.txt"], frames)
    if {*train, *val}.isdisjoint(map(folded, frames)):
        _require_other_frames(val, frames)
    return val.keys() - train.keys()


def _require_other_frames(places: Mapping[str, str], frames: Sequence[str]) -> None:
    """Lists that name no scan at all may spell their names in another way: frame_8 for 000008."""
    numbered = {_last_number(x): x for x in frames if _has_digit(x)}
    for name, place in places.items():
        similar = numbered.get(_last_number(name)) if _has_digit(name) else None
        if similar and (similar.isdecimal() or folded(similar) in name or name in folded(similar)):
            raise HealLabelError(
                f"{place}: there is no scan named {name!r}, nor any other of this list. If it "
                f"means {similar}, write the names as the files have them. If not, give --split."
            )


def _last_number(name: str) -> int:
    return int(re.findall("[0-9]+", name)[-1])


def write_image_sets(folder: Path, names_by_split: Mapping[str, Sequence[str]]) -> None:
    for split, names in names_by_split.items():
        write_lines(folder / _IMAGE_SETS / f"{split}.txt", sorted(names))


def _has_digit(name: str) -> bool:
    return bool(re.search("[0-9]", name))

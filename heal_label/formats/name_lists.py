"""Files that list frames by name, such as `ImageSets/val.txt`."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from heal_label.formats.clouds.reading import SUFFIXES
from heal_label.formats.files import folded, name_of, suffix_of
from heal_label.formats.text import numbered_lines, write_lines

_IMAGE_SETS = "ImageSets"
_INNER_FOLDERS = "training", "velodyne_points"


def read_names(path: Path) -> dict[str, str]:
    """Each name, `folded`, with its place in the list. A path stands for the frame in it."""
    names = {}
    for place, line in numbered_lines(path):
        file = Path(PureWindowsPath(line).name)
        names[folded(name_of(file) if suffix_of(file) in SUFFIXES else line)] = place
    return names


def validation_names(scans: Path) -> set[str]:
    """Those that the data set of this folder of scans lists for validation alone, `folded`."""
    root = scans.parents[1] if scans.parent.name in _INNER_FOLDERS else scans.parent
    folders = (x for x in root.glob("[iI]*") if folded(x.name) == folded(_IMAGE_SETS))
    lists = {folded(x.name): x for folder in folders for x in folder.glob("*")}
    train, val = (read_names(lists[x]) if x in lists else {} for x in ("train.txt", "val.txt"))
    return val.keys() - train.keys()


def write_image_sets(folder: Path, names_by_split: Mapping[str, Sequence[str]]) -> None:
    for split, names in names_by_split.items():
        write_lines(folder / _IMAGE_SETS / f"{split}.txt", sorted(names))

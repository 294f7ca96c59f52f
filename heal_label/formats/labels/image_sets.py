"""`ImageSets/train.txt` and `val.txt`, and other lists of frames' names."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from heal_label.formats.text import numbered_lines, write_lines

if TYPE_CHECKING:
    from heal_label.formats.labels.records import Outgoing

_FOLDER = "ImageSets"


def validation_names(scans: Path) -> set[str]:
    """Those that the data set of this folder of scans lists for validation alone."""
    root = scans.parents[1] if scans.parent.name == "training" else scans.parent
    train, val = (
        {name for _, name in numbered_lines(path)} if path.is_file() else set()
        for path in (root / _FOLDER / "train.txt", root / _FOLDER / "val.txt")
    )
    return val - train


def recorded_in_image_sets(folder: Path, frames: Iterable["Outgoing"]) -> Iterator["Outgoing"]:
    """Passes the frames on, and lists them once the last has been taken."""
    names: dict[str, list[str]] = {"train": [], "val": []}
    for frame in frames:
        names[frame.split].append(frame.name)
        yield frame
    for split, listed in names.items():
        write_lines(folder / _FOLDER / f"{split}.txt", sorted(listed))

"""A folder of KITTI labels beside one of a detector's results, read without calibration."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.files import folded, name_of, suffix_of
from heal_label.formats.labels.kitti import DONT_CARE, split_line
from heal_label.formats.labels.records import joined_class_name
from heal_label.formats.name_lists import names_meant, read_names
from heal_label.formats.text import numbered_lines, numbers

FrameIds = str | Path | Iterable[str] | None
"""A file that lists frames, or their names. None stands for every frame with a label file."""

_LABEL_NUMBERS, _RESULT_NUMBERS = 14, 15


@dataclass(frozen=True)
class Objects:
    """The lines of many frames' files, in order."""

    frame_rows: list[slice]
    labels: NDArray[np.str_]
    """In lower case."""
    truncations: Floats
    occlusions: Floats
    alphas_rad: Floats
    rectangles_px: Floats
    """(K, 4): left, top, right, bottom."""
    geometry: Floats
    """(K, 7) as in `Boxes`, at the camera, with x right, y ahead and z up."""
    scores: Floats

    @property
    def heights_px(self) -> Floats:
        return self.rectangles_px[:, 3] - self.rectangles_px[:, 1]


def read_folders(label_dir: Path, result_dir: Path, ids: FrameIds) -> tuple[Objects, Objects]:
    """The labels and the detections of the same frames."""
    label_files, result_files = _files_in(label_dir, "label"), _files_in(result_dir, "result")
    places = _places_of(ids, label_files)
    for name, place in places.items():
        if name not in label_files:
            raise HealLabelError(
                f"{place}: {label_dir} has no label file for {name[:40]!r}. Name each frame as its "
                f"file is named, like {name_of(min(label_files.values()))}."
            )
    # Taking these for frames without detections would pass off half a run as a poor detector.
    if absent := [label_files[name].name for name in places if name not in result_files]:
        raise HealLabelError(
            f"{result_dir / absent[0]} is missing ({len(absent):,} of {len(places):,} frames have "
            "no result file). List the frames to evaluate with --ids, or write an empty file for "
            "each frame without detections."
        )
    truth = _read([label_files[name] for name in places], scored=False)
    found = _read([result_files[name] for name in places], scored=True)
    if len(found.labels) and not found.heights_px.any():
        raise HealLabelError(
            f"No detection in {result_dir} has a 2D box, and KITTI ignores those under 25 pixels "
            "high, even in 3D. Project the boxes into the picture, and write them in columns 5-8."
        )
    return truth, found


def _files_in(folder: Path, kind: str) -> dict[str, Path]:
    try:
        paths = [x for x in folder.iterdir() if suffix_of(x) == ".txt" and x.name[0] != "."]
    except OSError as error:
        raise HealLabelError(
            f"Cannot read the {kind} folder {folder}: {error.strerror}. Check the path."
        ) from error
    if not paths:
        raise HealLabelError(
            f"{folder} has no {kind} files. Name the folder that holds a .txt file for each frame."
        )
    files: dict[str, Path] = {}
    for path in paths:
        if (first := files.setdefault(folded(name_of(path)), path)) is not path:
            raise HealLabelError(f"{first} and {path} are for the same frame. Remove one.")
    return files


def _places_of(ids: FrameIds, label_files: dict[str, Path]) -> dict[str, str]:
    """Each frame's `folded` name, with the place that asks for it."""
    if ids is None:
        return {name: str(label_files[name]) for name in sorted(label_files)}
    if isinstance(ids, str | Path):
        source, places = str(ids), read_names(Path(ids), label_files)
    else:
        lines = [(f"ids[{i}]", str(x)) for i, x in enumerate(ids)]
        source, places = "ids", names_meant(lines, label_files)
    if not places:
        raise HealLabelError(f"{source} names no frame. List some, or leave it out.")
    return places


def _read(paths: list[Path], scored: bool) -> Objects:
    frame_rows, tables = [], []
    labels: list[str] = []
    for path in paths:
        in_file, table = _read_file(path, scored)
        frame_rows.append(slice(len(labels), len(labels) + len(in_file)))
        labels += in_file
        tables.append(table)
    columns = np.concatenate(tables).T
    # A size of -1 stands for "unknown". With 0, such a box overlaps nothing.
    height, width, length = columns[7:10].clip(0)
    x, y, z, rotation_y, scores = columns[10:]
    return Objects(
        frame_rows,
        np.array(labels, np.str_),
        truncations=columns[0],
        occlusions=columns[1],
        alphas_rad=columns[2],
        rectangles_px=columns[3:7].T,
        geometry=np.column_stack([x, z, height / 2 - y, length, width, height, -rotation_y]),
        scores=scores,
    )


def _read_file(path: Path, scored: bool) -> tuple[list[str], Floats]:
    """The classes, and (K, 15) numbers. A label's score is 1."""
    lines = numbered_lines(path)
    limits.require_within(limits.BOXES, len(lines), "boxes in a frame", path)
    if scored:
        lines = [x for x in lines if not x[1].casefold().startswith(DONT_CARE)]
    if not lines:
        return [], np.empty((0, _RESULT_NUMBERS))
    labels, table = _at_once(lines, scored) or _line_by_line(lines, scored)
    # Cut short, as NumPy gives every name the room of the longest.
    return [label[:40].casefold() for label in labels], table


def _at_once(lines: list[tuple[str, str]], scored: bool) -> tuple[list[str], Floats] | None:
    """Several times as fast as `_line_by_line`, to which it leaves anything unusual."""
    try:
        labels, rests = zip(*(line.split(maxsplit=1) for _, line in lines), strict=True)
        table = np.loadtxt(rests, comments=None, ndmin=2)
    except ValueError:
        return None
    if not scored and table.shape[1] == _LABEL_NUMBERS:
        table = np.column_stack([table, np.ones(len(table))])
    if table.shape[1] != _RESULT_NUMBERS or not np.abs(table).max() < limits.MAGNITUDE:
        return None
    return list(labels), table


def _line_by_line(lines: list[tuple[str, str]], scored: bool) -> tuple[list[str], Floats]:
    labels, rows = [], []
    for place, line in lines:
        label, words = split_line(line)
        if scored and len(words) == _LABEL_NUMBERS:
            raise HealLabelError(
                f"{place}: there is no score. Add it as the 16th column, or, if these are the "
                "labels, name their folder first."
            )
        count = _RESULT_NUMBERS if scored or len(words) == _RESULT_NUMBERS else _LABEL_NUMBERS
        labels.append(joined_class_name(label))
        rows.append(numbers(words, count, place) + [1.0] * (_RESULT_NUMBERS - count))
    return labels, np.array(rows)

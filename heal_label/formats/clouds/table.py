"""Points as text, one a line: CSV, XYZ and PTS."""

import bisect
import csv
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.clouds.fields import from_columns, wanted_fields
from heal_label.formats.text import decode

SPACES = " "
"""As a delimiter: any run of white space."""

_DELIMITERS = ";", "\t", SPACES, ",", "|"  # the comma late, as it may be a decimal one
_MAX_PREAMBLE_LINES, _MAX_COLUMNS = 100, 1000
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n|$)")
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d+|\.)?|\.\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    wanted: Sequence[int]
    """The columns of x, y, z and perhaps intensity."""


def read(content: bytes, path: Path) -> Floats:
    """The table begins after a header with x, y and z, or else at the first row of numbers."""
    text, previous = decode(content, path), ""
    for number, match in enumerate(itertools.islice(_LINE.finditer(text), _MAX_PREAMBLE_LINES)):
        line = match[0].rstrip("\r\n")
        if layout := _of_header(line):
            return read_rows(text[match.end() :], layout, path, number + 1)
        if layout := _of_row(line):
            names = _cells(previous, layout.delimiter)
            if len(names) == layout.width and not previous.lstrip().startswith("#"):
                wanted_fields(names, f"{path}, line {number}")  # a header, but of something else
            return read_rows(text[match.start() :], layout, path, number)
        previous = line
    raise HealLabelError(
        f"{path} begins with neither a header of x, y and z nor a row of three numbers or more. "
        "Correct it, or leave it out."
    )


def read_rows(text: str, layout: Layout, path: Path, lines_before: int) -> Floats:
    breaks = max(text.count("\n"), text.count("\r") if "\r" in text else 0)
    limits.require_within(limits.POINTS, breaks, "lines", path)
    limits.require_within(_MAX_COLUMNS, layout.width, "columns", path)
    if (values := _parsed(text, layout)) is not None:
        return values

    lines = [_tidied(line, layout.delimiter) for line in text.splitlines()]
    if (values := _parsed("\n".join(lines), layout)) is not None:
        return values
    bad = bisect.bisect_left(
        range(len(lines)), True, key=lambda x: _parsed("\n".join(lines[: x + 1]), layout) is None
    )
    raise HealLabelError(
        f"{path}, line {lines_before + bad + 1}: {lines[bad][:80]!r} is not {layout.width} values "
        "with numbers for the point. Correct it."
    )


def _parsed(text: str, layout: Layout) -> Floats | None:
    import pyarrow as pa  # slow to import, and binary files do without
    from pyarrow import csv as arrow_csv

    text = text if layout.delimiter == "," else text.replace(",", ".")
    wanted = list(map(str, layout.wanted))
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(f"{text}\n".encode()),
            arrow_csv.ReadOptions(column_names=list(map(str, range(layout.width)))),
            arrow_csv.ParseOptions(delimiter=layout.delimiter),
            arrow_csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.float64()),
                # An empty cell is no number. Between two spaces, it is no cell at all.
                null_values=[] if layout.delimiter == SPACES else None,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return from_columns([np.asarray(column.to_numpy()) for column in table.columns])


def _of_header(line: str) -> Layout | None:
    for delimiter in _DELIMITERS:
        names = _cells(line.lstrip("/# "), delimiter)
        try:
            return Layout(delimiter, len(names), [names.index(x) for x in wanted_fields(names, "")])
        except HealLabelError:
            continue
    return None


def _of_row(line: str) -> Layout | None:
    # Not by tabs: they get mixed with spaces, and runs of them line columns up.
    for delimiter in (x for x in _DELIMITERS if x != "\t"):
        cells = _cells(line, delimiter)
        if len(cells) >= 3 and all(map(_NUMBER.fullmatch, cells[:3])):
            return Layout(delimiter, len(cells), range(sum(map(bool, cells[:4]))))
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        return line.replace('"', "").split()
    rows = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def _tidied(line: str, delimiter: str) -> str:
    """Without comments, padding, or a row of nothing but delimiters."""
    if line.lstrip().startswith("#") or not line.strip(f"{delimiter} \t"):
        return ""
    cells = line.split() if delimiter == SPACES else map(str.strip, line.split(delimiter))
    return delimiter.join(cells)

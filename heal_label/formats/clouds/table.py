"""Points as text, one a line: CSV, XYZ and PTS."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.clouds.cloud import from_columns, wanted_fields
from heal_label.formats.text import decode

_DELIMITERS = ";", "\t", None, ",", "|"  # None is any white space; a comma may be a decimal one
_MAX_PREAMBLE_LINES, _MAX_COLUMNS = 100, 1000


def read(content: bytes, path: Path) -> Floats:
    """The table begins at a header with x, y and z, or else at the first row of numbers."""
    stream = io.StringIO(decode(content, path), newline=None)
    titles: list[str] = []
    for number, line in enumerate(itertools.islice(stream, _MAX_PREAMBLE_LINES)):
        for delimiter in _DELIMITERS:
            cells = _cells(line.lstrip("/# "), delimiter)
            if wanted := _named_columns(cells):
                return read_rows(stream.read(), delimiter, len(cells), wanted, path, number + 1)
            if _is_row(cells) and not line.lstrip().startswith("#"):
                if len(_cells(titles[-1], delimiter) if titles and delimiter else ()) == len(cells):
                    wanted_fields(_cells(titles[-1], delimiter), f"{path}, line {len(titles)}")
                if delimiter == "\t":  # tabs and spaces get mixed, and runs of them line rows up
                    delimiter, cells = None, line.split()
                wanted = list(range(sum(map(bool, cells[:4]))))
                return read_rows(line + stream.read(), delimiter, len(cells), wanted, path, number)
        titles.append(line)
    raise HealLabelError(
        f"{path} begins with neither a header of x, y and z nor a row of three numbers or more. "
        "Correct it, or leave it out."
    )


def read_rows(
    text: str,
    delimiter: str | None,
    width: int,
    wanted: Sequence[int],
    path: Path,
    lines_before: int,
) -> Floats:
    """Rows of `width` cells, of which `wanted` are x, y, z and perhaps intensity."""
    limits.require_within(limits.POINTS, text.count("\n") - 1, "points", path)
    limits.require_within(_MAX_COLUMNS, width, "columns", path)
    text = text if delimiter == "," else text.replace(",", ".")
    dtype = [(str(column), "f8" if column in wanted else "U1") for column in range(width)]

    def parsed(lines: Sequence[str]) -> Floats:
        with warnings.catch_warnings(action="ignore"):  # about there being no row
            rows = np.loadtxt(lines, dtype, delimiter=delimiter, quotechar='"', ndmin=1)
        return from_columns([rows[str(column)] for column in wanted])

    try:
        return parsed(text.splitlines())
    except ValueError:
        lines = [_gaps_filled(line, delimiter) for line in text.splitlines()]
    try:
        return parsed(lines)
    except ValueError:
        pass
    for number, line in enumerate(lines, start=lines_before + 1):
        try:
            parsed([line])
        except ValueError:
            raise HealLabelError(
                f"{path}, line {number}: {line[:80]!r} is not {width} values with numbers for the "
                "point. Correct it."
            ) from None
    raise ValueError("a quotation mark is never closed")


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.replace('"', "").split()
    return [
        x.strip() for x in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _named_columns(cells: list[str]) -> list[int]:
    try:
        return [cells.index(name) for name in wanted_fields(cells, "")]
    except HealLabelError:
        return []


def _is_row(cells: list[str]) -> bool:
    number = r"[+-]?(\d+([.,]\d+|\.)?|\.\d+)(e[+-]?\d+)?|-?nan|[+-]?inf"
    return len(cells) >= 3 and all(re.fullmatch(number, x, re.IGNORECASE) for x in cells[:3])


def _gaps_filled(line: str, delimiter: str | None) -> str:
    """An empty cell is how a table says "not a number"."""
    if delimiter is None or not line.strip(f"{delimiter} \t"):
        return line.strip(f"{delimiter or ''} \t")
    return delimiter.join(x.strip() if x.strip(' "') else "nan" for x in line.split(delimiter))

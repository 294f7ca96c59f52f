"""From a file's fields, columns or rows to x, y, z and intensity."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError

_FIELD_NAMES = [
    *(rf"{axis}|points?(_m_xyz)?[:_.]({index}|{axis})" for index, axis in enumerate("xyz")),
    "(scalar_)?intensit(y|ies)|i",
    "(scalar_)?(reflect(ance|ivity)|remission)",
]


def wanted_fields(names: Sequence[str], place: object) -> list[str]:
    """Those that hold x, y, z and, if any does, intensity. A unit like "X [m]" may follow."""
    plain = {re.sub(r"\s*[(\[]m?[)\]]$|_m$", "", x.strip().lower()): x for x in reversed(names)}
    x, y, z, *intensities = (
        next((name for key, name in plain.items() if re.fullmatch(pattern, key)), None)
        for pattern in _FIELD_NAMES
    )
    if x is None or y is None or z is None:
        listed = ", ".join(names)[:200]
        raise HealLabelError(f"{place} has no fields x, y and z, only: {listed}. Leave it out.")
    return [x, y, z, *[name for name in intensities if name][:1]]


def from_columns(columns: Sequence[NDArray[Any]]) -> Floats:
    """(N, 4) from three or four columns. Without a fourth, intensity is 0."""
    values = np.empty((len(columns[0]), 4), np.result_type(np.float32, *columns[:3]))
    values[:, len(columns) :] = 0
    for index, column in enumerate(columns):
        values[:, index] = column.reshape(len(column), -1)[:, 0] if len(column) else ()
    return values


def from_rows(rows: NDArray[Any]) -> Floats:
    """(N, 4) from rows that begin with x, y, z and perhaps intensity."""
    return (
        rows if rows.shape[1] == 4 and rows.dtype == np.float32 else from_columns(list(rows.T[:4]))
    )


def from_records(records: NDArray[Any] | Mapping[str, Any], place: object) -> Floats:
    names = list(records) if isinstance(records, Mapping) else records.dtype.names or ()
    return from_columns([np.asarray(records[name]) for name in wanted_fields(names, place)])

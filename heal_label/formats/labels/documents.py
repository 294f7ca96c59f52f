"""What the JSON formats share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.files import parsing, write_bytes
from heal_label.formats.text import read_text

type Number = Annotated[
    float, Field(allow_inf_nan=False, gt=-limits.MAGNITUDE, lt=limits.MAGNITUDE)
]
type Triple = tuple[Number, Number, Number]


class Xyz(BaseModel):
    x: Number
    y: Number
    z: Number

    @property
    def triple(self) -> tuple[float, float, float]:
        return self.x, self.y, self.z


def read_json(
    path: Path,
    limit_bytes: int = limits.TEXT_BYTES,
    each_object: Callable[[dict[str, Any]], Any] | None = None,
) -> Any:
    with parsing(path, "JSON"):
        try:
            return json.loads(read_text(path, limit_bytes), object_hook=each_object)
        except json.JSONDecodeError as error:
            raise HealLabelError(
                f"{path}, line {error.lineno}: this is not JSON: {error.msg}. Correct it."
            ) from None


def checked[Shape](shape: TypeAdapter[Shape], document: object, place: object) -> Shape:
    try:
        return shape.validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top"
        raise HealLabelError(f"{place}, at {where}: {first['msg']}. Correct it.") from None


def rounded(values: ArrayLike) -> list[float]:
    """To a micrometre or a microradian, which keeps the files readable."""
    return list((np.asarray(values, float).round(6) + 0.0).tolist())


def xyz_entry(values: ArrayLike) -> dict[str, float]:
    return dict(zip("xyz", rounded(values), strict=True))


def write_json(path: Path, document: object) -> None:
    write_bytes(path, json.dumps(document, indent=1).encode())

"""`heal-label.toml`."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from heal_label.errors import HealLabelError
from heal_label.formats.text import read_text
from heal_label.templates import TEMPLATES

FILE_NAME = "heal-label.toml"

_Share = Annotated[float, Field(ge=0, le=1)]


def _usable_as_classes(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or len({name.casefold() for name in names}) < len(names):
        raise ValueError("name at least one class, and each only once")
    for name in names:
        # Label Studio reads "$name" as a reference to a task's data.
        if not name or name != name.strip() or not name.isprintable() or "$" in name:
            raise ValueError(f"{name!r} is not a class name: use printable text without '$'")
    return names


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Scoring(_Section):
    correction: Literal["distance", "points", "none"] = "distance"
    classwise: bool = True
    min_confidence: _Share = 0.3
    max_frames: NonNegativeInt = 0
    max_seconds: NonNegativeFloat = 0


class Queue(_Section):
    size: PositiveInt = 100
    min_confidence: _Share = 0.3


class Training(_Section):
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 0.001
    scratch_learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt = 2


class Settings(_Section):
    preset: str
    classes: Annotated[tuple[str, ...], AfterValidator(_usable_as_classes)]
    device: str = "auto"
    seed: NonNegativeInt = 0
    scoring: Scoring = Scoring()
    queue: Queue = Queue()
    training: Training = Training()

    @staticmethod
    def read(path: Path) -> Settings:
        return Settings.parse(read_text(path), str(path))

    @staticmethod
    def parse(text: str, source: str) -> Settings:
        try:
            return Settings.model_validate(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise HealLabelError(f"{source} is not valid TOML: {error}. Correct it.") from None
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, x['loc']))}: {x['msg']}" for x in error.errors())
            raise HealLabelError(f"Correct {source}. {'; '.join(problems)}.") from None

    @property
    def scoring_method(self) -> str:
        """All that decides a frame's score, apart from the model."""
        method = self.scoring.model_dump(exclude={"max_frames", "max_seconds"})
        return json.dumps({"strategy": "heal", "classes": self.classes, **method}, sort_keys=True)


def initial_text(preset: str, classes: Sequence[str]) -> str:
    template = read_text(TEMPLATES / "workspace" / FILE_NAME)
    # JSON's strings and lists are TOML's too.
    return template.format(
        preset=json.dumps(preset), classes=json.dumps(list(classes), ensure_ascii=False)
    )

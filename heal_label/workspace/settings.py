"""`heal-label.toml`."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from pydantic_core import ErrorDetails

from heal_label.errors import HealLabelError
from heal_label.formats.text import read_text
from heal_label.templates import TEMPLATES

FILE_NAME = "heal-label.toml"
MAX_QUESTIONS = 20
_Backend = Literal["own", "openpcdet"]
OWN_BACKEND, *_ = BACKENDS = get_args(_Backend)

type _Share = Annotated[float, Field(ge=0, le=1)]


def _usable_as_class(name: str) -> str:
    # Label Studio reads "$name" as a reference to a task's data.
    if not name or name != name.strip() or not name.isprintable() or "$" in name:
        raise ValueError(f"{name!r} is not a class name: use printable text without '$'")
    return name


def _usable_as_classes(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or len({name.casefold() for name in names}) < len(names):
        raise ValueError("name at least one class, and each only once")
    return names


type _ClassName = Annotated[str, AfterValidator(_usable_as_class)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _usable_as_columns(count: int) -> int:
    if count and not 3 <= count <= 64:
        raise ValueError("a point has from 3 to 64 values")
    return count


def _usable_as_range(values: tuple[float, ...]) -> tuple[float, ...]:
    if values and (len(values) != 2 or values[0] >= values[1]):
        raise ValueError("give two numbers, the lower first")
    return values


def _usable_as_mount(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (0, 3, 6):
        raise ValueError("give x, y and z in metres, then perhaps roll, pitch and yaw in degrees")
    return values


class Input(_Section):
    """How to read users' files. What is empty or 0 is told from the files, or is not needed."""

    columns: Annotated[int, AfterValidator(_usable_as_columns)] = 0
    intensity_range: Annotated[tuple[float, ...], AfterValidator(_usable_as_range)] = ()
    mount: Annotated[tuple[float, ...], AfterValidator(_usable_as_mount)] = ()
    class_map: dict[str, _ClassName] = {}

    def overridden(self, class_map: Mapping[str, str] | None = None, **options: object) -> Input:
        given = {name: value for name, value in options.items() if value is not None}
        given["class_map"] = {**self.class_map, **(class_map or {})}
        try:
            return Input.model_validate(self.model_dump() | given)
        except ValidationError as error:
            raise HealLabelError(f"Correct the option {_described(error.errors()[0])}.") from None


class Scoring(_Section):
    correction: Literal["distance", "points", "none"] = "distance"
    classwise: bool = True
    min_confidence: _Share = 0.3
    max_frames: NonNegativeInt = 0
    max_seconds: NonNegativeFloat = 0
    cascade: _Share = 0
    workers: NonNegativeInt = 0
    ray: str = ""


def schedule_of(text: str) -> list[tuple[int, str]]:
    """ "kecor:300:heal" has each strategy with the number of labels from which it chooses."""
    words = [x.strip() for x in f"0:{text}".split(":")]
    if len(words) % 2 or not all(words) or not all(x.isdecimal() for x in words[::2]):
        raise ValueError("give a name, or names with numbers of labels between: kecor:300:heal")
    if (starts := list(map(int, words[::2]))) != sorted(set(starts)):
        raise ValueError("the numbers of labels must rise")
    return list(zip(starts, words[1::2], strict=True))


def _usable_as_schedule(text: str) -> str:
    schedule_of(text)
    return text.casefold()


class Selection(_Section):
    strategy: Annotated[str, AfterValidator(_usable_as_schedule)] = "heal"
    distinct: bool = True

    def strategy_at(self, labelled_frames: int) -> str:
        return [name for start, name in schedule_of(self.strategy) if start <= labelled_frames][-1]


def _none_if_auto(value: object) -> object:
    return None if value == "auto" else value


class Queue(_Section):
    size: PositiveInt = 100
    boxes: NonNegativeInt = 0
    sparse: Annotated[int, Field(ge=0, le=MAX_QUESTIONS)] = 0
    max_skips: PositiveInt = 2
    min_confidence: Annotated[_Share | None, BeforeValidator(_none_if_auto)] = None


class Training(_Section):
    epochs: PositiveInt = 10
    minutes: NonNegativeFloat = 0
    restart: bool = False
    bank: str = ""
    learning_rate: PositiveFloat = 0.003
    scratch_learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt = 2
    processes: PositiveInt = 1
    teacher: bool = True
    unlabelled: NonNegativeFloat = 0
    student: bool = False
    fusion: bool = False


class Validation(_Section):
    share: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    gap_frames: NonNegativeInt = 20


class Serve(_Section):
    cycle_every: NonNegativeInt = 50
    poll_seconds: PositiveFloat = 5
    max_upload_mb: PositiveInt = 1000


class Settings(_Section):
    preset: str
    classes: Annotated[tuple[_ClassName, ...], AfterValidator(_usable_as_classes)]
    ignored_classes: tuple[_ClassName, ...] = ()
    backend: _Backend = "own"
    device: str = "auto"
    seed: NonNegativeInt = 0
    input: Input = Input()
    scoring: Scoring = Scoring()
    selection: Selection = Selection()
    queue: Queue = Queue()
    training: Training = Training()
    validation: Validation = Validation()
    serve: Serve = Serve()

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
            problems = (f"{_line_of(x, text)}{_described(x)}" for x in error.errors())
            raise HealLabelError(f"Correct {source}, {'; '.join(problems)}.") from None

    @property
    def scoring_method(self) -> str:
        """All that decides a frame's evidence, apart from the model."""
        method = self.scoring.model_dump(include={"correction", "classwise", "min_confidence"})
        return json.dumps({"classes": self.classes, **method}, sort_keys=True)


def _described(error: ErrorDetails) -> str:
    key = ".".join(x for x in error["loc"] if isinstance(x, str))
    return f"{key}: {error['msg'].removeprefix('Value error, ')}"


def _line_of(error: ErrorDetails, text: str) -> str:
    """Where a key stands, which tomllib does not tell."""
    position = None
    for key in (x for x in error["loc"] if isinstance(x, str)):
        pattern = re.compile(rf"^[^#\n]*?\b{re.escape(key)}\b[\"']?\s*[]=.]", re.MULTILINE)
        if found := pattern.search(text, position or 0):
            position = found.start()
    return "" if position is None else f"line {text.count(chr(10), 0, position) + 1}, "


def initial_text(preset: str, classes: Sequence[str], backend: str) -> str:
    template = read_text(TEMPLATES / "workspace" / FILE_NAME)
    # JSON's strings and lists are TOML's too.
    return template.format(
        preset=json.dumps(preset),
        backend=json.dumps(backend),
        classes=json.dumps(list(classes), ensure_ascii=False),
    )

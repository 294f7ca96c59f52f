"""The settings in `heal-label.toml`.

The docstrings of sections and fields are for users: they go into that file and into the manual.
"""

import json
import re
import tomllib
from collections.abc import Mapping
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
    """How the files that you add are read. Options of `add` overrule these. See
    docs/point-clouds.md."""

    columns: Annotated[int, AfterValidator(_usable_as_columns)] = 0
    """The number of float32 values for each point in a .bin file, from 3 to 64. With 0, it is
    worked out from the file."""
    intensity_range: Annotated[tuple[float, ...], AfterValidator(_usable_as_range)] = ()
    """The darkest and the brightest intensity in your files, as [low, high]. With [], a range is
    inferred for each source, such as a folder or a bag."""
    mount: Annotated[tuple[float, ...], AfterValidator(_usable_as_mount)] = ()
    """The sensor's pose, by which its points are moved: [x, y, z] in metres, optionally followed by
    roll, pitch and yaw in degrees. With [], no mount is given."""
    class_map: dict[str, _ClassName] = {}
    """Class names to replace when label files are read, as { Van = "Car" }. See docs/labels.md."""

    def overridden(self, class_map: Mapping[str, str] | None = None, **options: object) -> Input:
        given = {name: value for name, value in options.items() if value is not None}
        given["class_map"] = {**self.class_map, **(class_map or {})}
        try:
            return Input.model_validate(self.model_dump() | given)
        except ValidationError as error:
            raise HealLabelError(f"Correct the option {_described(error.errors()[0])}.") from None


class Scoring(_Section):
    """How frames are scored (docs/heal.md), and how to speed up a large pool (docs/scale.md)."""

    correction: Literal["distance", "points", "none"] = "distance"
    """What HeAL scales each box's Gaussian by: its "distance" from the sensor, the number of
    "points" in it, or "none"."""
    classwise: bool = True
    """Whether HeAL compares the two views class by class. If false, it pools all classes."""
    min_confidence: _Share = 0.3
    """Detections with a lower confidence, from 0 to 1, take no part in scoring."""
    max_frames: NonNegativeInt = 0
    """The most frames of the pool that one run scores. 0 is no limit."""
    max_seconds: NonNegativeFloat = 0
    """The most seconds that one run spends on the pool. 0 is no limit."""
    cascade: _Share = 0
    """The share of the pool that is scored in full. With 0.2, a quick first pass ranks all frames,
    and only the best fifth is scored. It needs the strategy heal+. 0 turns it off."""
    workers: NonNegativeInt = 0
    """The number of processes that score. 1 scores in the main process, and 0 starts as many as the
    cores, GPUs and memory allow."""
    ray: str = ""
    """The address of a Ray cluster to score on, or "auto" on one of its nodes. "" uses no
    cluster."""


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
    """How the frames to label are chosen. See docs/strategies.md."""

    strategy: Annotated[str, AfterValidator(_usable_as_schedule)] = "heal"
    """The name of a strategy, or a schedule of several: "kecor:300:heal" uses kecor until there are
    300 training labels, and heal from then on."""
    distinct: bool = True
    """Whether to pass over near-duplicates of frames that are already chosen or labelled."""

    def strategy_at(self, labelled_frames: int) -> str:
        return [name for start, name in schedule_of(self.strategy) if start <= labelled_frames][-1]


def _none_if_auto(value: object) -> object:
    return None if value == "auto" else value


class Queue(_Section):
    """The tasks that wait for annotators in Label Studio. See docs/label-studio.md."""

    size: PositiveInt = 100
    """The number of tasks that `push` keeps waiting."""
    boxes: NonNegativeInt = 0
    """If above 0, `push` keeps this many predicted boxes waiting, instead of `size` tasks."""
    sparse: Annotated[int, Field(ge=0, le=MAX_QUESTIONS)] = 0
    """If above 0, a task asks only about this many of its frame's worst conflicts, up to 20. With
    0, it asks for the whole frame. See docs/sparse.md."""
    max_skips: PositiveInt = 2
    """A frame leaves the queue once this many annotators have skipped it."""
    min_confidence: Annotated[_Share | None, BeforeValidator(_none_if_auto)] = None
    """The confidence, from 0 to 1, that a box needs to be shown as a pre-annotation. It is the mean
    of both views' confidences. "auto" measures a threshold for each class on the validation frames,
    and uses 0.3 where they have too few boxes."""


class Training(_Section):
    """How each round's model is trained. See docs/training.md."""

    epochs: PositiveInt = 10
    """The number of passes over the training labels in each round."""
    minutes: NonNegativeFloat = 0
    """If above 0, each round trains for this many minutes, and `epochs` is not used."""
    restart: bool = False
    """Whether each round begins from the workspace's first model, rather than the current one."""
    bank: str = ""
    """A file of extra objects to paste into training frames, relative to the workspace. "" is
    none."""
    learning_rate: PositiveFloat = 0.003
    """The peak learning rate when a model is fine-tuned."""
    scratch_learning_rate: PositiveFloat = 0.01
    """The peak learning rate when there is no model to begin from."""
    batch_size: PositiveInt = 2
    """The number of frames in one step, in each process."""
    processes: PositiveInt = 1
    """The number of processes that train. Use one for each GPU. See docs/scale.md."""
    teacher: bool = True
    """Whether a teacher model finds the boxes that partial labels lack. This and the next three
    settings matter only if some labels are partial. See docs/sparse.md."""
    unlabelled: NonNegativeFloat = 0
    """How many frames of the pool the teacher also searches for boxes, for each labelled frame."""
    student: bool = False
    """Whether each frame is learnt a second time, with its points thinned out."""
    fusion: bool = False
    """Whether the model also learns from a mixture of the full and the thinned frame's features."""


class Validation(_Section):
    """The frames that are held out to measure each model. See docs/training.md."""

    share: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The share of the tasks that are validation frames, up to 0.5. With 0, no frames are
    reserved."""
    gap_frames: NonNegativeInt = 20
    """The number of frames on each side of a reserved block that are never sent or trained on."""


class Serve(_Section):
    """What `heal-label serve` does by itself. See docs/serve.md."""

    cycle_every: NonNegativeInt = 50
    """The number of new labels that start a cycle. With 0, only the buttons start one."""
    poll_seconds: PositiveFloat = 5
    """The shortest pause, in seconds, between two checks of Label Studio for finished tasks."""
    max_upload_mb: PositiveInt = 1000
    """The size of the largest file that can be uploaded, in MB."""


class Settings(_Section):
    preset: str
    """The network to train if there is no model yet. See docs/detector.md."""
    classes: Annotated[tuple[_ClassName, ...], AfterValidator(_usable_as_classes)]
    """The classes to detect and label. To rename one, run `heal-label rename-class`."""
    ignored_classes: tuple[_ClassName, ...] = ()
    """Classes that have labels, and that you have taken out of `classes` on purpose. Their boxes
    are kept and exported, but not trained on. See docs/workspace.md."""
    backend: _Backend = "own"
    """What runs the network: "own" for heal-label's PV-RCNN, or "openpcdet" for an installed
    pcdet."""
    device: str = "auto"
    """Where the model runs: "cpu", "cuda" for all GPUs, or one GPU such as "cuda:1". "auto" takes
    the GPUs that pass a check, or else the CPU. See docs/scale.md."""
    seed: NonNegativeInt = 0
    """The random seed for the validation blocks and the strategies. Training uses this number plus
    the round's number."""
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

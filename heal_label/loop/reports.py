"""What each step did. `problems` names the files or tasks that it had to leave out, and why."""

from dataclasses import dataclass, field


@dataclass
class Added:
    new: int = 0
    known: int = 0
    labelled: int = 0
    outside_share: float = 0.0
    """Of all points read, those that lie outside the region that is scored and labelled."""
    problems: list[str] = field(default_factory=list)


@dataclass
class Scored:
    second_view: str
    scored: int = 0
    remaining: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass
class Pulled:
    labels: int = 0
    boxes: int = 0
    doubtful_boxes: int = 0
    skipped: int = 0
    deleted: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass
class Pushed:
    url: str
    without_model: bool
    pulled: Pulled
    """A push looks at the tasks first, and keeps whatever is finished."""
    pushed: int = 0
    waiting: int = 0
    reranked: int = 0
    unscored: int = 0
    """Frames of the pool that were not considered, as the current model has not scored them."""
    problems: list[str] = field(default_factory=list)


@dataclass
class Trained:
    round: int
    model: str
    frames: int
    epochs: int


@dataclass
class Cycled:
    pulled: Pulled
    trained: Trained | None
    scored: Scored | None
    pushed: Pushed


@dataclass
class Exported:
    folder: str
    frames: int = 0
    problems: list[str] = field(default_factory=list)

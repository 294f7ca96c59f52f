"""What the loop needs from the tool in which people label."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.selection.explanation import Conflict
from heal_label.workspace.records.tasks import Task

type Project = dict[str, Any]
"""Whatever the tool needs to find its project again. It is stored as JSON, and has an "id"."""


class ProjectGoneError(HealLabelError):
    """The tool answers, and does not have the project."""


@dataclass(frozen=True)
class Reason:
    """A conflict as the annotator meets it. Its letter marks a place, which no edit can change."""

    letter: str
    conflict: Conflict
    has_box: bool
    """What the model is least sure of has no pre-annotation."""


@dataclass(frozen=True)
class PreparedTask:
    """A task with all that explains it to the annotator."""

    task: Task
    name: str
    score: float | None
    reasons: Sequence[Reason]
    pictures: Mapping[str, Path]
    """Always "bev", and where there is something to show, "conflict", "crops" and "photo"."""
    command: str
    """The one that opens its frame in the viewer."""
    note: str | None = None
    """From the reviewer who has sent it back."""


@dataclass(frozen=True)
class DrawnBox:
    """One rectangle of a submission."""

    label: str
    footprint: tuple[float, float, float, float, float]
    """x, y, length, width and yaw."""
    source_row: int | None = None
    """The pre-annotation that it is, as opposed to a new box or a copy."""
    is_new: bool = False
    """Drawn by hand, so it did not begin with the heading of a model's box or a click's."""
    z_m: float | None = None
    height_m: float | None = None
    """This and `z_m` are None unless the annotator set them."""
    flipped: bool = False
    is_checked: bool = False
    """The annotator says that it is right, in a task that is only partly done."""


@dataclass(frozen=True)
class Submission:
    boxes: Sequence[DrawnBox]
    """None at all is a frame with no objects."""
    source: str
    review: int | None = None
    """The reviewer's revision that it began from, whose boxes its rows then refer to.

    After a restore, the database may lack it.
    """
    seconds: float | None = None
    is_partial: bool | None = None
    """None unless the annotator has said."""


@dataclass(frozen=True)
class TaskOutcome:
    """What has become of a task."""

    task_id: int
    stamp: str
    submissions: Sequence[Submission] = ()
    """The one that was changed last comes first."""
    skips: int = 0
    problem: str | None = None
    """Why the first cannot be read."""


class AnnotationTool(Protocol):
    """Tasks are named by the tool's own ids. A higher rank is served later."""

    def check(self) -> None:
        """Raise `HealLabelError` unless the tool answers and accepts us."""

    def create_project(self, title: str, token: str, classes: Sequence[str]) -> Project:
        """Make a project, or return the one that an earlier call with this token made."""

    def open_project(self, project: Project) -> str:
        """Work on this project from now on, and return its address."""

    def set_classes(self, classes: Sequence[str], renamed: Mapping[str, str]) -> None:
        """No class is taken away, since older tasks may use it. `renamed` has the new names."""

    def stamps(self, known: Mapping[int, str | None]) -> Mapping[int, str | None]:
        """For every task, a value that changes whenever someone submits, edits or skips it.

        `known` is what we have of the last answer, and may spare asking after every task.
        """

    def keys(self, task_ids: Collection[int]) -> dict[int, str]:
        """Our keys of those tasks that we sent."""

    def recovered(self, task_ids: Collection[int]) -> dict[int, Task]:
        """Those tasks that we sent, from what the tool has of them.

        One that was sent in workspace format 2 has an empty region and no classes.
        """

    def is_deleted(self, task_id: int) -> bool:
        """The tool says so of this very task. That a listing lacks it is no proof."""

    def outcomes(
        self, tasks: Mapping[int, Task], reviews_of: Callable[[Task], Mapping[int, Boxes]]
    ) -> Iterable[TaskOutcome]:
        """`reviews_of` gives what `write_back` may have put into a task, by revision."""

    def write_back(
        self, task_id: int, stamp: str, task: Task, review: int, boxes: Boxes, is_partial: bool
    ) -> bool:
        """Make these boxes its latest submission, unless the task has changed since the stamp."""

    def send(
        self, prepared_tasks: Sequence[PreparedTask], ranks: Mapping[str, float], ranking: str
    ) -> list[int]:
        """Create tasks, with ranks in 0..1 by key, and return their ids."""

    def withdraw(self, task_id: int) -> bool:
        """Delete a task unless someone has worked on it. Returns whether it is gone."""

    def rerank(self, tasks: Mapping[int, Task], ranks: Mapping[str, float], ranking: str) -> None:
        """Give tasks a place in a new ranking, without disturbing anyone who has one open."""

    def serve_by(self, ranking: str) -> None: ...

    def served_by(self) -> str | None: ...

"""`Workspace`: everything that the command line does, from Python.

Each method imports its step when it is called, since most steps need PyTorch or numba.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heal_label.errors import HealLabelError, TrainingError
from heal_label.loop import reports
from heal_label.loop.status import Status, status
from heal_label.progress import Progress, silent
from heal_label.workspace import backups, overview
from heal_label.workspace.records import score_versions
from heal_label.workspace.settings import OWN_BACKEND, Input
from heal_label.workspace.store import Store, damage_explained, failures_explained

if TYPE_CHECKING:
    from heal_label.evaluation.average_precision import AveragePrecisions
    from heal_label.geometry.boxes import Boxes
    from heal_label.loop.annotation_tool import AnnotationTool
    from heal_label.simulation.plan import Curves
    from heal_label.workspace.records.models import Model


class Workspace:
    """One project's folder. Whatever the user can put right raises `HealLabelError`."""

    def __init__(self, store: Store, progress: Progress = silent) -> None:
        self._store, self._progress = store, progress
        self.tool: AnnotationTool | None = None
        """Where tasks go. By default, the Label Studio of the environment or the workspace."""

    @staticmethod
    def init(
        folder: Path | str,
        preset: str | None = None,
        classes: Sequence[str] | None = None,
        checkpoint: Path | str | None = None,
        progress: Progress = silent,
        backend: str = OWN_BACKEND,
    ) -> Workspace:
        """The preset defaults to `kitti-small`, or to `kitti` for an OpenPCDet checkpoint.

        It may be the path of an OpenPCDet YAML, which the back end "openpcdet" needs.
        """
        from heal_label.loop.init import init

        weights = None if checkpoint is None else Path(checkpoint)
        return Workspace(init(Path(folder), preset, classes, weights, backend), progress)

    @staticmethod
    def open(folder: Path | str, progress: Progress = silent) -> Workspace:
        return Workspace(Store.open(Path(folder)), progress)

    @property
    def root(self) -> Path:
        return self._store.root

    @property
    def classes(self) -> tuple[str, ...]:
        return self._store.settings.classes

    def add(
        self,
        *paths: Path | str,
        labelled: bool = False,
        labels: Path | str | None = None,
        label_format: str | None = None,
        class_map: Mapping[str, str] | None = None,
        labelled_for: Sequence[str] | None = None,
        all_round: bool = False,
        split: str | None = None,
        ids: Path | str | None = None,
        sequence: str | None = None,
        columns: int | None = None,
        intensity_range: Sequence[float] | None = None,
        mount: Sequence[float] | None = None,
        topic: str | None = None,
        stride: int = 1,
        partial: bool = False,
    ) -> reports.Added:
        """Add clouds, bags, folders, zip files or globs. The options are those of the command."""
        from heal_label.loop.ingest.add import add
        from heal_label.loop.ingest.intake import AddOptions

        _require_at_least(1, stride=stride)
        options = AddOptions(
            paths=list(map(Path, paths)),
            input=self._store.settings.input.overridden(
                class_map, columns=columns, intensity_range=intensity_range, mount=mount
            ),
            labelled=labelled or any((labels, label_format, labelled_for, partial)),
            labels=Path(labels).absolute() if labels else None,
            label_format=label_format,
            labelled_for=[labelled_for] if isinstance(labelled_for, str) else labelled_for or None,
            all_round=all_round,
            split=split,
            ids=Path(ids) if ids else None,
            sequence=sequence,
            topic=topic,
            stride=stride,
            partial=partial,
        )
        with self._store.changing():
            return add(self._store, options, self._progress)

    def score(
        self, max_frames: int | None = None, max_seconds: float | None = None
    ) -> reports.Scored:
        """Score what the current model has not. A budget limits the work on the pool."""
        from heal_label.loop.scoring.score import score

        _require_at_least(0, max_frames=max_frames, max_seconds=max_seconds)
        with self._store.changing():
            return score(self._store, self._progress, max_frames, max_seconds)

    def export_views(self, folder: Path | str, second_view: str) -> reports.Exported:
        """Write both views of each unlabelled frame, for a detector that is run elsewhere."""
        from heal_label.loop.scoring.imported_detections import export_views

        return export_views(self._store, Path(folder), second_view, self._progress)

    def import_detections(
        self,
        first: Path | str,
        second: Path | str,
        second_view: str,
        label_format: str | None = None,
        class_map: Mapping[str, str] | None = None,
    ) -> reports.Scored:
        """Score by another detector's boxes of both views, until `train` or `use_own_model`."""
        from heal_label.loop.scoring.imported_detections import adopt

        names = self._store.settings.input.overridden(class_map).class_map
        with self._store.changing():
            adopt(self._store, [Path(first), Path(second)], second_view, label_format, names)
            return self.score(max_frames=sys.maxsize, max_seconds=math.inf)

    def use_own_model(self) -> None:
        with self._store.exclusive(), self._store.transaction():
            self._store.state.imported_detections = None

    def push(
        self,
        n: int | None = None,
        new_project: bool = False,
        boxes: int | None = None,
        sparse: int | None = None,
    ) -> reports.Pushed:
        """Top the queue up to `n` waiting tasks or so many predicted boxes, and put it in order."""
        from heal_label.loop.scoring.choosing import Budget
        from heal_label.loop.tasks.push import push

        _require_at_least(0, n=n, boxes=boxes)
        budget = Budget.of(self._store, n, boxes, sparse)
        with self._store.changing():
            return push(self._store, self._connected(), budget, new_project, self._progress)

    def pull(self) -> reports.Pulled:
        """Store what annotators have submitted or changed since the last pull."""
        from heal_label.loop.tasks import project
        from heal_label.loop.tasks.pull import pull

        with self._store.changing():
            if not project.exists(self._store):
                return reports.Pulled()
            tool, report = self._connected(), reports.Pulled()
            project.follow_link(self._store, tool, report)
            project.open_existing(self._store, tool)
            return pull(self._store, tool, report)

    def train(
        self,
        epochs: int | None = None,
        minutes: float | None = None,
        restart: bool | None = None,
        bank: Path | str | None = None,
    ) -> reports.Trained:
        """Train the next model, which becomes the current one unless it is clearly worse."""
        from heal_label.loop.rounds.train import TrainOptions, train

        _require_length(epochs, minutes)
        options = TrainOptions(epochs, minutes, restart, Path(bank).absolute() if bank else None)
        with self._store.changing():
            return train(self._store, options, self._progress)

    def cycle(
        self,
        n: int | None = None,
        epochs: int | None = None,
        max_frames: int | None = None,
        max_seconds: float | None = None,
        minutes: float | None = None,
        boxes: int | None = None,
        sparse: int | None = None,
    ) -> reports.Cycled:
        """Pull, train if there are new labels, rescore if there is a model, and push."""
        from heal_label.loop.scoring.choosing import Budget

        _require_length(epochs, minutes)
        Budget.of(self._store, n, boxes, sparse)
        with self._store.changing():
            self._connected()  # a wrong address or token shows now, not after the training
            pulled, trained, problems = self.pull(), None, []
            try:
                trained = self.train(epochs, minutes) if self.status().can_train else None
            except TrainingError as problem:  # more labels may be just what it needs
                problems.append(str(problem))
            scored = (
                self.score(max_frames, max_seconds)
                if score_versions.can_score(self._store)
                else None
            )
            pushed = self.push(n, boxes=boxes, sparse=sparse)
            return reports.Cycled(pulled, trained, scored, pushed, problems)

    def simulate(
        self,
        strategies: Sequence[str] | str,
        rounds: int = 5,
        n: int = 20,
        seeds: int = 1,
        epochs: int | None = None,
        *,
        boxes: int | None = None,
        steps: int | None = None,
        restart: bool | None = None,
        random_start: bool = False,
        pool: int | None = None,
        jobs: int = 1,
        sparse: int | None = None,
    ) -> Curves:
        """Replay the loop on the training labels. The options are those of the command."""
        from heal_label.loop.scoring.choosing import Budget
        from heal_label.simulation.plan import Experiment
        from heal_label.simulation.simulate import simulate

        _require_at_least(1, rounds=rounds, n=n, seeds=seeds, epochs=epochs, boxes=boxes)
        _require_at_least(1, steps=steps, pool=pool, jobs=jobs, strategies=len(strategies))
        if epochs and steps:
            raise HealLabelError("Give either the epochs or the steps.")
        sparse = Budget.of(self._store, sparse=sparse).sparse
        plan = Experiment(n, boxes, epochs, steps, restart, random_start, pool, sparse)
        names = strategies.split(",") if isinstance(strategies, str) else strategies
        names = [x.strip().casefold() for x in names]
        with failures_explained(self.root):
            return simulate(self._store, names, plan, rounds, seeds, jobs, self._progress)

    def report(self, path: Path | str | None = None) -> Path:
        """Write the HTML page, by default to `report.html` in the workspace."""
        from heal_label.report.page import write_report

        path = Path(path) if path else self.root / "report.html"
        if path.suffix.lower() not in (".html", ".htm"):
            raise HealLabelError(f"{path} must end in .html.")
        write_report(self._store, path)
        return path

    def status(self) -> Status:
        return status(self._store)

    def doctor(self) -> reports.Diagnosis:
        """Check the disk, the model, the server, and whether the scans suit the model."""
        from heal_label.loop.doctor import examine

        return examine(self._store, self._connected)

    def queue(self, limit: int | None = None) -> list[overview.QueueEntry]:
        """The frames that are not labelled yet, most urgent first."""
        return overview.queue(self._store, limit)

    def labels(self, frame: str) -> Boxes | None:
        """The current label of the frame with this name or id, if it has one."""
        from heal_label.workspace.records import frames, labels

        revision = labels.current(self._store, frames.named(self._store, frame).id)
        return revision.boxes if revision else None

    def correct(self, frame: str, boxes: Boxes, partial: bool | None = None) -> int:
        """Store a reviewer's label, which the next pull writes into the frame's task.

        It stays as partial or complete as it was, unless `partial` says otherwise.
        Here and in `decide`, a frame has its name or its id. Returns the revision's id.
        """
        from heal_label.loop.labels import reviewing
        from heal_label.workspace.records import frames, labels

        frame_id = frames.named(self._store, frame).id
        based_on = labels.current_id(self._store, frame_id)
        return reviewing.save(self._store, frame_id, boxes, based_on, reviewing.Act.EDITED, partial)

    def decide(self, frame: str, decision: str, note: str = "") -> None:
        """Send it "first" or "never", "accept" its boxes, send it "back", or "none" of those.

        Or call its label "partial" or "complete".
        """
        from heal_label.loop.labels import reviewing
        from heal_label.workspace.records import frames

        reviewing.decide(self._store, frames.named(self._store, frame).id, decision, note)

    def audit(
        self,
        state: str | None = None,
        label: str | None = None,
        cause: str | None = None,
        round: int | None = None,
    ) -> reports.Audited:
        """Rank the labelled frames by likely mistakes. The arguments filter the list."""
        from heal_label.review.audit import audit
        from heal_label.review.filters import checked_filters

        filters = checked_filters(self.classes, True, state, label, cause, round)
        with failures_explained(self.root):
            return audit(self._store, filters, self._progress)

    def evaluate(self, round: int | None = None) -> AveragePrecisions:
        """All-point AP on the validation frames, by default of the current model."""
        from heal_label.loop.evaluate import evaluate

        return evaluate(self._store, round, self._progress)

    def models(self) -> list[Model]:
        """Oldest first."""
        from heal_label.workspace.records import models

        return models.every(self._store)

    def rollback(self, round: int | None = None) -> Model:
        """Make another model the current one: by default, the one before it."""
        from heal_label.loop.rounds.registry import roll_back

        with self._store.changing():
            return roll_back(self._store, round)

    def export_model(self, path: Path | str, round: int | None = None) -> dict[str, Any]:
        """Write a checkpoint for OpenPCDet. Returns what to change in the YAML."""
        from heal_label.loop.rounds.registry import export_model

        return export_model(self._store, Path(path), round)

    def export(
        self,
        folder: Path | str,
        format: str = "openpcdet",
        predictions: bool = False,
        split: str | None = None,
        coordinates: str = "source",
        class_map: Mapping[str, str] | None = None,
        partial: bool = False,
    ) -> reports.Exported:
        """Write the labelled frames, or with `predictions` the others with the model's boxes."""
        from heal_label.loop.export import ExportOptions, export

        names = Input().overridden(class_map).class_map
        options = ExportOptions(format, predictions, split, coordinates, names, partial)
        with damage_explained():
            return export(self._store, Path(folder), options, self._progress)

    def rename_class(self, old: str, new: str) -> reports.Renamed:
        """In the settings, labels, tasks and models. Its boxes and its scores stay as they are."""
        from heal_label.workspace.renaming import rename_class

        with self._store.exclusive():
            return reports.Renamed(old, new, rename_class(self._store, old, new))

    def backup(self, out: Path | str | None = None) -> reports.BackedUp:
        """Into `backups/`; or to `out`, with the settings, models and labelled scans too."""
        from heal_label.workspace.restoring import back_up

        with failures_explained(self.root):
            path = back_up(self._store, out)
            return reports.BackedUp(str(path), backups.label_count(path))

    @staticmethod
    def restore(folder: Path | str, file: Path | str | None = None) -> reports.Restored:
        """Go back to the newest backup, or to `file`. The workspace need not open, or exist."""
        from heal_label.workspace import restoring

        root = Path(folder).resolve()
        path = Path(file) if file else restoring.newest_sound_backup(root)
        replaced = restoring.restore(root, path)
        return reports.Restored(
            str(path), backups.label_count(path), str(replaced) if replaced else None
        )

    def _connected(self) -> AnnotationTool:
        from importlib.metadata import entry_points

        # Found by name, so that the core imports no integration.
        connect = entry_points(group="heal_label.annotation_tools")["label-studio"]
        tool: AnnotationTool = self.tool or connect.load()(self.root)
        tool.check()
        return tool


def _require_length(epochs: int | None, minutes: float | None) -> None:
    _require_at_least(1, epochs=epochs)
    if minutes is not None and (epochs or not 0 < minutes < math.inf):
        raise HealLabelError("Give either the epochs, or a number of minutes above 0.")


def _require_at_least(minimum: int, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value >= minimum:
            raise HealLabelError(f"{name} must be at least {minimum}, not {value}.")

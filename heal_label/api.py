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
    """One project's folder. A failure that the user can put right raises `HealLabelError`."""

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
        """Make a workspace, and open it.

        Args:
            folder: Where to make it. The folder is created if need be.
            preset: The network: "kitti", "kitti-small", "nuscenes", "auto", or the path of an
                OpenPCDet YAML. By default "kitti-small", or "kitti" with an OpenPCDet checkpoint.
            classes: The classes to label. By default, those of the preset or the checkpoint.
            checkpoint: The first model: an OpenPCDet .pth or a heal-label .safetensors file.
            progress: Called as `progress(items, description)` to show long work. It yields the
                items.
            backend: "own", or "openpcdet" for an installed pcdet, which needs a YAML as `preset`.
        """
        from heal_label.loop.init import init

        weights = None if checkpoint is None else Path(checkpoint)
        return Workspace(init(Path(folder), preset, classes, weights, backend), progress)

    @staticmethod
    def open(folder: Path | str, progress: Progress = silent) -> Workspace:
        """Open a workspace that exists.

        Args:
            folder: The folder that holds its `heal-label.toml`.
            progress: As in `init`.
        """
        return Workspace(Store.open(Path(folder)), progress)

    @property
    def root(self) -> Path:
        """The workspace's folder."""
        return self._store.root

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that are detected and labelled."""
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
        """Add scans to the pool, or add them with their labels.

        `labels`, `label_format`, `labelled_for` and `partial` each imply `labelled`. `columns`,
        `intensity_range` and `mount` default to the settings in `[input]`.

        Args:
            *paths: Point clouds, bags, folders, zip files or glob patterns.
            labelled: Also read the labels that lie beside the scans.
            labels: Read the labels from this file or folder.
            label_format: The label files' format, such as "kitti". By default it is detected.
            class_map: Class names to change, as `{"Van": "Car"}`, on top of `input.class_map`.
            labelled_for: The classes that the annotators were asked for. By default, inferred.
            all_round: Use whole scans, even where a KITTI calibration gives a camera's view.
            split: "train" or "val". By default, what `ImageSets/` says, or else "train" with a few
                frames reserved for validation.
            ids: A file that names the frames to add, one on each line.
            sequence: The name of the frames' recording. By default, their folder or bag.
            columns: The number of float32 values for each point in a .bin file.
            intensity_range: The darkest and the brightest intensity, which are read as 0 and 1.
            mount: The sensor's x, y, z in metres, and optionally roll, pitch, yaw in degrees.
            topic: The ROS topic to read, if a bag has clouds on several.
            stride: Add only every Nth frame of each folder or bag.
            partial: The labels may lack boxes for some objects.
        """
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
        """Score the frames that the current model has not scored.

        Args:
            max_frames: The most frames of the pool to score. By default, `scoring.max_frames`.
            max_seconds: The most seconds to spend on the pool. By default, `scoring.max_seconds`.
        """
        from heal_label.loop.scoring.score import score

        _require_at_least(0, max_frames=max_frames, max_seconds=max_seconds)
        with self._store.changing():
            return score(self._store, self._progress, max_frames, max_seconds)

    def export_views(self, folder: Path | str, second_view: str) -> reports.Exported:
        """Write both views of each unlabelled frame, for a detector that is run elsewhere.

        Args:
            folder: Where to write the clouds, into `first/` and `second/`.
            second_view: "half-turn" for a detector that sees all round, or else "mirror".
        """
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
        """Score by another detector's boxes, until `train`, `rollback` or `use_own_model`.

        Args:
            first: The folder or file with the boxes of the first view.
            second: The same for the second view.
            second_view: What `export_views` was given, or "aligned" if you moved the boxes back.
            label_format: As in `add`.
            class_map: As in `add`.
        """
        from heal_label.loop.scoring.imported_detections import adopt

        names = self._store.settings.input.overridden(class_map).class_map
        with self._store.changing():
            adopt(self._store, [Path(first), Path(second)], second_view, label_format, names)
            return self.score(max_frames=sys.maxsize, max_seconds=math.inf)

    def use_own_model(self) -> None:
        """Go back from imported detections to the current model."""
        with self._store.exclusive(), self._store.transaction():
            self._store.state.imported_detections = None

    def push(
        self,
        n: int | None = None,
        new_project: bool = False,
        boxes: int | None = None,
        sparse: int | None = None,
    ) -> reports.Pushed:
        """Top up the queue in Label Studio, and put it in order.

        Args:
            n: How many tasks to keep waiting. By default, `queue.size` or `queue.boxes` decides.
            new_project: Start a new project, and abandon the old one's open tasks.
            boxes: How many predicted boxes to keep waiting, instead of `n`.
            sparse: Ask only about this many conflicts a frame. By default, `queue.sparse`.
        """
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
        """Train the next model, which becomes the current one unless it is clearly worse.

        An argument that is None takes its value from the settings in `[training]`.

        Args:
            epochs: The number of passes over the training labels.
            minutes: Train for this many minutes, instead of `epochs`.
            restart: Begin with the workspace's first model, rather than the current one.
            bank: An .npz file of extra objects to paste into training frames.
        """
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
        """Pull, train if there are new labels, rescore if there is a model, and push.

        Args:
            n, boxes, sparse: As in `push`.
            epochs, minutes: As in `train`.
            max_frames, max_seconds: As in `score`.
        """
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
        """Compare strategies on the training labels. Returns each one's figures by round.

        Args:
            strategies: Their names or schedules, as a list or with commas between them.
            rounds: The number of rounds in each run.
            n: The number of frames to label in each round.
            seeds: The number of runs of each strategy, with seeds from the workspace's on.
            epochs: Passes over the labels in each round. By default, `training.epochs`.
            boxes: The number of predicted boxes to label in each round, instead of `n`.
            steps: The number of training steps in each round, instead of `epochs`.
            restart: Train each round from the first model. By default, `training.restart`.
            random_start: Give all strategies the same random first batch.
            pool: Choose among only this many frames, drawn anew for each seed.
            jobs: How many runs work at the same time.
            sparse: As in `push`.
        """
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
        """Write an HTML page on the rounds and the last simulation. Returns its path.

        Args:
            path: The file to write. By default, `report.html` in the workspace.
        """
        from heal_label.report.page import write_report

        path = Path(path) if path else self.root / "report.html"
        if path.suffix.lower() not in (".html", ".htm"):
            raise HealLabelError(f"{path} must end in .html.")
        write_report(self._store, path)
        return path

    def status(self) -> Status:
        """Count the frames, and name the current model and the next step."""
        return status(self._store)

    def doctor(self) -> reports.Diagnosis:
        """Check the disk, the model, the server, and whether the scans suit the model."""
        from heal_label.loop.doctor import examine

        return examine(self._store, self._connected)

    def queue(self, limit: int | None = None) -> list[overview.QueueEntry]:
        """List the frames that are not labelled yet, most urgent first.

        Args:
            limit: The most frames to list. By default, all.
        """
        return overview.queue(self._store, limit)

    def labels(self, frame: str) -> Boxes | None:
        """The current label of a frame, or None if it has none.

        Args:
            frame: The frame's name or id.
        """
        from heal_label.workspace.records import frames, labels

        revision = labels.current(self._store, frames.named(self._store, frame).id)
        return revision.boxes if revision else None

    def correct(self, frame: str, boxes: Boxes, partial: bool | None = None) -> int:
        """Store a reviewer's label, and return the new revision's id.

        The next pull writes it into the frame's task.

        Args:
            frame: The frame's name or id.
            boxes: All its boxes, in the workspace's coordinates.
            partial: Whether some objects may lack a box. By default, that stays as it was.
        """
        from heal_label.loop.labels import reviewing
        from heal_label.workspace.records import frames, labels

        frame_id = frames.named(self._store, frame).id
        based_on = labels.current_id(self._store, frame_id)
        return reviewing.save(self._store, frame_id, boxes, based_on, reviewing.Act.EDITED, partial)

    def decide(self, frame: str, decision: str, note: str = "") -> None:
        """Record a reviewer's decision about a frame.

        Args:
            frame: The frame's name or id.
            decision: "first" or "never" to send it first or never, "accept" to make its boxes the
                label, "back" to return it to the annotators, or "none" to undo one of those.
                "partial" and "complete" say whether its label may lack some objects.
            note: With "back": what the annotator should fix.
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
        """Rank the labelled frames by how likely their labels are to have mistakes.

        Args:
            state: List only frames in this state: "labelled" or "partial".
            label: List only frames with an object of this class.
            cause: List only frames whose main mistake is this, such as "no box" or "floats".
            round: List only frames of this round.
        """
        from heal_label.review.audit import audit
        from heal_label.review.filters import checked_filters

        filters = checked_filters(self.classes, True, state, label, cause, round)
        with failures_explained(self.root):
            return audit(self._store, filters, self._progress)

    def evaluate(self, round: int | None = None) -> AveragePrecisions:
        """Measure a model's all-point average precision on the validation frames, in percent.

        Args:
            round: The round of the model. By default, the current model.
        """
        from heal_label.loop.evaluate import evaluate

        return evaluate(self._store, round, self._progress)

    def models(self) -> list[Model]:
        """List the model of each round, oldest first."""
        from heal_label.workspace.records import models

        return models.every(self._store)

    def rollback(self, round: int | None = None) -> Model:
        """Make another model the current one, and return it.

        Args:
            round: Its round. By default, the last promoted model before the current one.
        """
        from heal_label.loop.rounds.registry import roll_back

        with self._store.changing():
            return roll_back(self._store, round)

    def export_model(self, path: Path | str, round: int | None = None) -> dict[str, Any]:
        """Write a checkpoint for OpenPCDet. Returns what to change in the YAML.

        Args:
            path: The file to write. It must not exist yet.
            round: The round of the model. By default, the current model.
        """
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
        """Write the labelled frames, with their points and boxes.

        Args:
            folder: Where to write them.
            format: "kitti", "openpcdet", "openlabel", "sustechpoints", "labelcloud" or "cvat".
            predictions: Write the unlabelled frames instead, with the model's boxes.
            split: Write only "train" or "val". With `predictions`, its labelled frames too.
            coordinates: "source" as the added files had them, or "workspace" after the mount.
            class_map: Class names to change in the files, as `{"Car": "Vehicle"}`.
            partial: Write only the partly labelled frames, which are otherwise left out.
        """
        from heal_label.loop.export import ExportOptions, export

        names = Input().overridden(class_map).class_map
        options = ExportOptions(format, predictions, split, coordinates, names, partial)
        with damage_explained():
            return export(self._store, Path(folder), options, self._progress)

    def rename_class(self, old: str, new: str) -> reports.Renamed:
        """Rename a class in the settings, labels, tasks and models. Scores stay valid.

        Args:
            old: The name that the class has now.
            new: Its new name, which no other class may have.
        """
        from heal_label.workspace.renaming import rename_class

        with self._store.exclusive():
            return reports.Renamed(old, new, rename_class(self._store, old, new))

    def backup(self, out: Path | str | None = None) -> reports.BackedUp:
        """Copy the database into the workspace's `backups/`, or back up to another place.

        Args:
            out: A file or folder. That backup also has the settings, models and labelled scans.
        """
        from heal_label.workspace.restoring import back_up

        with failures_explained(self.root):
            path = back_up(self._store, out)
            return reports.BackedUp(str(path), backups.label_count(path))

    @staticmethod
    def restore(folder: Path | str, file: Path | str | None = None) -> reports.Restored:
        """Go back to a backup. This works even if the workspace cannot be opened.

        Args:
            folder: The workspace's folder. A file from `backup(out)` can fill a new one.
            file: The backup. By default, the newest one that is sound.
        """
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

"""Tasks that the tool has and the database lacks, as after it was restored from a backup."""

from collections.abc import Collection
from dataclasses import replace

from heal_label.errors import HealLabelError
from heal_label.loop import detectors
from heal_label.loop.annotation_tool import AnnotationTool
from heal_label.loop.reports import Pulled
from heal_label.workspace.records import frames, labels, tasks
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.records.tasks import Task
from heal_label.workspace.store import Store


def adopt_tasks(
    store: Store, tool: AnnotationTool, remote_ids: Collection[int], report: Pulled
) -> None:
    """Record each one that names a frame of this workspace, so that its work is pulled."""
    unknown = set(remote_ids) - {x.remote_id for x in tasks.standings(store)}
    without_frame = []
    for remote_id, task in sorted(tool.recovered(unknown).items()):
        if not (frame := frames.find(store, task.frame)):
            without_frame.append(remote_id)
            continue
        if tasks.find(store, task.key):  # it was copied within the tool
            task = replace(task, key=f"{task.key}-{remote_id}")
        try:
            with store.transaction():
                _restore_split(store, frame, task)
                frames.keep_copy(store, frame)
                tasks.record(store, _fitted_to_workspace(store, task, frame))
                tasks.set_arrived(store, task.key, remote_id)
            report.adopted += 1
        except HealLabelError as problem:
            report.problems.append(str(problem))
    if without_frame:
        report.problems.append(
            f"The scans of {len(without_frame):,} of the tasks, such as task {without_frame[0]}, "
            "are not in this workspace. Add those scans again to get their labels, or delete the "
            "tasks."
        )


def _restore_split(store: Store, frame: Frame, task: Task) -> None:
    """A scan that was added again has lost it, and a validation label must not be trained on."""
    if task.frame_split not in (None, frame.split) and not labels.history(store, frame.id):
        frames.save(store, replace(frame, split=task.frame_split))


def _fitted_to_workspace(store: Store, task: Task, frame: Frame) -> Task:
    renamed, based_on = store.renamed_classes(), task.based_on
    if based_on and based_on not in labels.history(store, frame.id):
        based_on = labels.current_id(store, frame.id)  # what was sent back is newer than even that
    return replace(
        task,
        boxes=task.boxes.renamed(renamed),
        region=task.region if task.classes else detectors.region_in(store, frame),
        classes=tuple(renamed.get(x, x) for x in task.classes) or store.settings.classes,
        based_on=based_on,
    )

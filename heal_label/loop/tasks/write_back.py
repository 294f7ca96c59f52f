"""Showing reviewers' labels in the tasks of their frames."""

from heal_label.errors import HealLabelError
from heal_label.loop.annotation_tool import AnnotationTool
from heal_label.loop.reports import Pulled
from heal_label.workspace.records import labels, tasks
from heal_label.workspace.store import Store


def write_back(store: Store, tool: AnnotationTool, report: Pulled) -> None:
    """Only straight after a pull, since it replaces what an annotator has submitted."""
    for key, remote_id, stamp, revision_id in tasks.behind_their_reviews(store):
        task, label = tasks.get(store, key), labels.get(store, revision_id)
        boxes = label.boxes.of_classes(task.classes)
        try:
            if not tool.write_back(remote_id, stamp, task, revision_id, boxes, label.is_partial):
                continue  # the next pull takes the change first
        except HealLabelError as problem:
            report.problems.append(str(problem))
            continue
        with store.transaction():
            tasks.set_written(store, key, revision_id)
            tasks.set_state(store, key, tasks.State.DONE)
        report.written_back += 1

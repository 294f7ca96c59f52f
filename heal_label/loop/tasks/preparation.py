"""Turning a frame into a task: its pre-annotations, pictures and reasons."""

import uuid
from contextlib import suppress
from pathlib import Path

from PIL import Image

from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors
from heal_label.loop.annotation_tool import PreparedTask, Reason
from heal_label.loop.scoring import predictions
from heal_label.loop.scoring.frame_scoring import compare_views
from heal_label.rendering.bev import Scan, draw_bev, task_view
from heal_label.rendering.conflict import draw_conflict
from heal_label.rendering.crops import draw_crops
from heal_label.rendering.pen import letter_of
from heal_label.rendering.photo import draw_photo
from heal_label.selection.questions import boxes_for
from heal_label.workspace.records import cameras, decisions, frames, labels, models, scores, tasks
from heal_label.workspace.records.tasks import Task
from heal_label.workspace.store import PICTURES, Store

_MAX_CONFLICTS = 5


def prepare(store: Store, frame_id: str, sparse: int = 0) -> PreparedTask:
    """With the model's boxes, or with its label if a reviewer has sent that back.

    With `sparse`, it has only those of so many conflicts, if the frame has any.
    """
    frame, classes = frames.get(store, frame_id), store.settings.classes
    model, decision = models.current(store), decisions.of_frame(store, frame_id)
    based_on = labels.current_id(store, frame_id)
    label = None if based_on is None else labels.get(store, based_on)
    region = label.region if label else detectors.region_in(store, frame)
    scan = Scan.of(frames.load_points_within(store, frame, region), region)
    with store.transaction():
        frames.keep_copy(store, frame)  # drawn boxes get their height from the points

    boxes, score, conflicts, pictures = Boxes(), None, [], dict[str, Image.Image | None]()
    is_sparse = False
    if label:
        boxes = label.boxes.of_classes(classes)
    # Pre-annotations would bend validation labels towards the model that made them.
    elif frame.split == "train" and scores.is_current(store, frame_id):
        both = scores.detections(store, frame_id)
        result = compare_views(*both, scan.points, store.settings)
        boxes, score = predictions.pre_annotations(store, both), result.value
        conflicts = result.worst(_MAX_CONFLICTS)
        if is_sparse := bool(sparse and result.conflicts):
            boxes = boxes_for(conflicts := result.conflicts[:sparse])
        pictures["conflict"] = draw_conflict(scan, result.mixtures, conflicts)

    marked, view = [x.boxes for x in conflicts], task_view(scan.points, boxes)
    round_number = model.round if model else 0
    key, is_partial = uuid.uuid4().hex, label.is_partial if label else is_sparse
    task = Task(
        key, frame_id, boxes, view, region, classes, round_number, based_on, is_partial, frame.split
    )
    pictures["bev"] = draw_bev(scan, view, marked, only_marked=is_sparse)
    pictures["crops"] = draw_crops(scan, boxes) if len(boxes) else None
    if camera := cameras.placed(store, frame):
        with suppress(HealLabelError):  # a damaged photo is no reason to leave a frame unlabelled
            pictures["photo"] = draw_photo(camera, boxes, classes, marked)
    reasons = [
        Reason(letter_of(index), x, has_box=is_sparse or x.row_among(boxes) is not None)
        for index, x in enumerate(conflicts)
    ]
    return PreparedTask(
        task=task,
        name=frame.name,
        score=score,
        reasons=reasons,
        pictures={kind: _saved(store, x, task.key, kind) for kind, x in pictures.items() if x},
        command=f"heal-label review {frame.short_id}",
        note=decision.note if label and decision else None,
    )


def _saved(store: Store, picture: Image.Image, key: str, kind: str) -> Path:
    path = f"{PICTURES}/{key}-{kind}.{'png' if picture.mode == 'P' else 'jpg'}"
    with store.new_file(path) as file:
        picture.save(file, compress_level=1, quality=90, subsampling=0)
    return store.root / path


def remove_unsent_pictures(store: Store) -> None:
    """Those of a push that ended before it had recorded their tasks."""
    sent = tasks.keys(store)
    for path in (store.root / PICTURES).glob(f"{'[0-9a-f]' * 32}-*"):
        if path.name.partition("-")[0] not in sent:
            path.unlink()

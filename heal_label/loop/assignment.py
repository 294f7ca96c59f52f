"""Turning a frame into a task: its pre-annotations, pictures and reasons."""

import uuid
from pathlib import Path

from PIL import Image

from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors, views
from heal_label.loop.annotation_tool import Assignment
from heal_label.loop.score import compare_views
from heal_label.rendering.bev import draw_bev, task_view
from heal_label.rendering.conflict import draw_conflict
from heal_label.workspace import frames, models, scores, tasks
from heal_label.workspace.store import PICTURES, Store
from heal_label.workspace.tasks import Task

_MAX_CONFLICTS = 5
_MIN_SHARE = 0.02


def prepare(store: Store, frame_id: str) -> Assignment:
    frame, model, key = frames.get(store, frame_id), models.current(store), uuid.uuid4().hex
    region = frame.region_within(detectors.region(store))
    points = frames.load_points_within(store, frame, region)
    with store.db:
        frames.keep_copy(store, frame)  # drawn boxes get their height from the points

    def saved(picture: Image.Image, kind: str) -> Path:
        path = f"{PICTURES}/{key}-{kind}.png"
        with store.new_file(path) as file:
            picture.save(file, compress_level=1)
        return store.root / path

    boxes, score, conflicts, conflict_picture = Boxes(), None, [], None
    if scores.is_current(store, frame_id):
        both = scores.detections(store, frame_id)
        boxes = views.pre_annotations(store, both)
        result = compare_views(*both, points, store.settings)
        score = result.value
        conflicts = [x for x in result.conflicts[:_MAX_CONFLICTS] if x.share >= _MIN_SHARE]
        conflict_picture = saved(
            draw_conflict(points, region, result.mixtures, conflicts), "conflict"
        )

    view = task_view(points, boxes)
    return Assignment(
        task=Task(key, frame_id, boxes, view, region, store.settings.classes),
        name=frame.name,
        round=model.round if model else 0,
        score=score,
        conflicts=conflicts,
        bev_picture=saved(draw_bev(points, region, view), "bev"),
        conflict_picture=conflict_picture,
    )


def remove_unsent_pictures(store: Store) -> None:
    """Those of a push that ended before it had recorded their tasks."""
    sent = tasks.keys(store)
    for path in (store.root / PICTURES).glob(f"{'[0-9a-f]' * 32}-*.png"):
        if path.name.partition("-")[0] not in sent:
            path.unlink()

"""What a task carries of our record, so that a workspace that has lost it can take it back."""

from collections.abc import Mapping
from typing import Any

from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.integrations.label_studio.results import from_results, is_partial_in
from heal_label.rendering.view import BevView
from heal_label.workspace.records.tasks import Task


def meta_of(task: Task) -> dict[str, Any]:
    """All that the task's data does not say already."""
    return {
        "boxes": task.boxes.to_dict(),
        "region": task.region.corners_xy_m,
        "classes": task.classes,
        "based_on": task.based_on,
        "is_partial": task.is_partial,
        "split": task.frame_split,
    }


def task_from(remote: Mapping[str, Any]) -> Task | None:
    """None for a task that someone else has made."""
    try:
        data, meta = remote["data"], remote.get("meta") or {}
        view = BevView(**data["view"])
        meta = meta if "boxes" in meta else _meta_from_prediction(remote, view)
        return Task(
            key=str(data["key"]),
            frame=str(data["frame"]),
            boxes=Boxes(**meta["boxes"]),
            view=view,
            region=Region.of(meta.get("region", [])),
            classes=tuple(meta.get("classes", [])),
            round=data.get("round"),
            based_on=meta.get("based_on"),
            is_partial=meta["is_partial"],
            frame_split=meta.get("split"),
        )
    except LookupError, TypeError, ValueError:
        return None


def _meta_from_prediction(remote: Mapping[str, Any], view: BevView) -> dict[str, Any]:
    """For a task from workspace format 2. Its sliders give z and height to a centimetre."""
    results = remote["predictions"][0]["result"]
    geometry, labels = [], []
    for box in from_results(results, Boxes(), view):
        x, y, length, width, yaw = box.footprint
        geometry.append([x, y, box.z_m, length, width, box.height_m, yaw])
        labels.append(box.label)
    boxes = {"geometry": geometry, "labels": labels}
    return {"boxes": boxes, "is_partial": bool(is_partial_in(results))}

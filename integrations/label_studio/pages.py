"""The labelling config and the HTML in it. Every value is escaped, so names stay text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from heal_label.integrations.label_studio import results
from heal_label.loop.annotation_tool import PreparedTask
from heal_label.rendering.crops import ROW_SIZE_PX
from heal_label.rendering.pen import class_colour
from heal_label.templates import TEMPLATES

_NUMBERS = "heal_score", "rank", "round"
_CLUTTER = (
    *(f"data.{x}" for x in ("why", "looks", "crops", "frame", "view", "key")),
    *("inner_id", "annotations_results", "annotations_ids", "draft_exists", "avg_lead_time"),
    *("predictions_model_versions", "predictions_results", "total_predictions"),
    *("file_upload", "storage_filename", "created_at", "updated_at", "updated_by"),
)
_HIDDEN = [f"tasks:{column}" for column in _CLUTTER]

TABLE = {
    "title": "Frames",
    "type": "list",
    "target": "tasks",
    # PostgreSQL would otherwise sort them as text.
    "columnsDisplayType": {f"tasks:data.{x}": "Number" for x in _NUMBERS},
    "hiddenColumns": {"explore": _HIDDEN, "labeling": [*_HIDDEN, "tasks:data.bev"]},
}
"""The Data Manager's first tab."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES / "label_studio"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.globals |= {
    "partial": results.PARTIAL,
    "complete": results.COMPLETE,
    "captions": results.EXTENT_CAPTIONS,
}


def labelling_config(classes: Sequence[str], renamed: Mapping[str, str]) -> str:
    """A former name in `renamed` has no button, but older tasks' boxes still need its label."""
    colours = {name: class_colour(index) for index, name in enumerate(classes)}
    return _TEMPLATES.get_template("config.xml").render(
        colours=colours | {old: colours[new] for old, new in renamed.items()},
        buttons=len(classes),
        crop_size_px=ROW_SIZE_PX,
        z=results.Z,
        height=results.HEIGHT,
        flip=results.FLIP,
        checked=results.CHECKED,
    )


def instructions() -> str:
    return _TEMPLATES.get_template("instructions.html").render()


def task_data(prepared: PreparedTask, rank: int, urls: Mapping[Path, str]) -> dict[str, Any]:
    task, score, reasons = prepared.task, prepared.score, prepared.reasons
    pictures = {kind: urls[path] for kind, path in prepared.pictures.items()}
    parts: Any = _TEMPLATES.get_template("task.html").module
    return {
        "name": prepared.name,
        "heal_score": None if score is None else round(score, 3),
        "rank": rank,
        "round": task.round,
        "cause": reasons[0].conflict.cause if reasons else "none",
        "bev": pictures["bev"],
        "why": parts.why(prepared, pictures),
        "looks": parts.looks(pictures),
        "crops": [
            {"value": results.crop_choice(row), "html": parts.crop(pictures, row, len(task.boxes))}
            for row in range(len(task.boxes))
        ],
        "frame": task.frame,
        "view": vars(task.view),  # lets a raw export be turned into metres too
        "key": task.key,
    }

"""Boxes as Label Studio's results, and back.

A rectangle is stored by its own top left corner, about which it turns clockwise, in percent of the
picture's width and height. Its top edge, where the rotate handle sits, is the object's front.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes, footprint_corners, wrap_angle
from heal_label.loop.annotation_tool import DrawnBox
from heal_label.rendering.view import BevView

type Result = dict[str, Any]

_REVIEWED_ID = re.compile(r"review([0-9]+)box")
FLIP, CHECKED = "Flip heading", "Checked"
PARTIAL, COMPLETE = "Partly done", "Complete"
"""As the results store them."""
EXTENT_CAPTIONS = {
    PARTIAL: "Some objects in the scan have no box",
    COMPLETE: "Every object in the whole scan has a box",
}
"""Statements about the scan, which nobody can take for "I have finished this task"."""


@dataclass(frozen=True)
class Slider:
    name: str
    column: int
    low_m: float
    high_m: float

    def shown_for(self, box: Floats) -> float:
        """A value off the slider's steps or ends would block Submit."""
        return round(min(max(float(box[self.column]), self.low_m), self.high_m), 2)


Z, HEIGHT = Slider("z", 2, -4, 3), Slider("height", 5, 0.1, 5)


def to_results(boxes: Boxes, view: BevView) -> list[Result]:
    """A task's pre-annotations."""
    ids = [_region_id(row) for row in range(len(boxes))]
    # A copy gets a new id, but keeps this note and the sliders' values.
    results = _regions(boxes, view, {x: {"copy_of": x} for x in ids})
    crops = (
        _result(x, "crop", "choices", {"choices": [crop_choice(i)]}) for i, x in enumerate(ids)
    )
    return [*results, *crops]


def to_review(boxes: Boxes, view: BevView, review: int) -> list[Result]:
    """A reviewer's boxes. Their ids say which revision whoever edits them has begun from."""
    ids = [_region_id(row, review) for row in range(len(boxes))]
    return list(_regions(boxes, view, {x: {"copy_of": x} for x in ids}))


def review_in(results: Sequence[Result]) -> int | None:
    """The newest reviewer's revision of which a box, or a copy of one, is left."""
    ids = {y for x in results for y in (x.get("id"), (x.get("meta") or {}).get("copy_of")) if y}
    return max((int(found[1]) for x in ids if (found := _REVIEWED_ID.match(x))), default=None)


def to_extent(is_partial: bool) -> Result:
    return _result(
        "extent", "extent", "choices", {"choices": [PARTIAL if is_partial else COMPLETE]}
    )


def is_partial_in(results: Sequence[Result]) -> bool | None:
    said = {y for x in results if x.get("from_name") == "extent" for y in x["value"]["choices"]}
    return bool(said & {PARTIAL, EXTENT_CAPTIONS[PARTIAL]}) if said else None


def to_suggestions(boxes: Boxes, view: BevView, prefix: str) -> list[Result]:
    """Boxes that join a task later. Until their sliders are moved, they count as drawn."""
    notes = {f"{prefix}-{row}": {"suggested": x} for row, x in enumerate(boxes.geometry.tolist())}
    return list(_regions(boxes, view, notes))


def spot_m(x_percent: float, y_percent: float, view: BevView) -> Floats:
    return view.to_metres(np.array([x_percent, y_percent]) * view.size_px / 100)


def from_results(
    results: Sequence[Result], frozen: Boxes, view: BevView, review: int | None = None
) -> list[DrawnBox]:
    """Raises ValueError, LookupError or TypeError for what the editor would not have written."""
    rows = {_region_id(row, review): row for row in range(len(frozen))}
    values: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in results:
        if "id" in result and "value" in result:
            values[result["id"]][result["from_name"]] = result["value"]

    drawn = []
    for result in results:
        if result.get("from_name") != "box":
            continue
        rectangle, region_id = result["value"], result.get("id", "")
        if 0 in (rectangle["width"], rectangle["height"]):  # a stray click
            continue
        if not rectangle.get("rectanglelabels"):
            raise ValueError("a box has no class")
        meta = result.get("meta") or {}
        ancestor = rows.get(region_id, rows.get(meta.get("copy_of", "")))
        inherited = meta.get("suggested") if ancestor is None else frozen.geometry[ancestor]
        flags = values[region_id].get("flags", {}).get("choices", ())
        drawn.append(
            DrawnBox(
                label=rectangle["rectanglelabels"][0],
                footprint=_footprint(rectangle, view),
                source_row=rows.get(region_id),
                is_new=inherited is None and "copy_of" not in meta,
                z_m=_moved_to(Z, values[region_id], inherited),
                height_m=_moved_to(HEIGHT, values[region_id], inherited),
                flipped=FLIP in flags,
                is_checked=CHECKED in flags,
            )
        )
    return drawn


def crop_choice(row: int) -> str:
    """Each box has the choice ticked that shows its crop, and the page hides the others."""
    return f"box {row + 1}"


def _regions(boxes: Boxes, view: BevView, notes_by_id: Mapping[str, Result]) -> Iterator[Result]:
    geometry, percent = boxes.geometry, 100 / np.array(view.size_px)
    front_left = view.to_pixels(footprint_corners(geometry)[:, 0]) * percent
    sides = geometry[:, [4, 3]] * view.pixels_per_m * percent
    rows = np.column_stack([front_left, sides, (90 - np.degrees(geometry[:, 6])) % 360]).tolist()
    picture = {"original_width": view.width_px, "original_height": view.height_px}
    for row, (region_id, note) in enumerate(notes_by_id.items()):
        value = dict(zip(("x", "y", "width", "height", "rotation"), rows[row], strict=True))
        value["rectanglelabels"] = [str(boxes.labels[row])]
        rest = {"image_rotation": 0, "score": float(boxes.scores[row]), "meta": note}
        yield _result(region_id, "box", "rectanglelabels", value) | picture | rest
        # The editor repeats the rectangle in each of these. Without it, imports take a third less.
        for slider in (Z, HEIGHT):
            yield _result(
                region_id, slider.name, "number", {"number": slider.shown_for(geometry[row])}
            )


def _result(region_id: str, name: str, kind: str, value: Result) -> Result:
    return {"id": region_id, "from_name": name, "to_name": "bev", "type": kind, "value": value}


def _region_id(row: int, review: int | None = None) -> str:
    return f"{_prefix(review)}{row}"


def _prefix(review: int | None) -> str:
    return f"review{review}box" if review else "box"


def _footprint(rectangle: Result, view: BevView) -> tuple[float, float, float, float, float]:
    in_percent = [[rectangle["x"], rectangle["y"]], [rectangle["width"], rectangle["height"]]]
    corner_px, size_px = np.asarray_chkfinite(in_percent, float) * view.size_px / 100
    turn_rad = math.radians(rectangle.get("rotation", 0))
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    x, y = view.to_metres(corner_px + np.array([[cos, -sin], [sin, cos]]) @ size_px / 2)
    width, length = np.abs(size_px) / view.pixels_per_m
    return x, y, length, width, wrap_angle(math.pi / 2 - turn_rad)


def _moved_to(
    slider: Slider, values: Mapping[str, Result], inherited: Floats | None
) -> float | None:
    number = values.get(slider.name, {}).get("number")
    if number is None or (
        inherited is not None and abs(number - slider.shown_for(inherited)) < 1e-6
    ):
        return None
    if not slider.low_m <= number <= slider.high_m:
        raise ValueError(f"a box's {slider.name} is {number} m, beyond its slider")
    return float(number)

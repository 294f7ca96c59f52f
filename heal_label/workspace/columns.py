"""Geometry as the JSON text in which the database keeps it. Floats survive exactly."""

import json

from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region


def boxes_text(boxes: Boxes) -> str:
    return json.dumps(boxes.to_dict())


def boxes_from(text: str) -> Boxes:
    return Boxes(**json.loads(text))


def region_text(region: Region) -> str:
    return json.dumps(region.corners_xy_m)


def region_from(text: str) -> Region:
    return Region.of(json.loads(text))

"""Geometry as the JSON text in which the database keeps it. Floats survive exactly."""

import json

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.workspace.store import Store


def boxes_text(boxes: Boxes) -> str:
    return json.dumps(boxes.to_dict())


def boxes_from(text: str) -> Boxes:
    return Boxes(**json.loads(text))


def class_counts(store: Store, table: str, condition: str, *parameters: object) -> Floats:
    """For each of the workspace's classes: its boxes in these rows of a table."""
    query = f"""SELECT value, COUNT(*) FROM {table}, json_each(boxes, '$.labels')
        WHERE {condition} GROUP BY value"""
    counts = dict(store._db.execute(query, parameters))
    return np.array([counts.get(x, 0) for x in store.settings.classes], float)


def region_text(region: Region) -> str:
    return json.dumps(region.corners_xy_m)


def region_from(text: str) -> Region:
    return Region.of(json.loads(text))

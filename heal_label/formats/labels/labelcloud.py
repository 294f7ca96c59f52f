"""labelCloud's JSON, by centroid or by vertices. `_classes.json` says in what unit it turns."""

import colorsys
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter
from scipy.spatial.transform import Rotation

from heal_label.errors import HealLabelError
from heal_label.formats.clouds import pcd
from heal_label.formats.labels.documents import (
    Number,
    Triple,
    Xyz,
    checked,
    read_json,
    rounded,
    write_json,
    xyz_entry,
)
from heal_label.formats.labels.records import Entry, Labels, Outgoing, cuboids_of

SETTINGS_FILE = "_classes.json"
_ORDER = "xyz"
_IN_DEGREES = {"centroid_abs": True, "centroid_rel": False}


class _Dimensions(BaseModel):
    length: Number
    width: Number
    height: Number


class _ByCentroid(BaseModel):
    name: str
    centroid: Xyz
    dimensions: _Dimensions
    rotations: Xyz
    score: Number | None = None


class _ByVertices(BaseModel):
    name: str
    vertices: tuple[Triple, Triple, Triple, Triple, Triple, Triple, Triple, Triple]


class _Settings(BaseModel):
    format: str = ""


_CENTROIDS, _VERTICES = TypeAdapter(list[_ByCentroid]), TypeAdapter(list[_ByVertices])
_SETTINGS = TypeAdapter(_Settings)


def read(document: object, path: Path, in_degrees: bool | None = None) -> Labels:
    objects = document.get("objects") if isinstance(document, dict) else None
    if isinstance(objects, list) and any(isinstance(x, dict) and "vertices" in x for x in objects):
        by_vertices = enumerate(checked(_VERTICES, objects, path), start=1)
        entries = [_from_vertices(box, f"{path}, box {number}") for number, box in by_vertices]
        return Labels(path, cuboids_of(entries, _ORDER, path))

    boxes = checked(_CENTROIDS, objects, path)
    if in_degrees is None:
        in_degrees = _is_in_degrees([x for box in boxes for x in box.rotations.triple], path)
    entries = [
        Entry(
            f"{path}, box {number}",
            box.name,
            box.centroid.triple,
            (box.dimensions.length, box.dimensions.width, box.dimensions.height),
            [math.radians(x) if in_degrees else x for x in box.rotations.triple],
            box.score,
        )
        for number, box in enumerate(boxes, start=1)
    ]
    return Labels(path, cuboids_of(entries, _ORDER, path))


def write(folder: Path, frames: Iterable[Outgoing]) -> None:
    classes: set[str] = set()
    for frame in frames:
        scan, cuboids = Path("pointclouds", f"{frame.name}.pcd"), frame.cuboids
        pcd.write(folder / scan, frame.values)
        objects = [
            {
                "name": cuboids.labels[row],
                "centroid": xyz_entry(cuboids.centres_m[row]),
                "dimensions": dict(zip(_Dimensions.model_fields, rounded(size_m), strict=True)),
                "rotations": xyz_entry(np.degrees(angles_rad).round(6) % 360),
            }
            | frame.score_entry(row)
            for row, (size_m, angles_rad) in enumerate(
                zip(cuboids.sizes_m, cuboids.angles_rad(_ORDER), strict=True)
            )
        ]
        whereabouts = {"folder": scan.parent.name, "filename": scan.name, "path": scan.as_posix()}
        write_json(folder / "labels" / f"{frame.name}.json", whereabouts | {"objects": objects})
        classes.update(cuboids.labels)

    names = sorted(classes) or ["unassigned"]  # it does not start without a class
    listed = [{"name": x, "id": i, "color": _colour(i / len(names))} for i, x in enumerate(names)]
    settings = {"default": 0, "type": "object_detection", "format": "centroid_abs"}
    write_json(folder / "labels" / SETTINGS_FILE, {"classes": listed} | settings)


def _is_in_degrees(angles: list[float], path: Path) -> bool:
    """It writes degrees from 0 to 360, and radians from -pi to pi."""
    if max(map(abs, angles), default=0) > 2 * math.pi or not any(angles):
        return True
    if (settings := path.with_name(SETTINGS_FILE)).is_file():
        stated = checked(_SETTINGS, read_json(settings), settings).format
        if stated in _IN_DEGREES:
            return _IN_DEGREES[stated]
    if min(angles) < 0:
        return False
    raise HealLabelError(
        f"{path} may turn in degrees or in radians. Put labelCloud's {SETTINGS_FILE} beside it, or "
        "use --label-format labelcloud-degrees or labelcloud-radians."
    )


def _from_vertices(box: _ByVertices, place: str) -> Entry:
    corners_m = np.array(box.vertices)
    edges_m = corners_m[[3, 1, 4]] - corners_m[0]  # ahead, to the left, and up
    if np.linalg.det(edges_m) <= 0:
        raise HealLabelError(f"{place}: the vertices are not a box in labelCloud's order.")
    size_m = np.linalg.norm(edges_m, axis=1)
    angles_rad = Rotation.from_matrix(edges_m.T / size_m).as_euler(_ORDER, suppress_warnings=True)
    return Entry(place, box.name, corners_m.mean(0).tolist(), size_m.tolist(), angles_rad.tolist())


def _colour(hue: float) -> str:
    return "#" + bytes(round(255 * x) for x in colorsys.hsv_to_rgb(hue, 0.7, 1)).hex()

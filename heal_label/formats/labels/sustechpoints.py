"""A scene of SUSTechPOINTS: `lidar/NAME.pcd`, and in `label/NAME.json` a list of boxes."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from heal_label.formats.clouds import pcd
from heal_label.formats.labels.documents import Number, Xyz, checked, write_json, xyz_entry
from heal_label.formats.labels.records import Entry, Labels, Outgoing, cuboids_of

_ORDER = "XYZ"  # that of three.js


class _Pose(BaseModel):
    position: Xyz
    scale: Xyz
    rotation: Xyz


class _Box(BaseModel):
    obj_type: str
    psr: _Pose
    score: Number | None = None


_DOCUMENT = TypeAdapter(list[_Box])


def read(document: object, path: Path) -> Labels:
    boxes = checked(
        _DOCUMENT, document.get("objs") if isinstance(document, dict) else document, path
    )
    entries = [
        Entry(
            f"{path}, box {number}",
            box.obj_type,
            box.psr.position.triple,
            box.psr.scale.triple,
            box.psr.rotation.triple,
            box.score,
        )
        for number, box in enumerate(boxes, start=1)
    ]
    return Labels(path, cuboids_of(entries, _ORDER, path))


def write(folder: Path, frames: Iterable[Outgoing]) -> None:
    count = 0
    for frame in frames:
        pcd.write(folder / "lidar" / f"{frame.name}.pcd", frame.values)
        cuboids, boxes = frame.cuboids, []
        for row, angles_rad in enumerate(cuboids.angles_rad(_ORDER)):
            pose = {
                "position": xyz_entry(cuboids.centres_m[row]),
                "scale": xyz_entry(cuboids.sizes_m[row]),
                "rotation": xyz_entry(angles_rad),
            }
            count += 1  # boxes with one id would be taken for one object's track
            box = {"obj_id": str(count), "obj_type": cuboids.labels[row], "psr": pose}
            boxes.append(box | frame.score_entry(row))
        write_json(folder / "label" / f"{frame.name}.json", boxes)

"""ASAM OpenLABEL 1.0: cuboids in any of a file's coordinate systems, for one frame or many."""

import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from scipy.spatial.transform import Rotation

from heal_label.arrays import Floats
from heal_label.errors import HealLabelError
from heal_label.formats.camera import Camera
from heal_label.formats.clouds import pcd
from heal_label.formats.files import folded, name_of, parsing
from heal_label.formats.labels.documents import Number, checked, rounded, write_json
from heal_label.formats.labels.records import Entry, Labels, Outgoing, cuboids_with
from heal_label.geometry.transforms import applied, rigid

FILE_NAME = "openlabel.json"
KEY = "openlabel"

_LIDAR = "lidar"
_NUMBERS = TypeAdapter(list[Number])

type _Json = dict[str, Any]
type _Step = tuple[str, str, _Json]
"""Two coordinate systems, and the transform from the first to the second."""


class Document:
    """A frame is found by the uri of its stream, by the name of its own file, or by its number."""

    def __init__(self, place: Path, document: Any) -> None:
        self.place = place
        with parsing(place, "OpenLABEL"):
            self._root: _Json = document[KEY]
            self._frames: dict[str, _Json] = self._root.get("frames") or {"0": {}}
            streams = self._root.get("streams", {})
            self._lidars = [x for x in streams if streams[x].get("type", "").lower() == _LIDAR]
            self._timeless: _Json = {
                uid: {}
                for uid, x in self._root.get("objects", {}).items()
                if "object_data" in x and not x.get("frame_intervals")
            }
            self._other_sensors = streams.keys() - set(self._lidars)
            self._named = {
                folded(name_of(Path(PureWindowsPath(stream["uri"]).name))): (key, stream_name)
                for key, frame in self._frames.items()
                for stream_name, stream in frame.get("frame_properties", {})
                .get("streams", {})
                .items()
                if stream.get("uri") and stream_name in (self._lidars or [stream_name])
            }

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def read(self, name: str, camera: Camera | None) -> Labels:
        if not (found := self._find(name)):
            raise HealLabelError(f"{self.place} has no frame named {name}. Check the names.")
        key, lidar = found
        place = f"{self.place}, frame {key}"
        with parsing(place, "OpenLABEL"):
            boxes = list(self._boxes(self._frames[key], lidar, place))
            rotations = Rotation.from_matrix(np.reshape([x for _, x in boxes], (-1, 3, 3)))
            return Labels(self.place, cuboids_with([entry for entry, _ in boxes], rotations, place))

    def _find(self, name: str) -> tuple[str, str | None] | None:
        if folded(name) in self._named:
            return self._named[folded(name)]
        if len(self._frames) == 1 and self.place.name != FILE_NAME:
            is_its_own = folded(name_of(self.place)) == folded(name)
            return (next(iter(self._frames)), None) if is_its_own else None
        key = str(int(name)) if name.isdecimal() and not self._named else None
        return (key, None) if key in self._frames else None

    def _boxes(self, frame: _Json, lidar: str | None, place: str) -> Iterator[tuple[Entry, Floats]]:
        objects = self._root.get("objects", {})
        for uid, now in (self._timeless | frame.get("objects", {})).items():
            lasting = objects.get(uid, {})
            data = lasting.get("object_data", {}) | now.get("object_data", {})
            label, cuboids = lasting.get("type") or data.get("type", ""), data.get("cuboid", [])
            cuboids = [x for x in (cuboids if isinstance(cuboids, list) else [cuboids]) if x["val"]]
            if not cuboids or label.casefold() == "dontcare":
                continue
            # One object may be given in several systems, and the LiDAR's needs no conversion.
            cuboid = max(
                cuboids, key=lambda x: x.get("coordinate_system") in [lidar, *self._lidars]
            )
            where = f"{place}, object {uid}"
            values = checked(_NUMBERS, cuboid["val"], where)
            if len(values) not in (9, 10):
                raise HealLabelError(f"{where}: a cuboid has 9 or 10 values. Correct it.")
            turn = values[3:-3]
            rotation = (
                Rotation.from_quat(turn) if len(turn) == 4 else Rotation.from_euler("xyz", turn)
            )
            system = cuboid.get("coordinate_system") or lasting.get("coordinate_system")
            to_lidar = self._lidar_from(system, lidar, frame, where)
            noted = [*data.get("num", []), *cuboid.get("attributes", {}).get("num", [])]
            score = next(
                (x["val"] for x in noted if x.get("name") in ("score", "confidence")), None
            )
            centre_m = applied(to_lidar, np.array(values[:3])).tolist()
            axes = to_lidar[:3, :3] @ rotation.as_matrix()
            yield Entry(where, label, centre_m, values[-3:], (), score), axes

    def _lidar_from(
        self, system: str | None, lidar: str | None, frame: _Json, place: str
    ) -> Floats:
        systems = self._root.get("coordinate_systems", {})
        lidars = [lidar] if lidar else self._lidars
        if not system or [system] == lidars:
            return np.eye(4)
        transforms = frame.get("frame_properties", {}).get("transforms", {}).values()
        own = [(x["src"], x["dst"], x["transform_src_to_dst"]) for x in transforms]
        static = [
            (name, x.get("parent"), x["pose_wrt_parent"])
            for name, x in systems.items()
            if x.get("pose_wrt_parent")
        ]
        if len(lidars) == 1 and (found := _chain(system, lidars[0], own, static)) is not None:
            return found
        if max(len(systems), len(lidars)) <= 1 and system not in self._other_sensors:
            return np.eye(4)
        if len(lidars) != 1:
            raise HealLabelError(
                f"{place} is given in {system!r}, and the file does not say which system the cloud "
                "is in. Give each frame a stream of type lidar with the cloud's uri."
            )
        raise HealLabelError(
            f"{place}: no transform leads from {system!r} to {lidars[0]!r}. Add one."
        )


def _chain(source: str, target: str, own: list[_Step], static: list[_Step]) -> Floats | None:
    """From one system to another. A frame's own step beats a static one, in either direction."""
    to_target = {target: np.eye(4)}
    while source not in to_target:
        for start, end, pose in (*own, *static):
            if end in to_target and start not in to_target:
                to_target[start] = to_target[end] @ _matrix(pose)
                break
            if start in to_target and end not in to_target:
                to_target[end] = to_target[start] @ np.linalg.inv(_matrix(pose))
                break
        else:
            return None
    return to_target[source]


def write(folder: Path, frames: Iterable[Outgoing]) -> None:
    objects, listed = {}, {}
    for number, frame in enumerate(frames):
        scan, cuboids, present = f"{_LIDAR}/{frame.name}.pcd", frame.cuboids, {}
        pcd.write(folder / scan, frame.values)
        for row, quaternion in enumerate(cuboids.rotations.as_quat(canonical=True)):
            uid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{scan}#{row}"))
            objects[uid] = {
                "name": f"{frame.name}-{row}",
                "type": cuboids.labels[row],
                "frame_intervals": [{"frame_start": number, "frame_end": number}],
            }
            values = rounded([*cuboids.centres_m[row], *quaternion, *cuboids.sizes_m[row]])
            data: _Json = {
                "cuboid": [{"name": "box3D", "coordinate_system": _LIDAR, "val": values}]
            }
            if score := frame.score_entry(row):
                data["num"] = [{"name": name, "val": value} for name, value in score.items()]
            present[uid] = {"object_data": data}
        properties = {"streams": {_LIDAR: {"uri": scan}}}
        listed[str(number)] = {"frame_properties": properties, "objects": present}
    root = {
        "metadata": {"schema_version": "1.0.0"},
        "coordinate_systems": {_LIDAR: {"type": "sensor_cs", "parent": "", "children": []}},
        "streams": {_LIDAR: {"type": _LIDAR}},
        "frame_intervals": [{"frame_start": 0, "frame_end": len(listed) - 1}],
        "objects": objects,
        "frames": listed,
    }
    write_json(folder / FILE_NAME, {KEY: root})


def _matrix(pose: _Json) -> Floats:
    if "matrix4x4" in pose:
        matrix = np.reshape(pose["matrix4x4"], (4, 4))
    elif "quaternion" in pose:
        matrix = rigid(pose["translation"], Rotation.from_quat(pose["quaternion"]).as_matrix())
    else:
        rotation = Rotation.from_euler(pose.get("sequence", "ZYX").upper(), pose["euler_angles"])
        matrix = rigid(pose["translation"], rotation.as_matrix())
    return np.asarray_chkfinite(matrix, float)

"""The tables of nuScenes, which give boxes on the map, with the width before the length."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter
from scipy.spatial.transform import Rotation

from heal_label.arrays import Floats
from heal_label.formats import limits
from heal_label.formats.camera import Camera
from heal_label.formats.files import name_of, parsing
from heal_label.formats.labels.documents import Number, Triple, checked, read_json
from heal_label.formats.labels.records import Entry, Labels, cuboids_with
from heal_label.geometry.transforms import rigid

FILE_NAME = "sample_annotation.json"

# The ten classes of its detection benchmark. Any other category keeps its own name.
_CLASS_OF = {
    **{f"vehicle.{x}": x for x in ("car", "truck", "trailer", "bicycle", "motorcycle")},
    **{f"vehicle.bus.{x}": "bus" for x in ("bendy", "rigid")},
    **{
        f"human.pedestrian.{x}": "pedestrian"
        for x in ("adult", "child", "construction_worker", "police_officer")
    },
    "vehicle.construction": "construction_vehicle",
    "movable_object.barrier": "barrier",
    "movable_object.trafficcone": "traffic_cone",
}

type _Row = dict[str, Any]


class _Pose(BaseModel):
    translation: Triple
    rotation: tuple[Number, Number, Number, Number]

    @property
    def matrix(self) -> Floats:
        return rigid(
            self.translation, Rotation.from_quat(self.rotation, scalar_first=True).as_matrix()
        )


class _Annotation(_Pose):
    token: str
    instance_token: str
    size: Triple


_POSE, _ANNOTATIONS = TypeAdapter(_Pose), TypeAdapter(list[_Annotation])


class Tables:
    def __init__(self, place: Path) -> None:
        self.place = place
        with parsing(place, "a set of nuScenes tables"):
            key_frames = self._table(
                "sample_data", lambda x: x["is_key_frame"] and "LIDAR_TOP" in x["filename"]
            )
            self._scans = {name_of(Path(x["filename"])): x for x in key_frames.values()}
            poses = {x["ego_pose_token"] for x in key_frames.values()}
            self._ego_poses = self._table("ego_pose", lambda x: x["token"] in poses)
            self._sensors, categories = self._table("calibrated_sensor"), self._table("category")
            self._categories = {
                token: categories[x["category_token"]]["name"]
                for token, x in self._table("instance").items()
            }
            self._annotations: dict[str, list[_Row]] = defaultdict(list)
            for row in self._table(Path(FILE_NAME).stem).values():
                self._annotations[row["sample_token"]].append(row)

    def has(self, name: str) -> bool:
        return name in self._scans and bool(self._annotations)  # the test set's table is empty

    def read(self, name: str, camera: Camera | None) -> Labels:
        scan, place = self._scans[name], f"{self.place}, for {name}"
        with parsing(place, "a set of nuScenes tables"):
            map_from_ego = checked(_POSE, self._ego_poses[scan["ego_pose_token"]], place).matrix
            ego_from_lidar = checked(
                _POSE, self._sensors[scan["calibrated_sensor_token"]], place
            ).matrix
            boxes = checked(_ANNOTATIONS, self._annotations[scan["sample_token"]], place)
            entries = []
            for box in boxes:
                category, (width, length, height) = self._categories[box.instance_token], box.size
                label, size = _CLASS_OF.get(category, category), (length, width, height)
                entries.append(Entry(f"{place}, box {box.token}", label, box.translation, size, ()))
            quaternions = np.reshape([box.rotation for box in boxes], (-1, 4))
            cuboids = cuboids_with(
                entries, Rotation.from_quat(quaternions, scalar_first=True), place
            )
        lidar_from_map = np.linalg.inv(map_from_ego @ ego_from_lidar)
        return Labels(
            self.place, cuboids.moved(lidar_from_map), tuple(dict.fromkeys(_CLASS_OF.values()))
        )

    def _table(self, name: str, is_needed: Callable[[_Row], bool] = bool) -> dict[str, _Row]:
        """By token. Rows are dropped as they are parsed, since most are of cameras and sweeps."""
        path = self.place / f"{name}.json"
        rows = read_json(path, limits.COLLECTION_BYTES, lambda x: x if is_needed(x) else None)
        return {row["token"]: row for row in rows if row}

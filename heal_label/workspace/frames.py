"""The frames of a workspace, and their points."""

from __future__ import annotations

import hashlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from heal_label.arrays import Points
from heal_label.errors import HealLabelError
from heal_label.formats.points import SUFFIX, parse_points
from heal_label.geometry.region import Region
from heal_label.workspace.columns import region_from, region_text
from heal_label.workspace.store import Store


@dataclass(frozen=True)
class Frame:
    id: str
    name: str
    path: str
    sequence: str
    camera_view: Region | None
    split: str

    def region_within(self, model_region: Region) -> Region:
        """What is scored, shown and labelled of this frame."""
        view = self.camera_view
        return model_region if view is None else view.intersection(model_region)


def content_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def find(store: Store, frame_id: str) -> Frame | None:
    row = store.db.execute("SELECT * FROM frames WHERE id = ?", [frame_id]).fetchone()
    return None if row is None else _from_row(row)


def get(store: Store, frame_id: str) -> Frame:
    frame = find(store, frame_id)
    assert frame is not None, "ids come from the database, which deletes no frame"
    return frame


def save(store: Store, frame: Frame) -> None:
    """Put a new frame at the end of its sequence, or update a known one."""
    view = frame.camera_view and region_text(frame.camera_view)
    store.db.execute(
        """INSERT INTO frames VALUES (
            :id, :name, :path, :sequence,
            (SELECT COALESCE(MAX(position) + 1, 0) FROM frames WHERE sequence = :sequence),
            :camera_view, :split
        ) ON CONFLICT (id) DO UPDATE
        SET path = :path, camera_view = :camera_view, split = :split""",
        {**vars(frame), "camera_view": view},
    )


def states_in_recording_order(store: Store) -> dict[str, str]:
    query = "SELECT id, state FROM frame_states ORDER BY sequence, position"
    return {row["id"]: row["state"] for row in store.db.execute(query)}


def load_points(store: Store, frame: Frame) -> Points:
    return parse_points(_content(store, frame), store.root / frame.path)


def load_points_within(store: Store, frame: Frame, region: Region) -> Points:
    points = load_points(store, frame)
    return points[region.contains(points)]


def keep_copy(store: Store, frame: Frame) -> None:
    """Copy a frame into the workspace, so that its labels never depend on someone else's file."""
    path = f"frames/{frame.id}{SUFFIX}"
    if frame.path != path:
        with store.new_file(path) as copy:
            copy.write_bytes(_content(store, frame))
        store.db.execute("UPDATE frames SET path = ? WHERE id = ?", [path, frame.id])


def has_own_copy(store: Store, frame: Frame) -> bool:
    return not Path(frame.path).is_absolute() and (store.root / frame.path).is_file()


def _content(store: Store, frame: Frame) -> bytes:
    path = store.root / frame.path
    try:
        content = path.read_bytes()
    except OSError as error:
        raise HealLabelError(
            f"Cannot read {path}: {error.strerror}. If it has moved, add it from its new place."
        ) from error
    if content_id(content) != frame.id:
        raise HealLabelError(f"{path} has changed since it was added. Put the original back.")
    return content


def _from_row(row: sqlite3.Row) -> Frame:
    view = None if row["camera_view"] is None else region_from(row["camera_view"])
    return Frame(row["id"], row["name"], row["path"], row["sequence"], view, row["split"])

"""The frames of a workspace, and their points."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from heal_label.arrays import Floats, Points
from heal_label.errors import HealLabelError
from heal_label.formats.clouds import bags
from heal_label.formats.clouds.cloud import Cloud
from heal_label.formats.clouds.reading import read_cloud
from heal_label.geometry.region import Region
from heal_label.workspace.columns import region_from, region_text
from heal_label.workspace.records import sources
from heal_label.workspace.store import FRAMES, Store

_MAX_LISTED = 10


class MissingFrameError(HealLabelError):
    """The file of a frame that has no copy in the workspace has gone, or has changed."""


@dataclass(frozen=True, eq=False)
class Frame:
    """See the table `frames`."""

    id: str
    name: str
    path: str
    columns: int | None
    source: str
    sequence: str
    placement: Floats | None
    camera_view: Region | None
    split: str
    is_kept: bool = False
    is_missing: bool = False

    @property
    def short_id(self) -> str:
        return self.id[:12]

    def region_within(self, model_region: Region) -> Region:
        """What is scored, shown and labelled of this frame."""
        view = self.camera_view
        return model_region if view is None else view.intersection(model_region)


def find(store: Store, frame_id: str) -> Frame | None:
    return next(iter(_where(store, "id = ?", frame_id)), None)


def get(store: Store, frame_id: str) -> Frame:
    frame = find(store, frame_id)
    assert frame is not None, "ids come from the database"
    return frame


def named(store: Store, text: str) -> Frame:
    """By its name, its id, or enough of the start of its id."""
    found = _where(store, "id = ?", text) or _where(store, "name = ?", text)
    if not found and re.fullmatch(r"[0-9a-f]{6,}", text):
        found = _where(store, "id GLOB ?", f"{text}*")
    if not found:
        raise HealLabelError(f"No frame has the name or id {text!r}. See `heal-label queue`.")
    if len(found) > 1:
        listed = ", ".join(f"{x.short_id} ({x.path})" for x in found[:_MAX_LISTED])
        raise HealLabelError(f"{len(found)} frames fit {text!r}. Name one by its id: {listed}")
    return found[0]


def state_of(store: Store, frame_id: str) -> str:
    query = "SELECT state FROM frame_states WHERE id = ?"
    return str(store._db.execute(query, [frame_id]).fetchone()[0])


def from_file(store: Store, path: str) -> list[Frame]:
    return _where(store, "path = ?", path)


def of_source(store: Store, source: str) -> list[Frame]:
    return _where(store, "source = ?", source)


def has_any(store: Store, source: str) -> bool:
    return bool(store._db.execute("SELECT 1 FROM frames WHERE source = ?", [source]).fetchone())


def save(store: Store, frame: Frame) -> None:
    """Put a new frame at the end of its sequence, or update a known one."""
    texts = {
        "placement": None if frame.placement is None else json.dumps(frame.placement.tolist()),
        "camera_view": frame.camera_view and region_text(frame.camera_view),
    }
    store._db.execute(
        """INSERT INTO frames VALUES (
            :id, :name, :path, :columns, :source, :sequence,
            (SELECT COALESCE(MAX(position) + 1, 0) FROM frames WHERE sequence = :sequence),
            :placement, :camera_view, :split, :is_kept, :is_missing
        ) ON CONFLICT (id) DO UPDATE SET
            name = :name, path = :path, columns = :columns, source = :source,
            placement = :placement, camera_view = :camera_view, split = :split,
            is_missing = :is_missing, sequence = :sequence,
            position = IIF(sequence = :sequence, position, excluded.position)""",
        vars(frame) | texts,
    )


def set_missing(store: Store, frame_id: str, is_missing: bool) -> None:
    store._db.execute("UPDATE frames SET is_missing = ? WHERE id = ?", [is_missing, frame_id])


def delete(store: Store, frame_ids: Iterable[str]) -> None:
    with store.transaction():
        store._db.executemany("DELETE FROM frames WHERE id = ?", zip(frame_ids))


def delete_if_missing(store: Store, frame_id: str) -> None:
    """No task or label refers to such a frame, as those have their copy."""
    store._db.execute("DELETE FROM frames WHERE id = ? AND is_missing AND NOT is_kept", [frame_id])


def look_for_missing(store: Store) -> None:
    """A disk may have been mounted again, or a file put back."""
    with store._db:
        for frame in _where(store, "is_missing"):
            if is_readable(store, frame):
                set_missing(store, frame.id, False)


def states_in_recording_order(store: Store, split: str | None = None) -> dict[str, str]:
    query = """SELECT id, state FROM frame_states WHERE COALESCE(split = ?, TRUE)
        ORDER BY sequence, position"""
    return dict(store._db.execute(query, [split]))


def load_cloud(store: Store, frame: Frame) -> Cloud:
    path = store.copies / _copy_name(frame) if frame.is_kept else store.root / frame.path
    try:
        if (cloud := read_cloud(path, frame.columns)).id == frame.id:
            return cloud
    except HealLabelError:
        pass
    cause = "has changed or cannot be read" if path.exists() else "is gone"
    if frame.is_kept:
        raise HealLabelError(f"{path} {cause}. Restore it, or add {frame.path} again.")
    raise MissingFrameError(f"{path} {cause}. Put it back, or add it as and where it is now.")


def is_readable(store: Store, frame: Frame) -> bool:
    with suppress(HealLabelError):
        return bool(load_cloud(store, frame))
    return False


def has_its_file(store: Store, frame: Frame) -> bool:
    path = store.root / frame.path
    return path.exists() if bags.is_bag(path) else is_readable(store, replace(frame, is_kept=False))


def points_of(store: Store, frame: Frame, cloud: Cloud) -> Points:
    return cloud.points(frame.placement, sources.intensity_range(store, frame.source))


def load_points(store: Store, frame: Frame) -> Points:
    return points_of(store, frame, load_cloud(store, frame))


def load_points_within(store: Store, frame: Frame, region: Region) -> Points:
    return reader(store, frame, region)()


def reader(store: Store, frame: Frame, region: Region) -> Callable[[], Points]:
    """It needs no database, so any thread may call it."""
    intensity_range = sources.intensity_range(store, frame.source)

    def read() -> Points:
        points = load_cloud(store, frame).points(frame.placement, intensity_range)
        return points.compress(region.contains(points), axis=0)  # far faster than indexing

    return read


def keep_copy(store: Store, frame: Frame) -> None:
    """Copy a frame into the workspace, so that its labels never depend on someone else's file."""
    if not frame.is_kept:
        # A copy may be there that a restored database does not know of, and its file may be gone.
        has_copy = is_readable(store, kept := replace(frame, is_kept=True))
        write_copy(store, frame, load_cloud(store, kept if has_copy else frame))


def write_copy(store: Store, frame: Frame, cloud: Cloud) -> None:
    with store.new_file(f"{FRAMES}/{_copy_name(frame)}") as path:
        np.save(path, cloud.values)
    store._db.execute("UPDATE frames SET is_kept = TRUE WHERE id = ?", [frame.id])


def is_copy(path: Path) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{32}\.npy", path.name)) and path.parent.name == FRAMES


def _copy_name(frame: Frame) -> str:
    return f"{frame.id}.npy"


def _where(store: Store, condition: str, *parameters: object) -> list[Frame]:
    rows = store._db.execute(f"SELECT * FROM frames WHERE {condition}", parameters)
    return list(map(_from_row, rows))


def _from_row(row: sqlite3.Row) -> Frame:
    columns = dict(row)
    del columns["position"]
    columns["placement"] = row["placement"] and np.array(json.loads(row["placement"]))
    columns["camera_view"] = row["camera_view"] and region_from(row["camera_view"])
    return Frame(**columns)

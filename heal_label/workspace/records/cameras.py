"""The calibration that came with a frame, in the coordinates of its file."""

import json
from pathlib import Path

from heal_label.formats.camera import Camera
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.store import Store


def find(store: Store, frame_id: str) -> Camera | None:
    row = store._db.execute("SELECT camera FROM cameras WHERE frame = ?", [frame_id]).fetchone()
    if row is None:
        return None
    matrices, (width_px, height_px), image = json.loads(row["camera"])
    return Camera(matrices, (width_px, height_px), image and str(store.root / image))


def placed(store: Store, frame: Frame) -> Camera | None:
    """In the workspace's coordinates."""
    camera = find(store, frame.id)
    return camera and camera.moved(frame.placement)


def save(store: Store, frame_id: str, camera: Camera) -> None:
    image = camera.image and store.stored_path(Path(camera.image))
    text = json.dumps([camera.matrices, camera.size_px, image])
    store._db.execute("REPLACE INTO cameras VALUES (?, ?)", [frame_id, text])

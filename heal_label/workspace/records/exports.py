"""How a workspace and its frames are known outside it: by id, by name and by exported cloud."""

import json
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from heal_label.formats.files import folded
from heal_label.workspace.records import frames
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.store import DATABASE_NAME, IDENTITY, Store


def workspace_id(store: Store) -> str:
    """It marks what this workspace writes. A moved workspace keeps it, and a copy gets another."""
    return str(_identity(store)["id"])


def has_unmarked(store: Store) -> bool:
    """Whether it had exported anything before it got its `workspace_id`."""
    return bool(_identity(store)["has_unmarked"])


def _identity(store: Store) -> dict[str, Any]:
    """In a file, so that it outlasts a restore of the database."""
    known = {}
    with suppress(FileNotFoundError, ValueError):
        known = json.loads((store.root / IDENTITY).read_bytes())
    if known.get("root") != str(store.root):
        if not known or _is_another(store, Path(known["root"])):
            has_exported = store.state.exported_as_partial is not None or bool(view_names(store))
            known = {"id": uuid.uuid4().hex, "has_unmarked": has_exported}
        with store.new_file(IDENTITY) as file:
            file.write_text(json.dumps(known | {"root": str(store.root)}), "utf-8")
    return known


def _is_another(store: Store, root: Path) -> bool:
    return (root / DATABASE_NAME).exists() and not root.samefile(store.root)


def splits_labelled_by(store: Store, time_s: float, is_partial: bool) -> set[str]:
    rows = store._db.execute(
        """SELECT DISTINCT split FROM labels
        JOIN revisions ON revisions.id = revision JOIN frames ON frames.id = labels.frame
        WHERE is_partial = ? AND created_at <= datetime(?, 'unixepoch')""",
        [is_partial, time_s],
    )
    return {split for (split,) in rows}


def names(store: Store) -> dict[str, str]:
    """By frame. All that share a name get part of their id, so that none is taken for another."""
    rows = store._db.execute("SELECT id, name FROM frames").fetchall()
    counts = Counter(folded(name) for _, name in rows)
    return {id_: name if counts[folded(name)] == 1 else f"{name}_{id_[:8]}" for id_, name in rows}


def view_names(store: Store) -> dict[str, str]:
    """By frame: its name in detections made elsewhere."""
    return {frame: name for name, frame in store._db.execute("SELECT name, frame FROM view_names")}


def fix_view_names(store: Store, by_frame: Mapping[str, str], are_exported: bool) -> None:
    """Names under which views were exported hold until the next such export."""
    store._db.execute("DELETE FROM view_names WHERE ? OR NOT was_exported", [are_exported])
    store._db.executemany(
        "INSERT OR IGNORE INTO view_names VALUES (?, ?, ?)",
        [(name, frame, are_exported) for frame, name in by_frame.items()],
    )


def remember_clouds(store: Store, frame_of_cloud: Mapping[str, str], is_placed: bool) -> None:
    with store._db:
        store._db.executemany(
            "REPLACE INTO exported_clouds SELECT ?, id, ? FROM frames WHERE id = ?",
            [
                (cloud, is_placed, frame)
                for cloud, frame in frame_of_cloud.items()
                if cloud != frame
            ],
        )


def frame_of_cloud(store: Store, cloud_id: str) -> Frame | None:
    """With the placement that takes the exported cloud into the workspace's coordinates."""
    row = store._db.execute("SELECT * FROM exported_clouds WHERE id = ?", [cloud_id]).fetchone()
    if row is None:
        return None
    frame = frames.get(store, row["frame"])
    return replace(frame, placement=None) if row["is_placed"] else frame


def remember_partial(store: Store, frame_ids: Iterable[str]) -> None:
    with store._db:
        store.state.exported_as_partial = sorted({*sent_out_partial(store), *frame_ids})


def sent_out_partial(store: Store) -> set[str]:
    """The frames whose label was partial when it was exported."""
    return set(store.state.exported_as_partial or [])

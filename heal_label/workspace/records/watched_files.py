"""The files that `serve` has taken from its folders, each with a stamp of its size and time."""

from collections.abc import Mapping
from pathlib import Path

from heal_label.workspace.store import Store


def stamps(store: Store) -> dict[Path, str]:
    rows = store._db.execute("SELECT path, stamp FROM watched_files")
    return {store.root / path: stamp for path, stamp in rows}


def save(store: Store, taken: Mapping[Path, str]) -> None:
    rows = ((store.stored_path(path), stamp) for path, stamp in taken.items())
    with store.transaction():
        store._db.executemany("REPLACE INTO watched_files VALUES (?, ?)", rows)

"""Noticing the files that appear or change in a folder."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from heal_label.formats.discovery import Search
from heal_label.loop.arrivals import is_our_own
from heal_label.workspace.store import Store

_SETTLE_S = 2


class Watcher:
    """A file is handed out once it has stopped changing, as it may still be being copied."""

    def __init__(self, store: Store, folders: Sequence[Path]) -> None:
        self._store, self._folders = store, folders
        rows = store.db.execute("SELECT path, stamp FROM watched_files")
        self._taken = {store.root / path: stamp for path, stamp in rows}
        self._first_seen: dict[tuple[Path, str], float] = {}

    @property
    def is_filling(self) -> bool:
        return any(self._taken.get(path) != stamp for path, stamp in self._first_seen)

    def settled(self, problems: list[str]) -> dict[Path, str]:
        """The new and changed files that are ready, each with a stamp of its size and time."""
        search = Search(None, lambda path: is_our_own(self._store, path), problems)
        found = [path for folder in self._folders for path in search.whatever_is_in(folder)]
        now, before, self._first_seen = time.monotonic(), self._first_seen, {}
        for path in found:
            with suppress(OSError):  # it has just gone
                if (stamp := _stamp_of(path)) != self._taken.get(path):
                    self._first_seen[path, stamp] = before.get((path, stamp), now)
        return dict(x for x, since in self._first_seen.items() if now - since >= _SETTLE_S)

    def mark_taken(self, store: Store, stamps: Mapping[Path, str], for_good: bool) -> None:
        """Unless it is for good, the next watcher hands them out again."""
        self._taken |= stamps
        if for_good:
            rows = ((store.stored_path(path), stamp) for path, stamp in stamps.items())
            with store.db:
                store.db.executemany("REPLACE INTO watched_files VALUES (?, ?)", rows)


def _stamp_of(path: Path) -> str:
    files = sorted(path.iterdir()) if path.is_dir() else [path]  # a ROS 2 bag is a folder
    return " ".join(f"{x.st_size}@{x.st_mtime_ns}" for x in map(os.stat, files))

"""Noticing the files that appear or change in a folder."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from heal_label.formats.camera import camera_files
from heal_label.formats.discovery import Search, frames_of_data_set
from heal_label.formats.files import name_of
from heal_label.loop.ingest.incoming import is_our_own
from heal_label.workspace.records import watched_files
from heal_label.workspace.store import INBOX, Store

_SETTLE_S = 2


class Watcher:
    """A file is handed out once it has stopped changing, as it may still be being copied."""

    def __init__(self, store: Store, folders: Sequence[Path]) -> None:
        self._store, self._folders = store, folders
        self._taken = watched_files.stamps(store)
        self._first_seen: dict[tuple[Path, str], float] = {}

    @property
    def is_filling(self) -> bool:
        return any(self._taken.get(path) != stamp for path, stamp in self._first_seen)

    def settled(self, problems: list[str]) -> dict[Path, str]:
        """The new and changed files that are ready, each with a stamp of its size and time."""
        search = Search(None, lambda path: is_our_own(self._store, path), problems)
        found = [path for folder in self._folders for path in search.whatever_is_in(folder)]
        if frames := frames_of_data_set(inbox := self._store.root / INBOX):
            problems.append(
                f"{inbox} is laid out as one data set, so only {frames} is watched. Move that data "
                "set into a folder of its own."
            )
        now, before, self._first_seen = time.monotonic(), self._first_seen, {}
        is_calibrated = cache(lambda folder: camera_files(folder, "")[0].parent.is_dir())
        for path in found:
            with suppress(OSError):  # it has just gone
                stamp = _stamp_of(path, is_calibrated(path.parent))
                if stamp != self._taken.get(path):
                    self._first_seen[path, stamp] = before.get((path, stamp), now)
        return dict(x for x, since in self._first_seen.items() if now - since >= _SETTLE_S)

    def mark_taken(self, store: Store, stamps: Mapping[Path, str], problems: Sequence[str]) -> None:
        """The next watcher hands out those again that a problem names."""
        self._taken |= stamps
        named = "\n".join(problems)
        watched_files.save(store, {x: stamp for x, stamp in stamps.items() if str(x) not in named})

    def pass_over_all(self) -> list[Path]:
        """Returns the files that would have been handed out."""
        self.settled([])
        self._taken |= (waiting := dict(self._first_seen.keys()))
        return list(waiting)


def _stamp_of(path: Path, has_calibration: bool) -> str:
    files = sorted(path.iterdir()) if path.is_dir() else [path]  # a ROS 2 bag is a folder
    if has_calibration:  # which may be copied after its scan
        files += filter(Path.exists, camera_files(path.parent, name_of(path)))
    return " ".join(f"{x.st_size}@{x.st_mtime_ns}" for x in map(os.stat, files))

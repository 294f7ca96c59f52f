"""From the paths that a user names to a stream of clouds."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats import archives
from heal_label.formats.clouds import bags
from heal_label.formats.clouds.cloud import Cloud
from heal_label.formats.clouds.reading import read_cloud
from heal_label.formats.discovery import Search
from heal_label.formats.files import folded, name_of, suffix_of
from heal_label.formats.name_lists import read_names
from heal_label.prefetch import prefetched
from heal_label.progress import Activity, Progress
from heal_label.workspace.records import frames
from heal_label.workspace.store import UNPACKED, Store

_NUSCENES_SENSOR = "__LIDAR_TOP__"


@dataclass(frozen=True)
class IncomingScan:
    path: Path
    """Of its own file, or of its bag."""
    name: str
    cloud: Cloud
    id: str
    is_from_bag: bool = False

    @property
    def recording(self) -> Path:
        """Its bag or its folder. nuScenes has all drives in one folder, and tells them by name."""
        drive, sensor, _ = self.name.partition(_NUSCENES_SENSOR)
        return self.path if self.is_from_bag else self.path.parent / (drive if sensor else "")


class IncomingScans:
    """What cannot be found or read is added to `problems`, and the rest goes on."""

    def __init__(
        self,
        store: Store,
        paths: Sequence[Path],
        ids: Path | None,
        stride: int,
        problems: list[str],
    ) -> None:
        self._store, self._stride, self._problems = store, stride, problems
        search = Search(self._unpacked, partial(is_our_own, store), problems)
        found = list(dict.fromkeys(x for path in paths for x in search.find(path)))
        scans = (name_of(x) for x in found if not bags.is_bag(x))
        self._listed = None if ids is None else read_names(ids, scans)
        if self._listed == {}:
            raise HealLabelError(f"{ids} lists no frame. Correct it, or leave out --ids.")
        self._unmet = dict(self._listed or {})

        self.bags: list[Path] = []
        by_source: dict[tuple[Path, str], list[Path]] = {}
        for path in found:
            if bags.is_bag(path):
                self.bags.append(path)
            elif self._takes(name_of(path)):
                by_source.setdefault((path.parent, suffix_of(path)), []).append(path)
        self.files = [path for group in by_source.values() for path in group[::stride]]

    @property
    def folders(self) -> list[Path]:
        return list(dict.fromkeys(x.parent for x in (*self.files, *self.bags)))

    def expected(self, topic: str | None) -> list[tuple[Path, str]]:
        """The folder and the name of each frame to come."""
        found = [(path.parent, name_of(path)) for path in self.files]
        for path in self.bags:
            scratch = self._store.scratch
            with suppress(HealLabelError), bags.opened(path, topic, self._stride, scratch) as bag:
                names = (_message_name(path, x * self._stride) for x in range(bag.count))
                found += [(path.parent, name) for name in names if self._takes(name)]
        return found

    def read(
        self, columns: int | None, topic: str | None, progress: Progress
    ) -> Iterator[IncomingScan]:
        """Those of one source come together."""
        readings = prefetched(partial(_read_file, columns=columns), self.files)
        for _, reading in zip(progress(self.files, Activity.ADDING), readings, strict=True):
            try:
                yield reading.result()
            except HealLabelError as problem:
                self._problems.append(str(problem))
        for path in self.bags:
            try:
                yield from self._read_bag(path, topic, progress)
            except HealLabelError as problem:
                self._problems.append(str(problem))
        self._problems += [
            f"{place}: there is no scan named {name!r}. Correct the list."
            for name, place in self._unmet.items()
        ]

    def _read_bag(
        self, path: Path, topic: str | None, progress: Progress
    ) -> Iterator[IncomingScan]:
        with bags.opened(path, topic, self._stride, self._store.scratch) as bag:
            steps = iter(progress(range(bag.count), Activity.ADDING))
            for number, cloud in bag.clouds:
                next(steps, None)
                name = _message_name(path, number)
                if isinstance(cloud, HealLabelError):
                    self._problems.append(str(cloud))
                elif self._takes(name):
                    yield IncomingScan(path, name, cloud, cloud.id, is_from_bag=True)

    def _takes(self, name: str) -> bool:
        self._unmet.pop(folded(name), None)
        return self._listed is None or folded(name) in self._listed

    def _unpacked(self, path: Path) -> Path:
        """In the workspace, and only once if all of it could be."""
        with archives.opened(path) as archive:
            folder = self._store.root / UNPACKED / archive.fingerprint
            is_whole = folder.with_suffix(".whole")
            if not is_whole.exists() or not folder.is_dir():
                is_whole.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                if not (problems := archive.unpack(folder)):
                    is_whole.touch()
                self._problems += problems
        return folder


def is_our_own(store: Store, path: Path) -> bool:
    return frames.is_copy(path) or (path.name == UNPACKED and path.parent == store.root)


def _message_name(bag: Path, number: int) -> str:
    return f"{bag.name if bag.is_dir() else name_of(bag)}_{number:06}"


def _read_file(path: Path, columns: int | None) -> IncomingScan:
    cloud = read_cloud(path, columns)
    return IncomingScan(path, name_of(path), cloud, cloud.id)  # hashed here, on a thread of its own

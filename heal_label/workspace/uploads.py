"""Files that come over the network, and where they are kept."""

import filecmp
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats import archives, discovery
from heal_label.formats.clouds import bags
from heal_label.formats.clouds.reading import read_cloud
from heal_label.formats.files import is_plain, move_durably, suffix_of
from heal_label.workspace.store import UPLOADS

_UNFINISHED = f"{UPLOADS}/.unfinished"  # no search looks into a hidden folder
_USUAL_SEQUENCE = "scans"
_MAX_NAME_BYTES = 200
_placing = threading.Lock()


def prepare_folder(root: Path) -> Path:
    shutil.rmtree(root / _UNFINISHED, ignore_errors=True)
    (root / _UNFINISHED).mkdir(parents=True)
    return root / UPLOADS


def sequence_and_name(path: str) -> tuple[str, str]:
    """Of `NAME` or `SEQUENCE/NAME`."""
    *folders, name = parts = path.split("/")
    if len(folders) > 1 or not all(map(_is_a_name, parts)):
        raise HealLabelError(
            f"{path!a} is not a plain file name, with at most one folder before it. Rename it."
        )
    if suffix_of(Path(name)) not in discovery.SUFFIXES:
        known = ", ".join(sorted(discovery.SUFFIXES))
        raise HealLabelError(f"{name} is not in a known format. Convert it to one of {known}.")
    if any(map(discovery.is_never_a_scan, parts)):
        raise HealLabelError(
            f"{path} is named like poses, a calibration or a hidden file. Rename it."
        )
    return folders[0] if folders else _USUAL_SEQUENCE, name


@contextmanager
def unfinished(root: Path, name: str) -> Iterator[Path]:
    """A path to write to. Errors speak of it by its name alone."""
    (root / _UNFINISHED).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root / _UNFINISHED) as folder:
        try:
            yield Path(folder, name)
        except HealLabelError as error:
            raise HealLabelError(str(error).replace(f"{folder}{os.sep}", "")) from error


def keep(root: Path, file: Path, sequence: str, columns: int | None) -> Path:
    """If it can be read. Nothing is overwritten: a name that is taken starts another sequence."""
    if suffix_of(file) == archives.SUFFIX:
        with archives.opened(file):
            pass
    elif not bags.is_bag(file):
        read_cloud(file, columns)
    names = itertools.chain([sequence], (f"{sequence} ({x})" for x in itertools.count(2)))
    places = (root / UPLOADS / x / file.name for x in names)
    with _placing:
        place = next(x for x in places if not x.exists() or filecmp.cmp(x, file, shallow=False))
        if not place.exists():
            place.parent.mkdir(exist_ok=True)
            move_durably(file, place)
    return place


def _is_a_name(text: str) -> bool:
    if text in ("", ".", "..") or not is_plain(text) or set(text) & set("\\:"):
        return False
    return len(text.encode()) <= _MAX_NAME_BYTES

"""Filling a user's folder without overwriting anything that is theirs."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.files import parsing
from heal_label.formats.text import read_text

MANIFEST = "heal-label-export.json"
PARTIAL_LABELS = "partial labels"
_STAGING = ".heal-label-partial"


@contextmanager
def filled(folder: Path, kind: str) -> Iterator[tuple[Path, list[dict[str, Any]]]]:
    """A folder to write to, and a list to describe the frames in.

    The files then replace those of an earlier export, unless someone has changed them since.
    """
    earlier = _earlier_files(folder, kind)
    staging, frames = folder / _STAGING, list[dict[str, Any]]()
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging, frames
        written = _stamps(staging)
        if foreign := [x for x in written if x not in earlier and (folder / x).exists()]:
            raise HealLabelError(
                f"Exporting would overwrite {folder / foreign[0]}. Name a new folder."
            )
        for name in earlier:
            (folder / name).unlink()
        # First, so that whatever is in place after a kill is known to be ours.
        (staging / MANIFEST).write_text(
            json.dumps({"kind": kind, "frames": frames, "files": written})
        )
        for name in (MANIFEST, *written):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def is_in_partial_export(place: Path) -> bool:
    return any(_manifest(x)[0].endswith(PARTIAL_LABELS) for x in (place, *place.parents[:3]))


def _manifest(folder: Path) -> tuple[str, dict[str, list[int]]]:
    """The kind of export that a folder holds, if any, and its files' stamps."""
    if not (path := folder / MANIFEST).is_file():
        return "", {}
    with parsing(path, "the list of an export"):
        manifest = json.loads(read_text(path, limits.COLLECTION_BYTES))
        return str(manifest["kind"]), dict(manifest["files"])


def _earlier_files(folder: Path, kind: str) -> set[str]:
    earlier_kind, stamps = _manifest(folder)
    if not earlier_kind:
        return set()
    if earlier_kind != kind:
        raise HealLabelError(f"{folder} holds an export of {earlier_kind}. Name a new folder.")
    # Taken from the folder, not from the list, which could name any file anywhere.
    present = {name: stamp for name, stamp in _stamps(folder).items() if name in stamps}
    if edited := [name for name, stamp in present.items() if stamp != stamps[name]]:
        raise HealLabelError(
            f"{folder / edited[0]} has changed since it was exported, and would be overwritten. "
            "Name a new folder."
        )
    return set(present)


def _stamps(folder: Path) -> dict[str, list[int]]:
    statuses = {
        x.relative_to(folder).as_posix(): x.stat() for x in folder.rglob("*") if x.is_file()
    }
    return {name: [x.st_size, x.st_mtime_ns] for name, x in statuses.items()}

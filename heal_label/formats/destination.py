"""Writing where a user says, without overwriting anything that was made for another purpose."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.files import parsing
from heal_label.formats.text import read_text

MANIFEST = "heal-label-export.json"
PARTIAL_LABELS = "partial labels"
_STAGING = ".heal-label-partial"
_HEAD_BYTES = 4096

type ExportedFrames = list[dict[str, Any]]
"""A description of each frame of an export."""


@dataclass(frozen=True)
class Purpose:
    """An export replaces only one that has all of this in common with it."""

    kind: str
    workspace: str
    options: Mapping[str, object]
    """By their names on the command line."""


@contextmanager
def filled(
    folder: Path, purpose: Purpose, is_its_own: Callable[[ExportedFrames], bool]
) -> Iterator[tuple[Path, ExportedFrames]]:
    """A folder to write to, and a list to describe the frames in.

    The files then replace those of an earlier export, unless someone has changed them since.
    `is_its_own` judges an earlier export that does not state its purpose.
    """
    earlier = _earlier_files(folder, purpose, is_its_own)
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
            json.dumps(asdict(purpose) | {"frames": frames, "files": written})
        )
        for name in (MANIFEST, *written):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def head_of(path: Path) -> bytes:
    """The start of a file, where ours say who made them. Empty if there is nothing to lose."""
    if not path.exists():
        return b""
    if not path.is_file():
        raise HealLabelError(f"{path} exists already, and is not a file. Name a new file.")
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_in_partial_export(place: Path) -> bool:
    manifests = filter(None, map(_manifest, (place, *place.parents[:3])))
    return any(x.purpose.kind.endswith(PARTIAL_LABELS) for x in manifests)


@dataclass(frozen=True)
class _Manifest:
    purpose: Purpose
    frames: ExportedFrames
    stamps: dict[str, list[int]]


def _manifest(folder: Path) -> _Manifest | None:
    if not (path := folder / MANIFEST).is_file():
        return None
    with parsing(path, "the list of an export"):
        stated = json.loads(read_text(path, limits.COLLECTION_BYTES))
        workspace, options = stated.get("workspace", ""), dict(stated.get("options", {}))
        purpose = Purpose(str(stated["kind"]), workspace, options)
        return _Manifest(purpose, stated.get("frames", []), dict(stated["files"]))


def _earlier_files(
    folder: Path, purpose: Purpose, is_its_own: Callable[[ExportedFrames], bool]
) -> set[str]:
    if not (manifest := _manifest(folder)):
        return set()
    stamps = manifest.stamps
    # Taken from the folder, not from the list, which could name any file anywhere.
    present = {name: stamp for name, stamp in _stamps(folder).items() if name in stamps}
    if edited := [name for name, stamp in present.items() if stamp != stamps[name]]:
        raise HealLabelError(
            f"{folder / edited[0]} has changed since it was exported, and would be overwritten. "
            "Name a new folder."
        )
    if present and (other := _other_purpose(manifest, purpose, is_its_own)):
        raise HealLabelError(
            f"{folder} holds an export {other}. Name a new folder, or delete that export first."
        )
    return set(present)


def _other_purpose(
    manifest: _Manifest, purpose: Purpose, is_its_own: Callable[[ExportedFrames], bool]
) -> str | None:
    earlier = manifest.purpose
    if earlier.kind != purpose.kind:
        return f"of {earlier.kind}"
    if not earlier.workspace:
        with suppress(HealLabelError, OSError, KeyError):  # some of it has gone
            if is_its_own(manifest.frames):
                return None
        return "that may be from another workspace, or made with other options"
    if earlier.workspace != purpose.workspace:
        return "from another workspace"
    changed = [name for name, x in purpose.options.items() if earlier.options.get(name) != x]
    return f"that was made with other options ({', '.join(changed)})" if changed else None


def _stamps(folder: Path) -> dict[str, list[int]]:
    statuses = {
        x.relative_to(folder).as_posix(): x.stat() for x in folder.rglob("*") if x.is_file()
    }
    return {name: [x.st_size, x.st_mtime_ns] for name, x in statuses.items()}

"""Opening users' files, with every failure put into words."""

import os
import re
import shutil
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats.limits import require_within

_DOUBLE_SUFFIXES = ".pcd.bin", ".pcd.txt", ".pcd.json"


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device might never end
            raise HealLabelError(f"{path} is not a file. Check the path.")
        require_within(limit_bytes, status.st_size, "bytes", path)
        return path.read_bytes()
    except OSError as error:
        raise HealLabelError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """A path to write to, in `scratch` or beside `path`, whose place it takes once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (scratch or path.parent) / f".partial-{path.name}"
    try:
        yield partial
        move_durably(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move_durably(source: Path, target: Path) -> None:
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    shutil.move(source, target)  # a rename, unless a folder is a link to another disk


@contextmanager
def parsing(place: object, kind: str) -> Iterator[None]:
    """Around a parser, which a damaged file can make fail in nearly any way."""
    try:
        yield
    except HealLabelError, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:  # a panic in a Rust library is no `Exception`
        cause = str(error)[:200].rstrip(". ") or type(error).__name__
        raise HealLabelError(
            f"{place} is damaged, or is not {kind}: {cause}. Copy it again, or leave it out."
        ) from error


def suffix_of(path: Path) -> str:
    """In lower case, with nuScenes' `.pcd.bin` as one."""
    name = path.name.lower()
    return next((x for x in _DOUBLE_SUFFIXES if name.endswith(x)), path.suffix.lower())


def name_of(path: Path) -> str:
    """The name of the frame that a file belongs to."""
    return unicodedata.normalize("NFC", path.name[: len(path.name) - len(suffix_of(path))])


def is_plain(text: str) -> bool:
    """Free of line breaks, control characters, and bytes that were not UTF-8."""
    return not re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", text)


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, or in how their accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()

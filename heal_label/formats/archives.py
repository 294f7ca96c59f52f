"""Zip files."""

import errno
import hashlib
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from heal_label.errors import HealLabelError
from heal_label.formats import limits
from heal_label.formats.files import parsing

SUFFIX = ".zip"
_ANY_RATIO_BELOW_BYTES = 2**26
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Archive:
    path: Path
    zip_file: zipfile.ZipFile

    @property
    def fingerprint(self) -> str:
        """Changes with the content, and needs none of it read."""
        listing = [(x.filename, x.file_size, x.CRC) for x in self._members]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]

    def unpack(self, folder: Path) -> list[str]:
        """Into an empty folder, as plain files only. Returns why any had to be left out."""
        unpacked_bytes = sum(x.file_size for x in self._members)
        limits.require_within(limits.ARCHIVE_FILES, len(self._members), "files", self.path)
        plausible_bytes = limits.ARCHIVE_RATIO * self.path.stat().st_size + _ANY_RATIO_BELOW_BYTES
        for limit in (limits.UNPACKED_BYTES, plausible_bytes):
            limits.require_within(limit, unpacked_bytes, "bytes when unpacked", self.path)
        if unpacked_bytes > shutil.disk_usage(folder).free:
            raise HealLabelError(
                f"{self.path} has {unpacked_bytes:,} bytes unpacked, more than the workspace's "
                "disk has free. Make room, or unpack it elsewhere and add that folder."
            )
        problems = []
        for member in self._members:
            try:
                self._unpack_one(member, folder)
            except HealLabelError as problem:
                problems.append(str(problem))
        return problems

    @property
    def _members(self) -> list[zipfile.ZipInfo]:
        return [x for x in self.zip_file.infolist() if not x.filename.endswith(("/", "\\"))]

    def _unpack_one(self, member: zipfile.ZipInfo, folder: Path) -> None:
        place, name = f"{member.filename!r} in {self.path}", PureWindowsPath(member.filename)
        if name.anchor or ".." in name.parts or not name.parts:
            raise HealLabelError(f"{place} points outside the archive. Pack it with a plain name.")
        require_bounded_method(member, self.path)
        target = folder.joinpath(*name.parts)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch(exist_ok=False)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG):
                raise
            raise HealLabelError(
                f"{place} cannot be unpacked: {error.strerror}. Rename it."
            ) from None
        try:
            with target.open("wb") as file:
                file.writelines(self._chunks(member, place))
        except HealLabelError:
            target.unlink()
            raise

    def _chunks(self, member: zipfile.ZipInfo, place: str) -> Iterator[bytes]:
        with parsing(place, "readable without a password"), self.zip_file.open(member) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    with parsing(path, "a zip file"):
        zip_file = zipfile.ZipFile(path)
    with zip_file:
        yield Archive(path, zip_file)


def require_bounded_method(member: zipfile.ZipInfo, path: Path) -> None:
    """With the other methods, Python unpacks a whole block before it looks at the size."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise HealLabelError(
            f"{member.filename!r} in {path} is not packed with Deflate. Pack it again with that."
        )

"""Finding the scans in what a user points at."""

from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats.points import SUFFIX


def find_scans(path: Path) -> list[Path]:
    """A file itself, a KITTI folder's labelled part, or every scan below any other folder."""
    if path.is_file():
        if path.suffix.lower() != SUFFIX:
            raise HealLabelError(f"{path} is not a KITTI {SUFFIX} scan. Convert it to one.")
        return [path]
    if not path.is_dir():
        raise HealLabelError(f"{path} does not exist. Check the path.")
    # KITTI's folders hold the same names again, for testing and as cropped copies.
    folder = next((x for x in (path / "training/velodyne", path / "velodyne") if x.is_dir()), path)
    scans = sorted(
        scan
        for scan in folder.rglob("*")
        if scan.suffix.lower() == SUFFIX
        and not any(part.startswith(".") for part in scan.relative_to(folder).parts)
    )
    if not scans:
        raise HealLabelError(f"{folder} holds no {SUFFIX} scan. Check the path.")
    return scans

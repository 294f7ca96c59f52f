"""Taking in frames, with or without labels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats import kitti
from heal_label.formats.discovery import find_scans
from heal_label.formats.points import parse_points, read_bytes
from heal_label.formats.text import numbered_lines
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.loop import detectors
from heal_label.loop.reports import Added
from heal_label.progress import Progress
from heal_label.workspace import frames, labels, tasks
from heal_label.workspace.frames import Frame
from heal_label.workspace.overview import SCORED_BY_FACT
from heal_label.workspace.store import Store

_SOURCE = "KITTI labels"
_BEYOND_ANY_MODEL = Region.rectangle(-1000, -1000, 1000, 1000)
_POINT_STRIDE = 16  # a sample is enough to tell how much of a cloud lies outside the region
_FRAMES_PER_COMMIT = 200


@dataclass(frozen=True)
class Options:
    labelled: bool
    split: str | None
    sequence: str | None


def add(
    store: Store, paths: Sequence[Path], ids: Path | None, options: Options, progress: Progress
) -> Added:
    if options.split not in (None, "train", "val"):
        raise HealLabelError(f"The split is 'train' or 'val', not {options.split!r}.")
    if options.split == "val" and not options.labelled:
        raise HealLabelError("Validation frames need their labels. Add them with --labelled.")
    report, region, outside_shares = Added(), detectors.region(store), []
    scans = [scan for path in paths for scan in find_scans(path)]
    if ids is not None:
        scans = _listed(scans, ids, report)
    asked = _classes_asked(store, scans) if options.labelled else None
    with store.db:
        for number, scan in enumerate(progress(scans, "Adding"), start=1):
            try:
                outside_shares.append(
                    _add_scan(store, scan.absolute(), options, asked, region, report)
                )
            except HealLabelError as problem:
                report.problems.append(str(problem))
            if number % _FRAMES_PER_COMMIT == 0:
                store.db.commit()
    report.outside_share = float(np.mean(outside_shares or [0]))
    return report


def _listed(scans: list[Path], ids: Path, report: Added) -> list[Path]:
    places = {name: place for place, name in numbered_lines(ids)}
    found = {scan.stem for scan in scans}
    report.problems += [
        f"{place}: there is no scan named {name!r}. Correct the list."
        for name, place in places.items()
        if name not in found
    ]
    return [scan for scan in scans if scan.stem in places]


def _classes_asked(store: Store, scans: Sequence[Path]) -> dict[str, str]:
    """KITTI's classes and any other that these labels use, each by its case-folded name."""
    names = list(kitti.CLASSES)
    for scan in scans:
        with suppress(HealLabelError):  # it is reported when its turn comes
            names += kitti.label_names(scan)
    spellings = {name.casefold(): name for name in (*reversed(names), *store.settings.classes)}
    return {key: spellings[key] for key in map(str.casefold, names)}


def _add_scan(
    store: Store,
    scan: Path,
    options: Options,
    asked: Mapping[str, str] | None,
    model_region: Region,
    report: Added,
) -> float:
    """Returns the share of its points outside its region. Writes nothing unless all of it reads."""
    content = read_bytes(scan)
    points, camera = parse_points(content, scan), kitti.read_camera(scan)
    boxes = kitti.read_labels(scan, camera) if options.labelled else None
    view = camera.view_within(_BEYOND_ANY_MODEL) if camera else None
    frame = Frame(
        id=frames.content_id(content),
        name=scan.stem,
        path=str(scan),
        sequence=options.sequence or str(scan.parent),
        camera_view=view,
        split=options.split or "train",
    )
    if known := frames.find(store, frame.id):
        used = labels.history(store, frame.id) or tasks.was_ever_sent(store, frame.id)
        if used and options.split not in (None, known.split):
            raise HealLabelError(
                f"{scan} is labelled or queued in the {known.split} split, and moving it would mix "
                "training with validation. Leave it out."
            )
        path = known.path if frames.has_own_copy(store, known) else frame.path
        split = options.split or known.split
        frame = replace(known, path=path, camera_view=view or known.camera_view, split=split)
    frames.save(store, frame)
    if not options.labelled and frame != known:
        store.set_fact(SCORED_BY_FACT, None)
    report.known += bool(known)
    report.new += not known

    region = frame.region_within(model_region)
    if boxes is not None and asked:
        boxes = Boxes(boxes.geometry, [asked[name.casefold()] for name in boxes.labels])
        revision = labels.Revision(frame.id, boxes, region, tuple(asked.values()), _SOURCE)
        report.labelled += _import(store, revision)
    return float(1 - region.contains(points[::_POINT_STRIDE]).mean())


def _import(store: Store, revision: labels.Revision) -> bool:
    history = labels.history(store, revision.frame)
    # Adding the same file again must not undo what an annotator has corrected since.
    imported = [earlier.boxes for earlier in history.values() if earlier.source == _SOURCE]
    if imported[-1:] == [revision.boxes]:
        return False
    labels.append(store, replace(revision, based_on=max(history, default=None)))
    return True

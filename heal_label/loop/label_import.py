"""Taking in the labels that come with frames."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats.camera import Camera, read_camera
from heal_label.formats.files import folded, name_of
from heal_label.formats.labels.classes import ClassNames
from heal_label.formats.labels.finding import Finder
from heal_label.formats.labels.records import Labels
from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.geometry.region import Region
from heal_label.loop.reports import Added
from heal_label.workspace import labels
from heal_label.workspace.frames import Frame
from heal_label.workspace.store import Store

_SOURCE = "Imported from "
_TILTED_DEG = 5
_ROUNDING = 1e-3  # metres and radians


class LabelImport:
    def __init__(
        self,
        store: Store,
        finder: Finder,
        scans: Sequence[Path],
        class_map: Mapping[str, str],
        labelled_for: Sequence[str] | None,
        report: Added,
    ) -> None:
        self._store, self._finder, self._report = store, finder, report
        self._spelt = ClassNames(store.settings.classes, class_map)
        self._claims = Counter(self._claim(scan.parent, name_of(scan)) for scan in scans)
        self._taken: dict[str, tuple[Path, Boxes]] = {}
        self._is_told = labelled_for is not None
        self._asked = [self._spelt(x) for x in labelled_for or self._classes_asked(scans)]
        report.unlabelled_classes = [x for x in store.settings.classes if x not in self._asked]

    def read(self, scans: Path, name: str, camera: Camera | None) -> Labels:
        """With the workspace's class names."""
        found = self._finder.require(name, scans)
        if self._claims[found.place, folded(name)] > 1:
            raise HealLabelError(
                f"The labels for {name} in {found.place} would fit {scans / name} and another scan "
                "of that name. Add only the one that they belong to with them."
            )
        given = found.read(name, camera)
        cuboids = replace(given.cuboids, labels=list(map(self._spelt, given.cuboids.labels)))
        vocabulary = tuple(map(self._spelt, given.vocabulary))
        return replace(given, cuboids=cuboids, vocabulary=vocabulary)

    def take(self, frame: Frame, scan: Path, given: Labels, region: Region) -> None:
        cuboids = given.cuboids if frame.placement is None else given.cuboids.moved(frame.placement)
        boxes = Boxes(cuboids.upright().geometry, cuboids.labels)
        first_scan, first_boxes = self._taken.setdefault(frame.id, (scan, boxes))
        if not _are_alike(first_boxes, boxes):
            raise HealLabelError(
                f"{scan} has the same points as {first_scan}, but other labels. Only the "
                "latter's were taken. To use its own, add it by itself."
            )
        implied = () if self._is_told else (*given.vocabulary, *cuboids.labels)
        classes = tuple(dict.fromkeys([*self._asked, *implied]))
        history = labels.history(self._store, frame.id)
        source = _SOURCE + self._store.stored_path(given.place)
        revision = labels.Revision(
            frame.id,
            boxes,
            region,
            classes,
            source,
            max(history, default=None),
            image_notes=given.image_notes,
        )
        report = self._report
        for name in (x for x in cuboids.labels if x not in self._store.settings.classes):
            report.unknown_classes[name] = report.unknown_classes.get(name, 0) + 1
        if _is_news(revision, list(history.values())):
            labels.append(self._store, revision)
            report.labelled += 1
            report.validation += frame.split == "val"
            report.tilted_boxes += int((cuboids.tilts_deg > _TILTED_DEG).sum())

    def _claim(self, scans: Path, name: str) -> tuple[Path, str] | None:
        with suppress(HealLabelError):  # it is reported when its turn comes
            return self._finder.require(name, scans).place, folded(name)
        return None

    def _classes_asked(self, scans: Sequence[Path]) -> list[str]:
        """Ours, unless the format has its own or one of ours may be there under another name."""
        ours, seen = self._store.settings.classes, dict[str, None]()
        for scan in scans:
            with suppress(HealLabelError):
                given = self.read(
                    scan.parent, name := name_of(scan), read_camera(scan.parent, name)
                )
                seen |= dict.fromkeys([*given.vocabulary, *given.cuboids.labels])
            if seen.keys() >= set(ours):
                break
        return list(ours if seen.keys() <= set(ours) else seen)


def _is_news(revision: labels.Revision, history: Sequence[labels.Revision]) -> bool:
    """Adding the same file again must not undo what an annotator has corrected since."""
    imports = [x for x in history if x.source.startswith(_SOURCE)]
    if history and _are_alike(history[-1].boxes, revision.boxes):
        told_anew = (set(revision.classes), revision.region) != (
            set(history[-1].classes),
            history[-1].region,
        )
        return told_anew and history[-1].source == revision.source
    return not (imports and _are_alike(imports[-1].boxes, revision.boxes))


def _are_alike(first: Boxes, second: Boxes) -> bool:
    if first.labels.tolist() != second.labels.tolist():
        return False
    change = first.geometry - second.geometry
    change[:, 6] = wrap_angle(change[:, 6])
    return bool((np.abs(change) < _ROUNDING).all())

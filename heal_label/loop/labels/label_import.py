"""Taking in the labels that come with frames."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats.camera import Camera, read_camera
from heal_label.formats.destination import is_in_partial_export
from heal_label.formats.files import folded
from heal_label.formats.labels.classes import ClassNames
from heal_label.formats.labels.finding import Finder
from heal_label.formats.labels.records import Labels
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.region import Region
from heal_label.loop.labels.precedence import History, Proposal, are_alike
from heal_label.loop.labels.revising import history_of, revise
from heal_label.loop.reports import Added
from heal_label.selection.questions import rejected
from heal_label.workspace.records import exports, labels
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.records.labels import Origin
from heal_label.workspace.store import Store

_SOURCE = "Imported from "
_TILTED_DEG = 5


class LabelImport:
    def __init__(
        self,
        store: Store,
        finder: Finder,
        scans: Sequence[tuple[Path, str]],
        class_map: Mapping[str, str],
        labelled_for: Sequence[str] | None,
        is_partial: bool,
        report: Added,
    ) -> None:
        """`scans` are the folder and the name of each frame to come."""
        self._store, self._finder, self._report = store, finder, report
        self._spelt = ClassNames(store.settings.classes, class_map)
        self._claims = Counter(self._claim(*scan) for scan in scans)
        self._taken: dict[str, tuple[Path, Boxes]] = {}
        self._is_told, self._is_partial = labelled_for is not None, is_partial
        self._sent_out_partial = exports.sent_out_partial(store)
        self._is_in_partial_export = cache(is_in_partial_export)
        self._asked = [self._spelt(x) for x in labelled_for or self._classes_asked(scans)]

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

    def take(
        self, frame: Frame, scan: Path, given: Labels, region: Region, was_moved: bool
    ) -> None:
        """`was_moved` says that the frame has a new mount, which its earlier labels do not fit."""
        cuboids = given.cuboids if frame.placement is None else given.cuboids.moved(frame.placement)
        boxes = cuboids.upright().as_certain()
        first_scan, first_boxes = self._taken.setdefault(frame.id, (scan, boxes))
        if first_boxes is not boxes and not are_alike(first_boxes, boxes):
            raise HealLabelError(
                f"{scan} has the same points as {first_scan}, but other labels. Only the "
                "latter's were taken. To use its own, add it by itself."
            )
        earlier = history_of(self._store, frame.id)
        history = earlier.standing
        based_on, source = (
            max(history, default=None),
            _SOURCE + self._store.stored_path(given.place),
        )
        is_labelled = based_on is not None and not history[based_on].is_retraction
        others = [x for x in history.values() if is_labelled and x.source != source]
        if self._is_told:
            classes = self._asked
        elif others:  # a correction, made without knowing what else might be asked for
            classes = [*others[-1].classes, *cuboids.labels]
            region = region if was_moved else others[-1].region
        else:
            classes = [*self._asked, *given.vocabulary, *cuboids.labels]
        unique = tuple(dict.fromkeys(classes))
        revision = labels.Revision(
            frame.id,
            boxes,
            region,
            unique,
            Origin.IMPORT,
            source,
            based_on,
            image_notes=given.image_notes,
        )
        base = history[max(history)] if history else None
        was_partial = base is not None and base.is_partial
        # No file can say that it is partial. It takes more boxes, and no round trip, to complete.
        stays = base and (len(boxes) <= len(base.boxes) or frame.id in self._sent_out_partial)
        if self._is_partial or (was_partial and stays) or self._is_in_partial_export(given.place):
            gone = rejected(base.rejected, boxes) if base and not was_moved else Boxes()
            revision = replace(revision, is_partial=True, rejected=gone)

        report, ours = self._report, self._store.settings.classes
        for name in (x for x in cuboids.labels if x not in ours):
            report.unknown_classes[name] = report.unknown_classes.get(name, 0) + 1
        proposal = Proposal(revision, states_its_scope=self._is_told or self._is_partial)
        if revise(self._store, History() if was_moved else earlier, proposal):
            report.labelled += 1
            report.partial += revision.is_partial
            report.partial_held_out += revision.is_partial and frame.split != "train"
            report.completed += was_partial and not revision.is_partial
            report.validation += frame.split == "val" and not revision.is_partial
            report.overruled += bool(others) and others[-1] is history[max(history)]
            report.tilted_boxes += int((cuboids.tilts_deg > _TILTED_DEG).sum())
            lacking = {*report.unlabelled_classes, *set(ours).difference(classes)}
            report.unlabelled_classes = [x for x in ours if x in lacking]

    def _claim(self, scans: Path, name: str) -> tuple[Path, str] | None:
        with suppress(HealLabelError):  # it is reported when its turn comes
            return self._finder.require(name, scans).place, folded(name)
        return None

    def _classes_asked(self, scans: Sequence[tuple[Path, str]]) -> list[str]:
        """Ours, unless the format has its own or one of ours may be there under another name."""
        ours, seen = self._store.settings.classes, dict[str, None]()
        for folder, name in scans:
            with suppress(HealLabelError):
                given = self.read(folder, name, read_camera(folder, name))
                seen |= dict.fromkeys([*given.vocabulary, *given.cuboids.labels])
            if seen.keys() >= set(ours):
                break
        return list(ours if seen.keys() <= set(ours) else seen)

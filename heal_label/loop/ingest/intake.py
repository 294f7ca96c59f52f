"""One cloud becoming a frame, or being recognised as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats.camera import Camera, read_camera
from heal_label.formats.clouds import intensity
from heal_label.formats.discovery import absolute
from heal_label.formats.files import folded
from heal_label.formats.name_lists import validation_names
from heal_label.geometry.region import Region
from heal_label.geometry.transforms import from_mount
from heal_label.loop import detectors
from heal_label.loop.ingest.incoming import IncomingScan
from heal_label.loop.reports import Added
from heal_label.workspace.records import (
    cameras,
    exports,
    frames,
    labels,
    models,
    scores,
    sources,
    tasks,
)
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.records.sources import Source
from heal_label.workspace.settings import Input
from heal_label.workspace.store import Store

if TYPE_CHECKING:
    from heal_label.loop.labels.label_import import LabelImport


@dataclass(frozen=True)
class AddOptions:
    """See `Workspace.add`."""

    paths: Sequence[Path]
    input: Input
    labelled: bool = False
    labels: Path | None = None
    label_format: str | None = None
    labelled_for: Sequence[str] | None = None
    all_round: bool = False
    split: str | None = None
    ids: Path | None = None
    sequence: str | None = None
    topic: str | None = None
    stride: int = 1
    partial: bool = False


class Intake:
    def __init__(
        self,
        store: Store,
        options: AddOptions,
        folders: Sequence[Path],
        label_import: LabelImport | None,
        report: Added,
    ) -> None:
        self._store, self._options, self._report = store, options, report
        self._labels = label_import
        self._mount_of = cache(from_mount)
        self._named = set(map(absolute, options.paths))
        # Now, so that a list which is unclear stops the `add` before any frame has a split.
        follows_lists = options.labelled and not options.split
        self._validation_names = {x: validation_names(x) for x in folders if follows_lists}
        self._replaced: list[str] = []

    def take(self, scan: IncomingScan, source: Source) -> Frame | None:
        """Writes nothing unless all of it reads. Returns no frame for a cloud of our own export."""
        store, folder = self._store, scan.path.parent
        camera = None if scan.is_from_bag else read_camera(folder, scan.name)
        given = self._labels.read(folder, scan.name, camera) if self._labels else None
        known = frames.find(store, scan.id)
        if returned := None if known else exports.frame_of_cloud(store, scan.id):
            frame = replace(returned, split=self._split_of(scan, returned))
            frames.save(store, replace(frames.get(store, frame.id), split=frame.split))
        else:
            camera = camera or (given.camera if given else None)
            camera = camera if camera and not camera.is_stand_in else cameras.find(store, scan.id)
            frame = self._described(scan, source, camera, known)
            self._save(frame, scan, camera, known)
        self._report.known += bool(known or returned)
        if self._labels and given:
            was_moved = known is not None and not _are_placed_alike(frame, known)
            region = frame.region_within(self._model_region)
            self._labels.take(frame, scan.path, given, region, was_moved)
        return None if returned else frame

    def finish(self) -> None:
        # Not sooner: what one file held may have turned up in another.
        for frame_id in self._replaced:
            frames.delete_if_missing(self._store, frame_id)

    def _described(
        self, scan: IncomingScan, source: Source, camera: Camera | None, known: Frame | None
    ) -> Frame:
        store, options, cloud = self._store, self._options, scan.cloud
        if known and not options.input.mount:
            placement = known.placement
        else:
            placement = self._mount_of(source.mount) if source.mount else None
            if (centred := cloud.centred(placement)) is not None:
                placement = centred
                self._report.recentred += not known
        frame = Frame(
            id=scan.id,
            name=scan.name,
            path=store.stored_path(scan.path),
            columns=options.input.columns or None,
            source=known.source if known and source.is_inferred else source.name,
            sequence=options.sequence or store.stored_path(scan.recording),
            placement=placement,
            camera_view=camera.moved(placement).view()
            if camera and not options.all_round
            else None,
            split=self._split_of(scan, known),
        )
        if known:
            return self._reconciled(frame, known)
        if source.is_inferred:
            intensity.require_fitting(cloud, source.intensity_range, scan.path)
        self._report.black += intensity.is_black(cloud, source.intensity_range)
        return frame

    def _reconciled(self, frame: Frame, known: Frame) -> Frame:
        store = self._store
        is_sent, is_labelled = tasks.was_ever_sent(store, known.id), labels.history(store, known.id)
        if not _are_placed_alike(frame, known) and (is_sent or (is_labelled and not self._labels)):
            raise HealLabelError(
                f"{frame.path} is labelled or queued under another mount, and its boxes would no "
                "longer fit. Leave it out, or give the mount that it was added with."
            )
        if known.camera_view is None and (is_sent or cameras.find(store, known.id)):
            frame = replace(frame, camera_view=None)  # it was shown, or added, all round
        if frame.path != known.path and frames.has_its_file(store, known):
            frame = replace(frame, name=known.name, path=known.path, columns=known.columns)
        return frame if self._options.sequence else replace(frame, sequence=known.sequence)

    def _split_of(self, scan: IncomingScan, known: Frame | None) -> str:
        store, options, split = self._store, self._options, self._options.split
        is_sent = known is not None and tasks.was_ever_sent(store, known.id)
        if known and (is_sent or labels.history(store, known.id) or known.id in self._trained_on):
            if split not in (None, known.split) and (is_sent or known.id in self._trained_on):
                raise HealLabelError(
                    f"{scan.path} has been queued or trained on, and moving it to another split "
                    "would mix training with validation. Leave it out."
                )
            return split or known.split
        if split or not options.labelled:
            return split or (known.split if known else "train")
        is_listed = folded(scan.name) in self._validation_names[scan.path.parent]
        if known and known.split != "train" and not is_listed:  # set aside, then labelled elsewhere
            return known.split
        is_hand_picked = bool(options.ids) or scan.path in self._named
        self._report.picked_from_validation += is_listed and is_hand_picked
        return "val" if is_listed and not is_hand_picked else "train"

    @cached_property
    def _model_region(self) -> Region:
        """Not before the first cloud, to which it may be fitted."""
        return detectors.region(self._store)

    @cached_property
    def _trained_on(self) -> set[str]:
        return models.frames_trained_on(self._store)

    def _save(
        self, frame: Frame, scan: IncomingScan, camera: Camera | None, known: Frame | None
    ) -> None:
        store, report = self._store, self._report
        frames.save(store, frame)
        if camera:
            cameras.save(store, frame.id, camera)
        if not known or not _look_alike(frame, known):
            scores.forget(store, frame.id)
        elif known.is_missing or known.split != frame.split:
            scores.mark_pool_changed(store)

        if known and known.is_kept:
            needs_copy = not frames.is_readable(store, known)
        else:  # a bag has no quick way to one message
            needs_copy = scan.is_from_bag or self._options.labelled
        if needs_copy:
            frames.write_copy(store, frame, scan.cloud)

        held_before = [] if scan.is_from_bag else frames.from_file(store, frame.path)
        for replaced in (x for x in held_before if x.id != frame.id and not x.is_kept):
            frames.set_missing(store, replaced.id, True)
            self._replaced.append(replaced.id)

        report.intensity_ranges[frame.source] = sources.intensity_range(store, frame.source)
        if known:
            report.moved += frame.path != known.path
        else:
            report.new += 1
            report.changed += len(held_before) > 1


def _are_placed_alike(first: Frame, second: Frame) -> bool:
    one, other = (np.eye(4) if x.placement is None else x.placement for x in (first, second))
    return bool(np.allclose(one, other, rtol=0, atol=1e-6))


def _look_alike(first: Frame, second: Frame) -> bool:
    same = (first.source, first.camera_view) == (second.source, second.camera_view)
    return same and _are_placed_alike(first, second)

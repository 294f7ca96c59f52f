"""Taking in frames, with or without labels."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats.camera import Camera, read_camera
from heal_label.formats.clouds import intensity
from heal_label.formats.clouds.cloud import GROUND_M, ground_height_m
from heal_label.formats.discovery import absolute
from heal_label.formats.files import suffix_of
from heal_label.formats.labels.image_sets import validation_names
from heal_label.geometry.transforms import from_mount
from heal_label.loop import detectors
from heal_label.loop.arrivals import Arrival, Arrivals
from heal_label.loop.reports import Added
from heal_label.progress import Progress
from heal_label.workspace import cameras, exports, frames, labels, scores, sources, tasks
from heal_label.workspace.frames import Frame
from heal_label.workspace.settings import Input
from heal_label.workspace.sources import Source
from heal_label.workspace.store import Store

if TYPE_CHECKING:
    from heal_label.loop.label_import import LabelImport

_CLOUDS_FOR_A_SCALE = 9
_SURVEY_EVERY = 20
_COMMIT_EVERY_S = 1


@dataclass(frozen=True)
class Options:
    """See `Workspace.add`."""

    input: Input
    labelled: bool
    labels: Path | None
    label_format: str | None
    labelled_for: Sequence[str] | None
    all_round: bool
    split: str | None
    ids: Path | None
    sequence: str | None
    topic: str | None
    stride: int


def add(store: Store, paths: Sequence[Path], options: Options, progress: Progress) -> Added:
    if options.split not in (None, "train", "val"):
        raise HealLabelError(f"The split is 'train' or 'val', not {options.split!r}.")
    if options.split == "val" and not options.labelled:
        raise HealLabelError("Validation frames need their labels. Add them with --labelled.")
    report = Added()
    arrivals = Arrivals(store, paths, options.ids, options.stride, report.problems)
    if report.problems and not arrivals.files and not arrivals.bags:
        raise HealLabelError("\n".join(report.problems))
    intake = _Intake(store, options, _label_import(store, arrivals, options, report), paths, report)
    with store.db:
        stream = arrivals.read(options.input.columns or None, options.topic, progress)
        for source, group in itertools.groupby(stream, intake.source_of):
            intake.take_all(source, group)
        intake.finish()
    return report


def _label_import(
    store: Store, arrivals: Arrivals, options: Options, report: Added
) -> LabelImport | None:
    if not options.labelled:
        return None
    # Only now, since they need SciPy.
    from heal_label.formats.labels.finding import Finder
    from heal_label.loop.label_import import LabelImport

    finder, class_map = Finder(options.labels, options.label_format), options.input.class_map
    return LabelImport(store, finder, arrivals.files, class_map, options.labelled_for, report)


class _Intake:
    def __init__(
        self,
        store: Store,
        options: Options,
        label_import: LabelImport | None,
        named: Sequence[Path],
        report: Added,
    ) -> None:
        self._store, self._options, self._labels, self._report = (
            store,
            options,
            label_import,
            report,
        )
        self._named = set(map(absolute, named))
        self._mount = from_mount(options.input.mount) if options.input.mount else None
        self._region = detectors.region(store)
        self._validation_names = cache(validation_names)
        self._replaced: list[str] = []
        self._surveys: list[tuple[float, float]] = []
        self._committed_at = time.monotonic()

    def source_of(self, arrival: Arrival) -> str:
        place = arrival.path if arrival.is_from_bag else arrival.path.parent
        kind = self._options.topic or "" if arrival.is_from_bag else f"*{suffix_of(arrival.path)}"
        return f"{self._options.sequence or self._store.stored_path(place)} {kind}".strip()

    def take_all(self, source_name: str, arrivals: Iterator[Arrival]) -> None:
        first = list(itertools.islice(arrivals, _CLOUDS_FOR_A_SCALE))
        source = self._settled(source_name, first)
        for number, arrival in enumerate(itertools.chain(first, arrivals)):
            try:
                frame = self._take(arrival, source)
                if frame and number % _SURVEY_EVERY == 0:
                    self._survey(frame, arrival)
            except HealLabelError as problem:
                self._report.problems.append(str(problem))
            if time.monotonic() > self._committed_at + _COMMIT_EVERY_S:
                self._store.db.commit()
                self._committed_at = time.monotonic()

    def finish(self) -> None:
        # Not sooner: what one file held may have turned up in another.
        for frame_id in self._replaced:
            frames.delete_if_missing(self._store, frame_id)
        if self._surveys:
            outside_shares, grounds_m = zip(*self._surveys, strict=True)
            self._report.outside_share = float(np.mean(outside_shares))
            self._report.ground_offset_m = round(float(np.median(grounds_m)) - GROUND_M, 2)

    def _settled(self, name: str, first: Sequence[Arrival]) -> Source:
        """A source keeps the scale of its first clouds, until the user gives another."""
        known, told = sources.find(self._store, name), self._options.input.intensity_range
        if told:
            source = Source(name, (told[0], told[1]), is_inferred=False)
        elif known and frames.has_any(self._store, name):
            source = known
        else:
            source = Source(name, intensity.infer_range([x.cloud for x in first]), is_inferred=True)
        sources.save(self._store, source)
        if known and known.intensity_range != source.intensity_range:
            for frame in frames.of_source(self._store, name):
                scores.forget(self._store, frame.id)
        return source

    def _take(self, arrival: Arrival, source: Source) -> Frame | None:
        """Writes nothing unless all of it reads. Returns no frame for a cloud of our own export."""
        store, folder = self._store, arrival.path.parent
        camera = None if arrival.is_from_bag else read_camera(folder, arrival.name)
        given = self._labels and self._labels.read(folder, arrival.name, camera)
        known = frames.find(store, arrival.cloud.id)
        if returned := None if known else exports.frame_of_cloud(store, arrival.cloud.id):
            self._report.known += 1
            frame = replace(returned, split=self._split_of(arrival, returned))
            frames.save(store, replace(frames.get(store, frame.id), split=frame.split))
        else:
            camera = camera or (given[0].camera if given else None)
            frame = self._stored(arrival, source, camera, known)
        if self._labels and given:
            self._labels.take(frame, arrival.path, *given, frame.region_within(self._region))
        return None if returned else frame

    def _stored(
        self, arrival: Arrival, source: Source, camera: Camera | None, known: Frame | None
    ) -> Frame:
        store, report, cloud = self._store, self._report, arrival.cloud
        placement = (
            known.placement if known and self._mount is None else cloud.placement(self._mount)
        )
        camera = camera or cameras.find(store, cloud.id)
        frame = Frame(
            id=cloud.id,
            name=arrival.name,
            path=store.stored_path(arrival.path),
            columns=self._options.input.columns or None,
            source=known.source if known and source.is_inferred else source.name,
            sequence=self._options.sequence or store.stored_path(arrival.recording),
            placement=placement,
            camera_view=camera.moved(placement).view()
            if camera and not self._options.all_round
            else None,
            split=self._split_of(arrival, known),
        )
        if known:
            frame = self._merged(frame, known)
        elif source.is_inferred:
            intensity.require_fitting(cloud, source.intensity_range, arrival.path)

        frames.save(store, frame)
        if camera:
            cameras.save(store, frame.id, camera)
        if not known or not _look_alike(frame, known):
            scores.forget(store, frame.id)
        elif known.is_missing:
            scores.mark_pool_changed(store)
        # A bag has no quick way to one message.
        needs_copy = arrival.is_from_bag or self._options.labelled or (known and known.is_kept)
        if needs_copy and not (known and known.is_kept and frames.is_readable(store, known)):
            frames.write_copy(store, frame, cloud)
        if not arrival.is_from_bag:
            self._notice_change(frame, is_new=not known)
        report.known += bool(known)
        report.new += not known
        report.recentred += not known and placement is not self._mount
        report.intensity_ranges[frame.source] = sources.intensity_range(store, frame.source)
        return frame

    def _merged(self, frame: Frame, known: Frame) -> Frame:
        """A known frame stays with its file for as long as that holds it."""
        store = self._store
        is_sent, is_labelled = tasks.was_ever_sent(store, known.id), labels.history(store, known.id)
        if not _are_placed_alike(frame, known) and (is_sent or (is_labelled and not self._labels)):
            raise HealLabelError(
                f"{frame.path} is labelled or queued under another mount, and its boxes would no "
                "longer fit. Leave it out, or give the mount that it was added with."
            )
        if known.camera_view is None and (is_sent or cameras.find(store, known.id)):
            frame = replace(frame, camera_view=None)  # it was shown, or added, all round
        if frame.path != known.path:
            if frames.has_its_file(store, known):
                return replace(frame, name=known.name, path=known.path, columns=known.columns)
            self._report.moved += 1
        return frame

    def _split_of(self, arrival: Arrival, known: Frame | None) -> str:
        store, options, split = self._store, self._options, self._options.split
        if known and (labels.history(store, known.id) or tasks.was_ever_sent(store, known.id)):
            if split not in (None, known.split):
                raise HealLabelError(
                    f"{arrival.path} is labelled or queued in the {known.split} split, and moving "
                    "it would mix training with validation. Leave it out."
                )
            return known.split
        if split or not options.labelled or options.ids or arrival.path in self._named:
            return split or "train"
        return "val" if arrival.name in self._validation_names(arrival.path.parent) else "train"

    def _notice_change(self, frame: Frame, is_new: bool) -> None:
        former = [x for x in frames.from_file(self._store, frame.path) if x.id != frame.id]
        self._report.changed += is_new and bool(former)
        for replaced in (x for x in former if not x.is_kept):
            frames.set_missing(self._store, replaced.id, True)
            self._replaced.append(replaced.id)

    def _survey(self, frame: Frame, arrival: Arrival) -> None:
        points = frames.points_of(self._store, frame, arrival.cloud.sample)
        outside_share = 1 - frame.region_within(self._region).contains(points).mean()
        self._surveys.append((outside_share, ground_height_m(points)))


def _are_placed_alike(first: Frame, second: Frame) -> bool:
    one, other = (np.eye(4) if x.placement is None else x.placement for x in (first, second))
    return bool(np.allclose(one, other, rtol=0, atol=1e-6))


def _look_alike(first: Frame, second: Frame) -> bool:
    same = (first.source, first.camera_view) == (second.source, second.camera_view)
    return same and _are_placed_alike(first, second)

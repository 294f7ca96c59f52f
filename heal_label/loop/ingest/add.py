"""Taking in frames, with or without labels."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from heal_label.errors import HealLabelError
from heal_label.formats.clouds import intensity
from heal_label.formats.clouds.cloud import ground_height_m
from heal_label.formats.files import suffix_of
from heal_label.formats.openpcdet_yaml import is_yaml
from heal_label.geometry.ground import GROUND_M
from heal_label.loop import detectors, validation
from heal_label.loop.ingest import sensor_fitting
from heal_label.loop.ingest.incoming import IncomingScan, IncomingScans
from heal_label.loop.ingest.intake import AddOptions, Intake
from heal_label.loop.reports import Added
from heal_label.progress import Progress
from heal_label.workspace.records import frames, scores, sources, splits
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.records.sources import Source
from heal_label.workspace.settings import Input
from heal_label.workspace.store import Store

if TYPE_CHECKING:
    from heal_label.loop.labels.label_import import LabelImport

_CLOUDS_FOR_A_SCALE = 9
_SURVEY_EVERY = 20
_COMMIT_EVERY_S = 1


def add(store: Store, options: AddOptions, progress: Progress) -> Added:
    if options.split not in (None, "train", "val"):
        raise HealLabelError(f"The split is 'train' or 'val', not {options.split!r}.")
    if options.partial and options.split == "val":
        raise HealLabelError("Partial labels cannot judge a model. Leave out --split val.")
    report, surveys, committed_at = Added(), list[tuple[float, float]](), time.monotonic()
    incoming = IncomingScans(store, options.paths, options.ids, options.stride, report.problems)
    if report.problems and not incoming.files and not incoming.bags:
        raise HealLabelError("\n".join(report.problems))
    label_import = _label_import(store, incoming, options, report)
    intake = Intake(store, options, incoming.folders, label_import, report)

    stream = incoming.read(options.input.columns or None, options.topic, progress)
    with store.transaction():
        for number, (scan, source) in enumerate(_with_sources(store, stream, options, report)):
            try:
                frame = intake.take(scan, source)
                if frame and (not surveys or number % _SURVEY_EVERY == 0):
                    surveys.append(_survey(store, frame, scan))
            except HealLabelError as problem:
                report.problems.append(str(problem))
            if time.monotonic() > committed_at + _COMMIT_EVERY_S:
                store.commit()
                committed_at = time.monotonic()
        intake.finish()
        report.reserved = validation.reserve(store, may_reserve=options.split is None)
        report.labelled_in_gaps = splits.labelled_in_gaps(store) if options.labelled else 0
    if surveys:
        outside_shares, grounds_m = zip(*surveys, strict=True)
        report.outside_share = float(np.mean(outside_shares))
        if not is_yaml(store.settings.preset):  # whose ground may be anywhere
            report.ground_offset_m = round(float(np.median(grounds_m)) - GROUND_M, 2)
    return report


def _label_import(
    store: Store, incoming: IncomingScans, options: AddOptions, report: Added
) -> LabelImport | None:
    if not options.labelled:
        return None
    # Only now, since they need SciPy.
    from heal_label.formats.labels.finding import Finder
    from heal_label.loop.labels.label_import import LabelImport

    finder, class_map = Finder(options.labels, options.label_format), options.input.class_map
    expected = incoming.expected(options.topic)
    return LabelImport(
        store, finder, expected, class_map, options.labelled_for, options.partial, report
    )


def _with_sources(
    store: Store, stream: Iterable[IncomingScan], options: AddOptions, report: Added
) -> Iterator[tuple[IncomingScan, Source]]:
    def source_name(scan: IncomingScan) -> str:
        if scan.is_from_bag:
            place, kind = scan.path, options.topic or ""
        else:
            place, kind = scan.path.parent, f"*{suffix_of(scan.path)}"
        return f"{options.sequence or store.stored_path(place)} {kind}".strip()

    for name, group in itertools.groupby(stream, source_name):
        first = list(itertools.islice(group, _CLOUDS_FOR_A_SCALE))
        source = _settled(store, name, first, options.input, report)
        yield from ((x, source) for x in itertools.chain(first, group))  # the rest


def _settled(
    store: Store, name: str, first: Sequence[IncomingScan], told: Input, report: Added
) -> Source:
    """A source keeps its mount and the scale of its first clouds, until the user gives others."""
    source = known = sources.find(store, name)
    if source is None or not frames.has_any(store, name):
        clouds, mount = [x.cloud for x in first], told.mount
        is_auto = store.settings.preset == detectors.AUTO
        inferred = (sensor_fitting.intensity_range if is_auto else intensity.infer_range)(clouds)
        if is_auto:
            if not mount and (mount := sensor_fitting.levelling_mount(clouds)):
                report.mounts[name] = mount
            if not sources.names(store):
                report.reach_m = sensor_fitting.fit_reach(store, clouds, mount)
        source = Source(name, inferred, is_inferred=True, mount=mount)
    if told.intensity_range:
        low, high = told.intensity_range
        source = replace(source, intensity_range=(low, high), is_inferred=False)
    source = replace(source, mount=told.mount or source.mount)
    sources.save(store, source)
    if known and known.intensity_range != source.intensity_range:
        for frame in frames.of_source(store, name):
            scores.forget(store, frame.id)
    return source


def _survey(store: Store, frame: Frame, scan: IncomingScan) -> tuple[float, float]:
    """The share of its points that lie outside its region, and the height of its ground."""
    points = frames.points_of(store, frame, scan.cloud.sample)
    inside = detectors.region_in(store, frame).contains(points)
    return float(1 - inside.mean()), ground_height_m(points)

"""Writing frames out for other tools, with their labels or with predictions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from heal_label.arrays import Points
from heal_label.errors import HealLabelError
from heal_label.formats.clouds.cloud import Cloud
from heal_label.formats.destination import PARTIAL_LABELS, ExportedFrames, Purpose, filled
from heal_label.formats.labels.classes import ClassNames
from heal_label.formats.labels.records import Outgoing
from heal_label.formats.labels.writing import WRITERS, Writer
from heal_label.formats.name_lists import write_image_sets
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.cuboids import Cuboids
from heal_label.geometry.overlap import points_in_boxes
from heal_label.loop import detectors, unmarked_exports
from heal_label.loop.reports import Exported
from heal_label.loop.scoring import predictions
from heal_label.loop.scoring.frame_scoring import confident
from heal_label.progress import Progress
from heal_label.workspace.listing import LABELLED
from heal_label.workspace.records import cameras, exports, frames, labels, scores
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.records.labels import Origin, Revision
from heal_label.workspace.store import Store

_SPLITS = "train", "val"

type _Content = Callable[[Frame, Points], Revision]
"""The boxes of a frame, with where and for which classes they are complete."""


@dataclass(frozen=True)
class ExportOptions:
    """See `Workspace.export`."""

    format: str
    predictions: bool
    split: str | None
    coordinates: str
    class_map: Mapping[str, str]
    partial: bool


def export(store: Store, folder: Path, options: ExportOptions, progress: Progress) -> Exported:
    for name, value, choices in (
        ("format", options.format, list(WRITERS)),
        ("split", options.split or "train", _SPLITS),
        ("coordinates", options.coordinates, ("source", "workspace")),
    ):
        if value not in choices:
            raise HealLabelError(f"Use {' or '.join(choices)} as the {name}, not {value!r}.")
    if options.partial and options.predictions:
        raise HealLabelError("Export either the partial labels or predictions.")
    report, splits = Exported(str(folder)), [options.split] if options.split else (*_SPLITS, "gap")
    frame_ids, content = (
        _predictions(store, options.split)
        if options.predictions
        else _labels(store, splits, options.partial, report)
    )
    writer, names, frame_of_cloud = WRITERS[options.format], exports.names(store), {}

    def outgoing(listing: ExportedFrames) -> Iterator[Outgoing]:
        for frame in (frames.get(store, x) for x in progress(frame_ids, "Exporting")):
            try:
                ready, revision = _prepared(store, frame, names[frame.id], content, writer, options)
            except HealLabelError as problem:
                report.problems.append(str(problem))
                continue
            yield ready
            frame_of_cloud[Cloud.of(ready.values, ready.name).id] = frame.id
            origin = {
                "name": ready.name,
                "frame": frame.id,
                "split": frame.split,
                "path": frame.path,
            }
            known = {"region": revision.region.corners_xy_m, "classes": revision.classes}
            rejected = {"rejected": revision.rejected.geometry.tolist()} if options.partial else {}
            listing.append(origin | known | rejected)
        report.frames = len(listing)
        if not listing:
            raise HealLabelError("\n".join(report.problems))
        exports.remember_clouds(store, frame_of_cloud, options.coordinates == "workspace")
        exports.remember_partial(store, frame_of_cloud.values() if options.partial else [])

    def is_its_own(listing: ExportedFrames) -> bool:
        if options.predictions:
            return unmarked_exports.holds_predictions(store, options.split, listing)
        return unmarked_exports.holds_labels(
            store, folder, options.split, options.partial, partial(_cuboids, options), listing
        )

    with filled(folder, _purpose(store, options), is_its_own) as (staging, listing):
        writer.write(staging, outgoing(listing))
        write_image_sets(
            staging, {x: [y["name"] for y in listing if y["split"] == x] for x in _SPLITS}
        )
    return report


def _purpose(store: Store, options: ExportOptions) -> Purpose:
    kind = "predictions" if options.predictions else PARTIAL_LABELS if options.partial else "labels"
    given = {
        "--split": options.split,
        "--coordinates": options.coordinates,
        "--map": dict(options.class_map),
    }
    return Purpose(f"{options.format} {kind}", exports.workspace_id(store), given)


def _labels(
    store: Store, splits: Sequence[str], partial: bool, report: Exported
) -> tuple[list[str], _Content]:
    """No format can say "unknown". So partial labels go apart, and each needs every class."""
    ids = [id_ for split in splits for id_ in labels.current_ids(store, split, with_partial=True)]
    revisions = {x.frame: x for x in (labels.get(store, y) for y in ids) if x.is_partial == partial}
    report.partial_left_out = 0 if partial else len(ids) - len(revisions)
    if not ids:
        raise HealLabelError("There are no labels to export yet. Run `heal-label pull` first.")
    if not revisions:
        raise HealLabelError(
            "No label is partial. Leave out --partial."
            if partial
            else "Every label is partial, and would pass as complete. To have them, add --partial."
        )
    asked = {name for revision in revisions.values() for name in revision.classes}
    report.unlabelled_classes = [x for x in store.settings.classes if x not in asked]

    def content(frame: Frame, points: Points) -> Revision:
        revision = revisions[frame.id]
        if lacking := [x for x in store.settings.classes if x in asked - set(revision.classes)]:
            raise HealLabelError(
                f"{frame.name} was not labelled for {', '.join(lacking)}, which would pass as "
                "background. To export it, take that out of the classes in heal-label.toml."
            )
        return revision

    return list(revisions), content


def _predictions(store: Store, split: str | None) -> tuple[Sequence[str], _Content]:
    """The pre-annotations that each frame would get now."""
    source, states = predictions.current(store), frames.states_in_recording_order(store)
    # Labelled frames only on request: if the export came back, it would replace their labels.
    unwanted = {"missing"} if split else {"missing", *LABELLED}
    present = (frames.get(store, id_) for id_, state in states.items() if state not in unwanted)
    # And so are validation frames, whose labels must not start from the model's boxes.
    wanted = [x.id for x in present if x.split == split or (not split and x.split != "val")]
    if not (frame_ids := source.ready_for(wanted)):
        raise HealLabelError("There are no such frames to predict. For labelled ones, use --split.")

    def content(frame: Frame, points: Points) -> Revision:
        region = detectors.region_in(store, frame)
        if scores.is_current(store, frame.id):
            both = scores.detections(store, frame.id)
        else:
            both = confident(source.detect(frame, points[region.contains(points)]), store.settings)
        boxes = predictions.pre_annotations(store, both)
        return Revision(frame.id, boxes, region, store.settings.classes, Origin.MODEL, "prediction")

    return frame_ids, content


def _prepared(
    store: Store, frame: Frame, name: str, content: _Content, writer: Writer, options: ExportOptions
) -> tuple[Outgoing, Revision]:
    cloud, camera = frames.load_cloud(store, frame), cameras.find(store, frame.id)
    points = frames.points_of(store, frame, cloud)
    revision = content(frame, points)
    cuboids = _cuboids(options, frame, revision.boxes)

    values = cloud.values.copy()
    if options.coordinates == "workspace":
        values, camera = points.copy(), camera and camera.moved(frame.placement)
    values[:, 3] = (points if writer.is_for_training else cloud.values)[:, 3]
    if not options.predictions:  # what nobody was shown must not pass as background
        region, geometry = revision.region, revision.boxes.geometry
        overhanging = geometry[~region.contains_corners(geometry).all(1)]
        kept = region.contains(points) | points_in_boxes(points, overhanging).any(0)
        if not len(values := values.compress(kept, axis=0)):
            raise HealLabelError(f"{name} has no point where it was labelled. Check its mount.")

    ready = Outgoing(name, values, cuboids, options.predictions, camera, revision.image_notes)
    writer.require_writable(ready)
    return ready, revision


def _cuboids(options: ExportOptions, frame: Frame, boxes: Boxes) -> Cuboids:
    renamed = map(ClassNames([], options.class_map), boxes.labels.tolist())
    cuboids = replace(Cuboids.of(boxes), labels=list(renamed))
    if options.coordinates == "workspace" or frame.placement is None:
        return cuboids
    return cuboids.moved(np.linalg.inv(frame.placement))

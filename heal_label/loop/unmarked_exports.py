"""Exports of the first release, which name neither their workspace nor their options.

Their content has to show that this workspace made them, with the options that are given now.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from heal_label.formats.destination import MANIFEST, ExportedFrames
from heal_label.formats.files import folded
from heal_label.formats.labels.finding import Finder
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.cuboids import Cuboids
from heal_label.geometry.scene_transform import SceneTransform
from heal_label.workspace.records import exports, frames, labels
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.store import Store

_ROUNDING_M = 0.02


def holds_labels(
    store: Store,
    folder: Path,
    split: str | None,
    is_partial: bool,
    as_exported: Callable[[Frame, Boxes], Cuboids],
    listing: ExportedFrames,
) -> bool:
    """Each frame has a label that it has had here, and no split of that time is lacking."""
    written_at = (folder / MANIFEST).stat().st_mtime
    splits, finder = {x["split"] for x in listing}, Finder(folder, None)
    if split:
        has_the_splits = splits == {split}
    else:
        has_the_splits = splits >= exports.splits_labelled_by(store, written_at, is_partial)

    def was_its_label(frame: Frame, name: str) -> bool:
        written = finder.require(name, folder).read(name, None).cuboids
        history = labels.history(store, frame.id).values()
        return any(_are_alike(written, as_exported(frame, x.boxes)) for x in history)

    return (
        has_the_splits
        and _could_be_ours(store, listing)
        and all(was_its_label(frames.get(store, x["frame"]), x["name"]) for x in listing)
    )


def holds_predictions(store: Store, split: str | None, listing: ExportedFrames) -> bool:
    splits = {x["split"] for x in listing}
    return _could_be_ours(store, listing) and splits <= ({split} if split else {"train", "gap"})


def holds_views(
    store: Store, folder: Path, motion: SceneTransform, listing: ExportedFrames
) -> bool:
    if not (listing and _could_be_ours(store, listing)):
        return False
    first, second = (
        np.fromfile(folder / view / f"{listing[0]['name']}.bin", np.float32).reshape(-1, 4)
        for view in ("first", "second")
    )
    return bool(np.allclose(motion.points(first), second, atol=_ROUNDING_M))


def _could_be_ours(store: Store, listing: ExportedFrames) -> bool:
    return exports.has_unmarked(store) and all(frames.find(store, x["frame"]) for x in listing)


def _are_alike(first: Cuboids, second: Cuboids) -> bool:
    """By their classes and centres, in any order."""
    if not len(first.labels) == len(second.labels) > 0:
        return len(first.labels) == len(second.labels)
    ours, theirs = (
        np.array([folded(x).replace(" ", "_") for x in y.labels]) for y in (first, second)
    )
    is_near = (np.abs(first.centres_m[:, None] - second.centres_m) < _ROUNDING_M).all(2)
    return bool((is_near & (ours[:, None] == theirs)).any(1).all())

"""HeAL for any detector: both views go out as clouds, and come back as files of boxes."""

import uuid
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from heal_label.arrays import Points
from heal_label.detection.detector import SecondView, Views
from heal_label.errors import HealLabelError
from heal_label.formats.destination import Purpose, filled
from heal_label.formats.files import write_bytes
from heal_label.formats.labels.classes import ClassNames
from heal_label.formats.labels.finding import Finder
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.scene_transform import SceneTransform
from heal_label.loop import detectors, unmarked_exports
from heal_label.loop.reports import Exported
from heal_label.loop.scoring.frame_scoring import FramePoints, ScoreOrError, score_of
from heal_label.progress import Progress
from heal_label.workspace.records import cameras, exports, frames
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.state import DetectionFiles
from heal_label.workspace.store import Store

_MOTIONS = {x.value.replace(" ", "-"): x.motion for x in SecondView}
_ALIGNED = "aligned"  # the boxes have been brought back into the first view's coordinates


def export_views(store: Store, folder: Path, second_view: str, progress: Progress) -> Exported:
    """Each unlabelled frame as our model would be given it."""
    motion, names = _motion(second_view, _MOTIONS), exports.names(store)
    report, model_region = Exported(str(folder)), detectors.region(store)
    if not (frame_ids := _unlabelled(store)):
        raise HealLabelError("There are no unlabelled frames. Add some: heal-label add PATH")
    purpose = Purpose("views", exports.workspace_id(store), {"--second-view": second_view})
    is_its_own = partial(unmarked_exports.holds_views, store, folder, motion)
    with filled(folder, purpose, is_its_own) as (staging, listing):
        for frame in (frames.get(store, x) for x in progress(frame_ids, "Exporting")):
            try:
                points = frames.load_points_within(store, frame, frame.region_within(model_region))
            except HealLabelError as problem:
                report.problems.append(str(problem))
                continue
            for view, seen in (("first", points), ("second", motion.points(points))):
                write_bytes(staging / view / f"{names[frame.id]}.bin", seen.tobytes())
            listing.append({"name": names[frame.id], "frame": frame.id, "path": frame.path})
            report.frames += 1
        if not listing:  # or nothing would take the place of the earlier export
            raise HealLabelError("\n".join(report.problems))
    with store.transaction():
        exports.fix_view_names(store, names, are_exported=True)
    return report


def adopt(
    store: Store,
    places: Sequence[Path],
    second_view: str,
    label_format: str | None,
    class_map: Mapping[str, str],
) -> None:
    """Let these detections take the model's place. The scores of all others go stale."""
    first, second = (store.stored_path(place.absolute()) for place in places)
    described: DetectionFiles = {
        "first": first,
        "second": second,
        "second_view": second_view,
        "label_format": label_format,
        "class_map": dict(class_map),
        "token": uuid.uuid4().hex,
    }
    if first == second:
        raise HealLabelError("The two views need their own detections. Name two places.")
    with store.transaction():
        exports.fix_view_names(store, exports.names(store), are_exported=False)
        store.state.imported_detections = described
        if not ImportedDetections(store, **described).ready_for(_unlabelled(store)):
            raise HealLabelError(
                f"Nothing in {first} or {second} names an unlabelled frame. Name the files as "
                "`heal-label export-views` names the clouds."
            )


class ImportedDetections:
    has_insight = False

    def __init__(
        self,
        store: Store,
        first: str,
        second: str,
        second_view: str,
        label_format: str | None,
        class_map: Mapping[str, str],
        token: str,
    ) -> None:
        self._store, self._names = store, exports.view_names(store)
        self._places = store.root / first, store.root / second
        self._finders = [Finder(place, label_format) for place in self._places]
        self._motions = (
            SceneTransform(),
            _motion(second_view, _MOTIONS | {_ALIGNED: SceneTransform()}),
        )
        self._spelt = ClassNames(store.settings.classes, class_map)
        self.second_view: str | None = None
        self.unknown_classes = Counter[str]()

    def ready_for(self, frame_ids: Sequence[str]) -> Sequence[str]:
        root, named = self._store.root, (x for x in frame_ids if x in self._names)
        return [x for x in named if any(y.find(self._names[x], root) for y in self._finders)]

    def detect(self, frame: Frame, points: Points) -> Views:
        return self._boxes(frame, 0), self._boxes(frame, 1)

    def scored(
        self, scans: Iterable[FramePoints], count: int, is_screening: bool
    ) -> Generator[list[ScoreOrError]]:
        for frame_id, points in scans:
            try:
                both = self.detect(frames.get(self._store, frame_id), points)
            except HealLabelError as problem:
                yield [problem]
            else:
                yield [score_of((frame_id, points), (both, None), self._store.settings)]

    def _boxes(self, frame: Frame, view: int) -> Boxes:
        store, name = self._store, self._names[frame.id]
        if not (found := self._finders[view].find(name, store.root)):
            raise HealLabelError(
                f"{self._places[view]} has nothing for {name}, though the other view has. If the "
                "detector found no object, give it an empty file."
            )
        cuboids = found.read(name, cameras.placed(store, frame)).cuboids
        names, classes = list(map(self._spelt, cuboids.labels)), store.settings.classes
        self.unknown_classes.update(x for x in names if x not in classes)
        boxes = self._motions[view].boxes(cuboids.upright().with_labels(names))
        region = detectors.region_in(store, frame)
        touching = np.flatnonzero(region.contains_corners(boxes.geometry).any(1))
        return boxes[touching].of_classes(classes)


def _unlabelled(store: Store) -> list[str]:
    states = frames.states_in_recording_order(store)
    return [frame_id for frame_id, state in states.items() if state in ("pool", "queued")]


def _motion(name: str, motions: Mapping[str, SceneTransform]) -> SceneTransform:
    if name not in motions:
        raise HealLabelError(f"The second view is {' or '.join(motions)}, not {name!r}.")
    return motions[name]

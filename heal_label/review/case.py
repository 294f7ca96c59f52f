"""One frame, with all that a reviewer is shown of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from heal_label.detection.detector import Views
from heal_label.detection.sample import Sample
from heal_label.errors import HealLabelError
from heal_label.formats.camera import Camera
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors
from heal_label.loop.labels.reviewing import detections_to_show
from heal_label.loop.scoring import predictions
from heal_label.loop.scoring.frame_scoring import compare_views
from heal_label.rendering.bev import Scan
from heal_label.rendering.photo import draw_photo
from heal_label.review.mistakes import Inspector, Norms
from heal_label.selection.explanation import Conflict
from heal_label.selection.heal import HealScore
from heal_label.workspace.records import cameras, frames, labels, scores
from heal_label.workspace.records.frames import Frame
from heal_label.workspace.records.labels import Revision
from heal_label.workspace.store import Store

_MAX_CONFLICTS = 12


@dataclass(frozen=True, eq=False)
class Case:
    frame: Frame
    scan: Scan
    """Every point, also those outside the region."""
    classes: tuple[str, ...]
    """The workspace's, and then any others that its labels have."""
    boxes: Boxes
    """Its label, or else its pre-annotations."""
    label_id: int | None
    history: dict[int, Revision]
    """With the submissions that were overruled."""
    views: Views | None
    heal: HealScore | None
    is_score_current: bool
    conflicts: list[Conflict]
    inspector: Inspector
    usual_names: Mapping[str, str]
    """See `Sample`."""
    camera: Camera | None
    problem: str | None
    """Why it has no points."""

    @staticmethod
    def load(store: Store, frame_id: str, norms: Norms) -> Case:
        frame, settings = frames.get(store, frame_id), store.settings
        label_id, usual_names = labels.current_id(store, frame_id), store.usual_class_names()
        history = labels.history(store, frame_id, with_overruled=True)
        label, both = history.get(label_id or 0), detections_to_show(store, frame)
        try:
            points, problem = frames.load_points(store, frame), None
        except HealLabelError as error:
            points, problem = np.empty((0, 4), np.float32), str(error)
        region = label.region if label else detectors.region_in(store, frame)
        inside = points.compress(region.contains(points), axis=0)
        heal = compare_views(*both, inside, settings) if both else None
        if label:
            shown = labels.sample_of(store, label, inside)
        else:
            boxes = predictions.pre_annotations(store, both) if both else Boxes()
            shown = Sample(inside, boxes, region, settings.classes, usual_names=usual_names)
        others = (x for revision in history.values() for x in revision.boxes.labels.tolist())
        return Case(
            frame=frame,
            scan=Scan.of(points, region),
            classes=tuple(
                dict.fromkeys([*settings.classes, *others, *shown.boxes.labels.tolist()])
            ),
            boxes=shown.boxes,
            label_id=label_id,
            history=history,
            views=both,
            heal=heal,
            is_score_current=scores.is_current(store, frame_id),
            conflicts=heal.worst(_MAX_CONFLICTS) if heal else [],
            inspector=Inspector(shown, both or (), norms),
            usual_names=usual_names,
            camera=cameras.placed(store, frame),
            problem=problem,
        )

    @property
    def rejected(self) -> Boxes:
        return self.history[self.label_id].rejected if self.label_id else Boxes()

    @property
    def submission(self) -> Revision | None:
        """The last that came from an annotator or a file, whether or not it is the label."""
        given = (x for x in reversed(self.history.values()) if not x.is_reviewed)
        return last if (last := next(given, None)) and not last.is_retraction else None

    def photo(self, boxes: Boxes) -> Image.Image | None:
        with suppress(HealLabelError):  # the scan is still worth a look
            if self.camera:
                return draw_photo(self.camera, boxes, self.classes, is_numbered=True)
        return None

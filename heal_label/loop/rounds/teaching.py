"""The teacher's part in a round: the frames that it gets, and the record of what it has mined."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from heal_label.detection.detector import Detector
from heal_label.detection.sample import Sample
from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.lazy import LazySequence
from heal_label.loop import detectors
from heal_label.selection.orders import lot_of
from heal_label.training.gt_sampling import GtDatabase
from heal_label.training.teacher import Teacher
from heal_label.workspace.records import frames, labels
from heal_label.workspace.store import Store


def draw_unlabelled(store: Store, labelled_count: int, seed: int) -> list[str]:
    """Never a frame that is held out for validation, or that lies near one."""
    states = frames.states_in_recording_order(store, "train")
    free = (frame for frame, state in states.items() if state in ("pool", "queued"))
    count = round(store.settings.training.unlabelled * labelled_count)
    return sorted(free, key=lambda x: lot_of(x, seed))[:count]


def teacher_for(
    store: Store,
    first: Detector,
    revision_ids: Sequence[int],
    unlabelled: Sequence[str],
    bank: GtDatabase,
) -> Teacher:
    makers = [partial(labels.sample, store, x) for x in revision_ids]
    makers += [partial(_unlabelled_sample, store, x) for x in unlabelled]
    return Teacher(first, LazySequence(lambda make: make(), makers), len(revision_ids), bank)


def record_mined(
    store: Store,
    teacher: Teacher,
    revision_ids: Sequence[int],
    unlabelled: Sequence[str],
    round_number: int,
) -> int:
    """In a file beside the model, since they are no labels. Returns how many boxes there are."""
    frame_ids = [*(labels.get(store, x).frame for x in revision_ids), *unlabelled]
    mined = {frame_ids[row]: boxes.to_dict() for row, boxes in sorted(teacher.mined.items())}
    source = f"Model-labelled, by the teacher of round {round_number}"
    with store.new_file(f"models/round-{round_number}-mined.json") as file:
        file.write_text(json.dumps({"source": source, "frames": mined}))
    return sum(map(len, teacher.mined.values()))


def _unlabelled_sample(store: Store, frame_id: str) -> Sample:
    """Empty if its file has gone, which `score` reports."""
    points, region = np.empty((0, 4), np.float32), detectors.region(store)
    if frame := frames.find(store, frame_id):
        region = frame.region_within(region)
        with suppress(HealLabelError):
            points = frames.load_points_within(store, frame, region)
    return Sample(points, Boxes(), region, store.settings.classes, is_partial=True)

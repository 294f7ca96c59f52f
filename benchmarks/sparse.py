"""The experiment in docs/sparse.md. Run it again with the same folder to go on."""

import argparse
import json
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks import semi_real
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import SAME_OBJECT_IOU, iou_bev
from heal_label.loop import detectors
from heal_label.loop.evaluate import evaluate_on
from heal_label.loop.rounds.train import TrainOptions, train
from heal_label.loop.scoring.pipeline import ScoringPipeline
from heal_label.progress import silent
from heal_label.selection.orders import lot_of
from heal_label.selection.questions import rejected
from heal_label.simulation import oracle, sandbox
from heal_label.training import epochs
from heal_label.workers.machine import share_cores
from heal_label.workspace.records import frames, labels, models
from heal_label.workspace.settings import Training
from heal_label.workspace.store import Store

FRAMES, MINUTES = 100, 5  # about ten epochs, as `train` takes by default
PLAIN = {"teacher": False, "unlabelled": 0, "student": False, "fusion": False}
ROWS = {
    "full": ("all", {}),
    "naive": ("naive", {}),
    "ordinary": ("random", {}),
    "teacher": ("random", {"teacher": True}),
    "unlabelled": ("random", {"teacher": True, "unlabelled": 1}),
    "student": ("random", {"teacher": True, "student": True}),
    "fusion": ("random", {"teacher": True, "student": True, "fusion": True}),
    "heal": ("heal", {"teacher": True}),
}
"""Which boxes are labelled, and the settings of the training."""


def given(store, label, choice, random):
    if choice in ("all", "heal"):
        return oracle.answer(store, label, sparse=int(choice == "heal"))
    boxes = label.boxes.of_classes(store.settings.classes)
    one = oracle.answer_about(boxes[random.permutation(len(boxes))[:1]], label)
    return replace(one, is_partial=choice != "naive")


def precision_and_recall(source, store):
    """Of the boxes that no label has. A right one has the class and a BEV IoU of 0.5."""
    path, right, found, wanted = store.root / "models" / "round-1-mined.json", 0, 0, 0
    for frame, mined in json.loads(path.read_text())["frames"].items() if path.exists() else []:
        mined, true, own = Boxes(**mined), *(labels.current(x, frame) for x in (source, store))
        lacking = rejected(true.boxes, own.boxes if own else Boxes())
        is_same = iou_bev(mined.geometry, lacking.geometry) >= SAME_OBJECT_IOU
        right += (is_same & (mined.labels[:, None] == lacking.labels)).any(0).sum()
        found += len(mined) - (is_same & (lacking.labels == "Van")).any(1).sum()
        wanted += len(lacking.of_classes(store.settings.classes))
    return {"precision": 100 * right / found, "recall": 100 * right / wanted} if found else {}


def trial(root, row, seed):
    if (result := root / "sparse" / f"{row}-{seed}.json").exists():
        return json.loads(result.read_text())
    epochs.time = SimpleNamespace(monotonic=time.process_time)  # the same cost on a busy machine
    source, (choice, changes) = Store.open(root), ROWS[row]
    update = {"seed": seed, "training": Training(**PLAIN | changes)}
    store = sandbox.make(source, result.with_suffix(""), source.settings.model_copy(update=update))
    chosen = sorted(frames.states_in_recording_order(store), key=lambda x: lot_of(x, seed))[:FRAMES]
    whole, random = [labels.current(source, x) for x in chosen], np.random.default_rng(seed)
    with store.exclusive():
        if not labels.current_ids(store, "train"):
            ScoringPipeline(store).catch_up(chosen if choice == "heal" else [])
            with store.transaction():
                for label in whole:
                    labels.append(store, given(store, label, choice, random))
        if models.next_round(store) == 1:
            train(store, TrainOptions(minutes=MINUTES), silent)
    detector = detectors.load_model(store, models.of_round(store, 1))
    answers = [labels.current(store, x) for x in chosen]
    total, boxed = (
        sum(len(x.boxes.of_classes(detector.classes)) for x in y) for y in (whole, answers)
    )
    figures = {
        "mean AP": evaluate_on(
            source, detector.detect, labels.current_ids(source, "val")
        ).mean_ap(),
        "boxes": 100 * boxed / total,
        "rejected": 100 * sum(len(x.rejected) for x in answers) / total,
    } | precision_and_recall(source, store)
    result.write_text(json.dumps(figures))
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--development", action="store_true", help="not the reported frames")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2)
    told = parser.parse_args()
    make = semi_real.for_development if told.development else semi_real.for_reporting
    root = make(told.folder / ("development" if told.development else "semi-real")).root
    with ProcessPoolExecutor(
        told.jobs, get_context("spawn"), share_cores, (os.cpu_count(),)
    ) as processes:
        trials = {
            (x, y): processes.submit(trial, root, x, y) for y in told.seeds for x in told.rows
        }
        for row in told.rows:
            results = [trials[row, seed].result() for seed in told.seeds]
            means = {x: round(statistics.fmean(y[x] for y in results), 1) for x in results[0]}
            print(
                f"{row:12}",
                means,
                "by seed:",
                [round(x["mean AP"], 1) for x in results],
                flush=True,
            )

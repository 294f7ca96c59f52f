"""What each term of `heal+` adds, on the development set. Run it with a folder to work in."""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import semi_real
from heal_label.detection.detector import detect_both_views
from heal_label.geometry.boxes import Boxes
from heal_label.loop import detectors
from heal_label.loop.evaluate import evaluate_on
from heal_label.loop.scoring.frame_scoring import compare_views, confident
from heal_label.selection.batch import Batch
from heal_label.selection.doubt import MatchedDetections
from heal_label.selection.evidence import Evidence, Pool
from heal_label.selection.scan_descriptor import signature
from heal_label.selection.strategies import BUILT_IN, named
from heal_label.training import trainer
from heal_label.training.config import TrainConfig
from heal_label.training.dataset import Dataset
from heal_label.training.gt_sampling import GtDatabase
from heal_label.workers.machine import share_cores
from heal_label.workspace.records import labels
from heal_label.workspace.store import Store

SEEDS, POOL, FRAMES, STEPS = (100, 101), 300, 30, 150
NEUTRAL = {
    "confidence": lambda x: replace(x, boxes=Boxes(x.boxes.geometry, x.boxes.labels)),
    "disagreement": lambda x: replace(x, overlaps=0),
    "heading": lambda x: replace(x, facings=1),
}
ROWS = "random", "heal", "heal+", *(f"heal+ without {x}" for x in ("rarity", *NEUTRAL))


class WithoutRarity(BUILT_IN["heal+"]):
    def rarities(self, box_counts):
        return np.ones_like(box_counts)


@cache
def pool_of(root):
    """The examples, and what the starter weights make of them."""
    store, samples, evidence = Store.open(root), {}, {}
    detector = detectors.load_current(store)
    for id_ in labels.current_ids(store, "train"):
        frame = str(id_)
        samples[frame] = sample = labels.sample(store, id_)
        both = confident(detect_both_views(detector, sample.points), store.settings)
        heal = compare_views(*both, sample.points, store.settings).value
        evidence[frame] = Evidence.of(frame, both, heal, sample.points, detector.classes)
    return store, detector, samples, evidence


def trial(root, row, seed):
    store, detector, samples, evidence = pool_of(root)
    (name, _, dropped), classes = row.partition(" without "), detector.classes
    strategy, counts = WithoutRarity() if dropped == "rarity" else named(name), np.zeros(3)

    @cache
    def ablated(frame):
        sightings = NEUTRAL.get(dropped, replace)(MatchedDetections.of(*evidence[frame].views()))
        return replace(evidence[frame], doubts=sightings.doubts_by_class(classes))

    frames = np.random.default_rng(seed).permutation(list(samples))[:POOL].tolist()
    ranked = sorted(frames, key=lambda x: -strategy.value(ablated(x), counts))
    batch = Batch(FRAMES, signature_of=lambda x: signature(samples[x].points))
    strategy.choose(Pool(frames, ranked, ablated, classes, counts, seed=seed), batch)
    batch.offer_all(ranked)
    bank = GtDatabase.of(chosen := [samples[x] for x in batch.filled()])
    train_config = TrainConfig(1, store.settings.training.learning_rate, seed=seed, steps=STEPS)
    trained = trainer.trained(
        detector.with_anchors_for(bank.boxes), Dataset(chosen, bank), train_config
    )
    mean_ap = evaluate_on(store, trained.detect, labels.current_ids(store, "val")).mean_ap()
    return mean_ap, *(len(bank.boxes.of_classes([x])) for x in classes)


if __name__ == "__main__":
    root = semi_real.for_development(Path(sys.argv[1])).root
    with ProcessPoolExecutor(2, get_context("spawn"), share_cores, (2,)) as processes:
        trials = {x: [processes.submit(trial, root, x, seed) for seed in SEEDS] for x in ROWS}
        for row, futures in trials.items():
            maps, *counts = zip(*(x.result() for x in futures), strict=True)
            boxes = [round(statistics.fmean(x)) for x in counts]
            print(f"{row:28} mAP {np.round(maps, 1)}, boxes by class {boxes}", flush=True)

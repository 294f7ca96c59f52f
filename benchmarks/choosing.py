"""How long each strategy takes to choose a batch from a large pool, and in how much memory."""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import heal_label as hl
from benchmarks.pools import inflate
from benchmarks.speed import KITTI, report, seconds
from heal_label.loop.scoring.choosing import Budget, choose
from heal_label.loop.scoring.score import score
from heal_label.progress import silent
from heal_label.selection.strategies import BUILT_IN
from heal_label.workspace.settings import Selection
from heal_label.workspace.store import Store


def measured(root, name):
    store = Store.open(root)
    store.settings = store.settings.model_copy(update={"selection": Selection(strategy=name)})
    ranking_s = seconds(lambda: score(store, silent))
    choosing_s = seconds(lambda: choose(store, Budget(100), [], silent))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{choosing_s:.1f} s after {ranking_s:.1f} s of ranking, {peak_gb:.2f} GB"


def main(folder, size, names):
    workspace = hl.Workspace.init(folder)
    workspace.add(KITTI, ids=KITTI / "ImageSets" / "val.txt", labelled=True, split="train")
    workspace.add(KITTI, split="train")
    workspace.score()
    workspace.audit()  # which detects the labelled frames, as two of the strategies would
    inflate(workspace, size)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for name in names:
            figures = processes.submit(measured, workspace.root, name).result()
            report(f"{name}: 100 of {size:,} frames", figures, "10 s or less")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100_000, sys.argv[2:] or BUILT_IN)

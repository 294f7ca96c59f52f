"""The experiment in docs/strategies.md. Run it again with the same folder to go on."""

import statistics
import sys
from pathlib import Path

import heal_label as hl
from benchmarks import semi_real
from benchmarks.speed import KITTI
from heal_label.loop.evaluate import evaluate_on
from heal_label.report.plots import learning_curves
from heal_label.simulation.plan import FOLDER, START, read_curve
from heal_label.simulation.summary import stages
from heal_label.workspace.records import labels
from heal_label.workspace.store import Store

PLAN = {"n": 20, "rounds": 4, "steps": 300, "restart": True, "pool": 600, "jobs": 2}


def real_frames(folder):
    if not folder.exists():
        validation = KITTI / "ImageSets" / "val.txt"
        hl.Workspace.init(folder).add(KITTI, ids=validation, labelled=True, split="val")
    return Store.open(folder)


def print_row(name, points, runs, real):
    """The mean AP after each round; then the last round's boxes, and its mean AP on real frames."""
    models = (
        hl.load_detector(x / "models" / f"round-{points[-1].round}.safetensors") for x in runs
    )
    maps = [evaluate_on(real, x.detect, labels.current_ids(real, "val")).mean_ap() for x in models]
    spread = f" ± {statistics.stdev(maps):.1f}" if len(maps) > 1 else ""
    last = (steps := stages(points))[-1]
    boxes = " / ".join(f"{last.boxes_of(x):.0f}" for x in real.settings.classes)
    print("", f"`{name}`", *steps, boxes, f"{statistics.fmean(maps):.1f}{spread}", "", sep=" | ")


def main(folder):
    workspace = semi_real.for_reporting(folder / "semi-real")
    curves = workspace.simulate("random,heal,heal+", seeds=3, **PLAN)
    curves |= workspace.simulate("entropy,crb,kecor", **PLAN)
    simulation = workspace.root / FOLDER / Store.open(workspace.root).state.latest_simulation
    real = real_frames(folder / "real")
    print_row(START, read_curve(simulation / START)[1], [simulation / START], real)
    for name, points in curves.items():
        runs = [simulation / f"{name}-{seed}" for seed in sorted({x.seed for x in points})]
        print_row(name, points, runs, real)
    learning_curves(curves).savefig(folder / "curves.png")
    print(workspace.report())


if __name__ == "__main__":
    main(Path(sys.argv[1]))

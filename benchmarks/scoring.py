"""`score` against bare detection, its memory, and the cascade: on an otherwise idle machine."""

import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import psutil

import heal_label as hl
from benchmarks import semi_real
from benchmarks.files import FULL_SCANS, shifted
from benchmarks.sensors import ZOO
from benchmarks.speed import report, seconds
from heal_label.detection.detector import detect_both_views
from heal_label.loop import detectors
from heal_label.loop.scoring.frame_scoring import score_of
from heal_label.workspace.records import frames, scores
from heal_label.workspace.store import Store
from tests.support.samples import configure, save

FRAMES, TOP = 1000, 100


def bare_rate(workspace, count):
    """Both views of clouds that are in memory already, with the model loaded."""
    store = Store.open(workspace.root)
    detector = detectors.load_current(store)
    chosen = [frames.get(store, x) for x in scores.unscored(store, "pool")[:count]]
    clouds = [frames.load_points_within(store, x, x.region_within(detector.region)) for x in chosen]
    detector.detect(clouds[0])
    return len(clouds) / sum(seconds(detect_both_views, detector, x) for x in clouds)


def timed_score(workspace, what, bare):
    """Also the memory of all its processes, after each tenth of the frames."""
    own, sizes_gb, count = psutil.Process(), [], len(workspace.queue())

    def watched(items, description):
        for index, item in enumerate(items, 1):
            if index % max(len(items) // 10, 1) == 0:
                sizes_gb.append(sum(x.memory_info().rss for x in (own, *own.children())) / 1e9)
            yield item

    rate = count / seconds(hl.Workspace.open(workspace.root, watched).score)
    report(f"score, {count:,} {what}", f"{rate:.1f} frames/s", f"{rate / bare:.2f}× bare detection")
    return sizes_gb


def workspace_of(folder, source, preset="kitti-small"):
    workspace = hl.Workspace.init(tempfile.mkdtemp(dir=folder), preset)
    workspace.add(*source, split="train")
    return workspace


def large_pool(folder):
    pool, places = semi_real.drives()[0], semi_real.backgrounds("train")
    semi_real.Objects.shared().write(folder / "pool", pool, places, FRAMES, seed=0)
    small = workspace_of(folder, sorted((folder / "pool" / "velodyne").iterdir())[::10])
    timed_score(small, "camera views", bare := bare_rate(small, 100))

    whole = configure(workspace_of(folder, [folder / "pool"]), "selection", strategy="heal+")
    cascading = hl.Workspace.open(shutil.copytree(whole.root, folder / "cascading"))
    sizes_gb = timed_score(whole, "camera views", bare)
    report("  memory after each tenth, GB", " ".join(f"{x:.2f}" for x in sizes_gb))
    cascading = configure(configure(cascading, "queue", size=1), "scoring", cascade=0.2)
    timed_score(cascading, "camera views, cascade = 0.2", bare)
    query = "SELECT frame FROM screenings ORDER BY value DESC"
    glanced = [frame for (frame,) in Store.open(cascading.root)._db.execute(query)]
    best = [x.frame for x in whole.queue(TOP)]
    for share in (0.2, 0.3, 0.5):
        kept = set(glanced[: round(share * len(glanced))])
        found = [len(kept.intersection(best[:x])) for x in (TOP // 10, TOP)]
        report(f"  at {share}: of the true top {TOP // 10} and {TOP}", "{} and {}".format(*found))


def other_scans(folder):
    for number, (_, values) in enumerate(shifted(FULL_SCANS, 30)):
        save(folder / "full" / f"{number}.bin", values)
    sweep = hl.read_points(next((ZOO / "nuscenes").glob("*.bin")))
    for number in range(60):
        save(folder / "sweeps" / f"{number}.bin", sweep + np.float32([number / 100, 0, 0, 0]))
    for what, name, preset in (
        ("full 360° scans", "full", "kitti-small"),
        ("nuScenes sweeps", "sweeps", "auto"),
    ):
        workspace = workspace_of(folder, [folder / name], preset)
        timed_score(workspace, what, bare_rate(workspace, 15))
    return Store.open(workspace.root).settings


def dense_frame(settings):
    random, points = np.random.default_rng(0), hl.read_points(FULL_SCANS[0])
    geometry = random.uniform([-40, -30, -1, 1, 1, 1.5, -3], [40, 30, -0.8, 4, 2, 2, 3], (200, 7))
    labels, sureness = random.choice(settings.classes, 200), random.uniform(0.3, 1, 200)
    both = [hl.Boxes(geometry + random.normal(0, 0.1, (200, 7)), labels, sureness) for _ in "12"]
    runs = [seconds(score_of, ("", points), (both, None), settings) for _ in range(5)]
    report("All but detection, of a full scan with 200 boxes", f"{statistics.median(runs):.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        dense_frame(other_scans(Path(scratch)))
        large_pool(Path(scratch))

"""How fast files go in and out: `make benchmark`, on an otherwise idle machine.

The scans come from $HEAL_LABEL_REFERENCE (default ../shared), and are read from a warm cache.
"""

import hashlib
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pypcd4
import trimesh

import heal_label as hl
from benchmarks.speed import KITTI, SCANS, report, seconds
from heal_label.formats.labels.names import WRITABLE
from tests.support import cloud_writers, samples

FULL_SCANS = sorted((KITTI / "full_scans").iterdir())
PROGRAM = Path(sys.executable).with_name("heal-label")
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(workspace, *words):
    """Its seconds and its peak memory in MB. A small parent, as a child starts with its memory."""
    peaks = []
    arguments = [sys.executable, "-c", PEAK_OF, PROGRAM, "-w", workspace, *words]
    elapsed_s = seconds(lambda: peaks.append(subprocess.check_output(arguments)))
    return elapsed_s, int(peaks[0]) / 1000


def shifted(scans, count):
    """There are few real scans, so each comes again a little to one side."""
    for number in range(count):
        scan = scans[number % len(scans)]
        yield scan, np.fromfile(scan, "f4").reshape(-1, 4) + np.float32([number / 1e5, 0, 0, 0])


def kitti_folder(folder, scans, count):
    for number, (scan, values) in enumerate(shifted(scans, count)):
        samples.save(folder / f"velodyne/{number:06}.bin", values)
        for kind in ("calib", "label_2"):
            content = (KITTI / "training" / kind / f"{scan.stem}.txt").read_bytes()
            samples.write(folder / kind / f"{number:06}.txt", content)
    return folder


def adding(folder, what, source, count, *options):
    workspace = hl.Workspace.init(tempfile.mkdtemp(dir=folder))
    elapsed_s, peak_mb = command(workspace.root, "add", source, *options)
    assert sum(workspace.status().frames.values()) == count
    report(f"add: {count:,} {what}", f"{count / elapsed_s:.0f} frames/s", f"{peak_mb:.0f} MB")
    return workspace, elapsed_s


def adding_kitti(folder):
    for what, scans, count in (("camera views", SCANS, 10_000), ("full scans", FULL_SCANS, 1000)):
        source = kitti_folder(folder / "kitti", scans, count)
        _, add_s = adding(folder, what, source, count)
        paths = list((source / "velodyne").iterdir())
        hash_s = sum(seconds(lambda x=x: hashlib.sha256(x.read_bytes())) for x in paths)
        report(
            "  against only reading and hashing them on one core", f"{add_s / hash_s:.1f}× the time"
        )
        workspace, _ = adding(folder, f"{what}, labelled", source, count, "--labelled")
        shutil.rmtree(source)
    for name in WRITABLE:
        elapsed_s, peak_mb = command(workspace.root, "export", "--format", name, folder / "out")
        report(f"export: {name}", f"{count / elapsed_s:.0f} frames/s", f"{peak_mb:.0f} MB")
        shutil.rmtree(folder / "out")


def adding_a_bag(folder, count=300):
    clouds = (values for _, values in shifted(FULL_SCANS, count))
    adding(
        folder,
        "full scans in a bag",
        samples.bag(folder / "bag", {"/points": clouds}, "MCAP"),
        count,
    )


def reading(folder):
    values = hl.read_points(FULL_SCANS[0])
    peers = {
        ".pcd": ("pypcd4", lambda x: pypcd4.PointCloud.from_path(x).numpy()),
        ".ply": ("trimesh", trimesh.load),
        ".xyz": ("numpy.loadtxt", np.loadtxt),
    }
    for name in (
        "a.bin",
        "binary.pcd",
        "compressed.PCD",
        "ascii.pcd",
        "little.ply",
        "ascii.ply",
        "a.laz",
        "a.feather",
        "a.xyz",
    ):
        cloud_writers.WRITERS[name](path := folder / name, values)
        peer, read = peers.get(path.suffix.lower(), ("", hl.read_points))
        pairs = [(seconds(hl.read_points, path), seconds(read, path)) for _ in range(7)]
        ours_s, peer_s = map(statistics.median, zip(*pairs, strict=True))
        against = f"{peer_s / ours_s:.1f}× the speed of {peer}" if peer else ""
        report(f"read_points: a full scan as {name}", f"{1e3 * ours_s:.1f} ms", against)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (reading, adding_a_bag, adding_kitti):
            part(Path(scratch))

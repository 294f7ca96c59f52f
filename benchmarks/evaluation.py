"""How long `evaluate-kitti` takes as a whole command, on an otherwise idle machine.

The labels and results come from $HEAL_LABEL_REFERENCE (default ../shared).
"""

import resource
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.speed import REFERENCE, report, seconds

RUNS = 3


def evaluating(folder):
    program = [sys.executable, "-c", "from heal_label.cli.main import main; main()"]
    words = ["evaluate-kitti", folder / "label_2", folder / "results", "--ids", folder / "val.txt"]
    subprocess.check_output(program + words)  # compiles the kernels, if they are not cached
    before_s = processor_seconds()
    times_s = [seconds(subprocess.check_output, program + words) for _ in range(RUNS)]
    what = f"evaluate-kitti: 3,769 frames, median of {RUNS}"
    report(what, f"{statistics.median(times_s):.1f} s", "at most 5 s")
    report("  processor time, mean", f"{(processor_seconds() - before_s) / RUNS:.1f} s")


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(REFERENCE / "data" / "kitti_evaluation.tar.xz") as archive:
            archive.extractall(scratch, filter="data")
        evaluating(Path(scratch) / "kitti_evaluation")

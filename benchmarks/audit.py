"""How many planted mistakes the label audit finds in real frames."""

import itertools
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import heal_label as hl
from benchmarks.speed import KITTI
from tests.support.planting import KINDS, trial


def main(folder):
    workspace = hl.Workspace.init(folder)
    workspace.add(KITTI, labelled=True)
    for split, count in ((None, 30), ("val", 60)):
        trials, by_kind = (
            [trial(workspace, seed, split) for seed in range(count)],
            defaultdict(list),
        )
        for kind, is_found in itertools.chain(*trials):
            by_kind[kind].append(is_found)
        shares = [np.mean([is_found for _, is_found in x]) for x in trials]
        print(f"{split or 'All'} frames, {count} plantings: {np.mean(shares):.0%} in the top fifth")
        print(f"  80% or more in {sum(x >= 0.8 for x in shares)}; the worst {min(shares):.0%}")
        print(f"  {', '.join(f'{x} {np.mean(by_kind[x]):.0%}' for x in KINDS)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

"""CRB (Luo and others): concise labels, representative gradients, and balanced point densities."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from heal_label.arrays import Floats
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Evidence, Pool
from heal_label.selection.strategies.base import Strategy
from heal_label.selection.strategies.coreset import to_nearest

_BY_ENTROPY, _BY_GRADIENT = 5, 3  # frames kept, for each one of the batch
_POSITIONS, _MARGIN, _BANDWIDTH = 400, 50, 5
_FRAMES_FOR_PERCENTILES = 5000


class Crb(Strategy):
    needs_insight = True

    def value(self, evidence: Evidence, box_counts: Floats) -> float:
        return label_entropy(evidence)

    def choose(self, pool: Pool, batch: Batch) -> None:
        if not (concise := [pool.evidence(x) for x in pool.ranked[: _BY_ENTROPY * batch.size]]):
            return
        gradients = np.array([x.inner.gradient for x in concise], np.float32)
        random = np.random.default_rng(pool.seed)
        kept = [concise[x] for x in _seeds(gradients, _BY_GRADIENT * batch.size, random)]
        positions, targets = _even_densities(pool)
        kernels = np.array([_kernel_sums(x, positions) for x in kept])
        chosen, costs = np.zeros_like(targets), np.arange(len(kept), dtype=float)
        is_left = np.ones(len(kept), bool)
        while not batch.is_full and is_left.any():
            row = np.where(is_left, costs, np.inf).argmin()
            is_left[row] = False
            if batch.offer(kept[row].frame):
                chosen += kernels[row]
                costs = _imbalances(targets, chosen, kernels)


def label_entropy(evidence: Evidence) -> float:
    """Of the predicted classes, where an absent one counts as one box. 0 for an empty frame."""
    if not len(evidence.class_ids):
        return 0
    class_ids = evidence.class_ids.tolist()
    return _entropy(tuple(class_ids.count(x) or 1 for x in range(len(evidence.counts))))


@lru_cache(maxsize=2**14)  # most frames share their counts with many others
def _entropy(counts: tuple[int, ...]) -> float:
    shares = np.array(counts) / sum(counts)
    return float(-shares @ np.log(shares))


def _seeds(rows: Floats, count: int, random: np.random.Generator) -> Sequence[int]:
    """Those of k-means++, from the first row on."""
    chosen, distances = [0], np.full(len(rows), np.inf)
    while len(chosen) < min(count, len(rows)):
        distances = np.minimum(distances, to_nearest(rows, rows[chosen[-1:]]) + 1e-30)
        distances[chosen] = 0
        chosen.append(int(random.choice(len(rows), p=distances / distances.sum())))
    return chosen


def _even_densities(pool: Pool) -> tuple[Floats, Floats]:
    """(classes, positions): densities, and a uniform distribution over the pool's middle 90%."""
    sample = [
        pool.evidence(x) for x in pool.ranked[:: len(pool.ranked) // _FRAMES_FOR_PERCENTILES + 1]
    ]
    class_ids = np.concatenate([x.class_ids for x in sample])
    densities = np.concatenate([x.densities for x in sample])
    positions, targets = np.zeros((2, len(pool.classes), _POSITIONS), np.float32)
    for index in np.unique(class_ids).astype(int):
        own = densities[class_ids == index]
        positions[index], step = np.linspace(
            -_MARGIN, own.max() + _MARGIN, _POSITIONS, retstep=True
        )
        low, high = np.percentile(own, [5, 95])
        is_within = (low - step <= positions[index]) & (positions[index] <= high + step)
        targets[index] = is_within / is_within.sum()
    return positions, targets


def _kernel_sums(evidence: Evidence, positions: Floats) -> Floats:
    sums, class_ids = np.zeros_like(positions), evidence.class_ids.astype(int)
    offsets = (positions[class_ids] - evidence.densities[:, None]) / _BANDWIDTH
    np.add.at(sums, class_ids, np.exp(-0.5 * offsets**2) + 1e-20)
    return sums


def _imbalances(targets: Floats, chosen: Floats, candidates: Floats) -> Floats:
    """For each candidate, from 0 to 1: how far from the targets the batch would be with it."""
    sums = chosen + candidates + 1e-30
    logs = np.log(targets + 1e-30) - np.log(sums) + np.log(sums.sum(2, keepdims=True))
    bounded = 2 / np.pi * np.arctan(np.pi / 2 * (targets * logs).sum(2))
    imbalances: Floats = np.where(candidates.any(2), bounded, 1).mean(1)
    return imbalances

"""KECOR (Luo and others): the batch with the highest coding rate under a tangent kernel."""

from collections.abc import Callable

import numpy as np

from heal_label.arrays import Floats
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.overlap import iou_3d
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Evidence, Pool
from heal_label.selection.strategies.base import Strategy, shortlist_size
from heal_label.selection.strategies.coreset import embeddings_of
from heal_label.selection.strategies.crb import label_entropy

_NOISE, _ENTROPY_WEIGHT = 0.1, 0.1


class Kecor(Strategy):
    needs_insight = needs_known = True

    def value(self, evidence: Evidence, box_counts: Floats) -> float:
        return label_entropy(evidence)

    def choose(self, pool: Pool, batch: Batch) -> None:
        """Greedily by the log-determinant, which is a pivoted Cholesky decomposition."""
        if not pool.ranked:
            return
        features_of = _given_the_known(pool)

        def variances(frames: list[Evidence]) -> Floats:
            own = _NOISE**2 + _ENTROPY_WEIGHT * np.array([label_entropy(x) for x in frames])
            total: Floats = (features_of(frames) ** 2).sum(1) + own
            return total

        shortlist = pool.best(shortlist_size(batch), variances)
        features, left = features_of(shortlist), variances(shortlist)
        # What the chosen frames leave unexplained is kept in feature space, whose size is fixed.
        covariance = np.eye(features.shape[1], dtype=np.float32)
        while not batch.is_full and left[row := left.argmax()] > -np.inf:
            if batch.offer(shortlist[row].frame):
                direction = covariance @ features[row] / np.sqrt(max(float(left[row]), _NOISE**2))
                covariance -= np.outer(direction, direction)
                left -= (features @ direction.astype(np.float32)) ** 2
            left[row] = -np.inf


def _given_the_known(pool: Pool) -> Callable[[list[Evidence]], Floats]:
    """Tangent features whose products are the kernel's posterior, given the known frames."""
    from heal_label.selection.strategies.tangents import Proxy  # needs PyTorch

    known = [pool.evidence(x) for x in pool.known]
    labelled = [x for x in known if x.frame in pool.labels]
    targets = [_errors(x.views()[0], pool.labels[x.frame], pool) for x in labelled]
    sample = embeddings_of(known or [pool.evidence(x) for x in pool.ranked[:100]])
    proxy = Proxy(sample, 2 * len(pool.classes), pool.seed)
    if labelled:
        proxy.fit(embeddings_of(labelled), np.array(targets))
    tangents = proxy.tangents(sample).astype(float)
    scale = np.sqrt((tangents**2).sum(1).mean())
    seen = tangents[: len(known)] / scale
    precision = seen.T @ seen / _NOISE**2 + np.eye(seen.shape[1])
    whitening = (np.linalg.inv(np.linalg.cholesky(precision)).T / scale).astype(np.float32)
    return lambda frames: proxy.tangents(embeddings_of(frames), whitening)


def _errors(found: Boxes, label: Boxes, pool: Pool) -> list[float]:
    """For each class: its boxes, and how much of them the detections leave to be refined."""
    errors = []
    for name in pool.classes:
        true, ours = (x.of_classes([name]).geometry for x in (label, found))
        errors += [np.log1p(len(true)), np.log1p((1 - iou_3d(true, ours).max(1, initial=0)).sum())]
    return errors

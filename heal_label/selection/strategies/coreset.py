"""Farthest first, in the space of the second stage's features (Sener and Savarese)."""

from collections.abc import Sequence

import numpy as np

from heal_label.arrays import Floats
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Evidence, Pool
from heal_label.selection.strategies.base import Strategy, shortlist_size


class Coreset(Strategy):
    needs_insight = needs_known = True

    def choose(self, pool: Pool, batch: Batch) -> None:
        if not pool.ranked:
            return
        # With no frame known yet, any one will do to be far from.
        known = embeddings_of([pool.evidence(x) for x in pool.known or pool.ranked[:1]])
        shortlist = pool.best(shortlist_size(batch), lambda x: to_nearest(embeddings_of(x), known))
        embeddings = embeddings_of(shortlist)
        distances = to_nearest(embeddings, known)
        while not batch.is_full and distances[row := distances.argmax()] >= 0:
            if batch.offer(shortlist[row].frame):
                distances = np.minimum(distances, to_nearest(embeddings, embeddings[[row]]))
            distances[row] = -1


def embeddings_of(frames: Sequence[Evidence]) -> Floats:
    return np.array([x.inner.embedding for x in frames], np.float32)


def to_nearest(rows: Floats, others: Floats) -> Floats:
    """Each row's squared distance to the nearest of the others."""
    rest = (np.einsum("ij,ij->i", others, others) - 2 * rows @ others.T).min(1)
    distances: Floats = np.maximum(np.einsum("ij,ij->i", rows, rows) + rest, 0)
    return distances

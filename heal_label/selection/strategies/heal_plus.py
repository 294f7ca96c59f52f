"""`heal+`: the sum of the doubts about a frame's objects, with rare classes counting more."""

import numpy as np

from heal_label.arrays import Floats
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Evidence, Pool
from heal_label.selection.strategies.base import Strategy, shortlist_size

_PRIOR_BOXES = 10


class HealPlus(Strategy):
    can_be_screened = True

    def value(self, evidence: Evidence, box_counts: Floats) -> float:
        return float(evidence.doubts @ self.rarities(box_counts))

    def choose(self, pool: Pool, batch: Batch) -> None:
        """Each frame that is taken makes its classes less rare."""
        shortlist = [pool.evidence(x) for x in pool.ranked[: shortlist_size(batch)]]
        per_cost = np.array([x.doubts / batch.cost_of(x.frame) for x in shortlist])
        box_counts = pool.box_counts
        while not batch.is_full and shortlist:
            for row in np.argsort(-per_cost @ self.rarities(box_counts), kind="stable"):
                if batch.offer(shortlist[row].frame):
                    box_counts = box_counts + shortlist[row].counts
                    break
            else:
                return

    def rarities(self, box_counts: Floats) -> Floats:
        """1 for the commonest class."""
        rarities: Floats = (box_counts.max() + _PRIOR_BOXES) / (box_counts + _PRIOR_BOXES)
        return rarities

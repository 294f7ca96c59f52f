"""What a strategy is."""

from heal_label.arrays import Floats
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Evidence, Pool

_MIN_SHORTLIST, _SHORTLIST_PER_FRAME = 5000, 20


class Strategy:
    """Override `value` to rank frames one by one, and `choose` to pick them as a set."""

    needs_scores = True
    """Without them, the pool is not scored, and only `Pool.frames` is of use."""
    needs_insight = False
    """It reads the network's inner features, which only our own PV-RCNN gives."""
    needs_known = False
    """It compares candidates with the labelled and queued frames, which are then scored too."""
    can_be_screened = False
    """Rough boxes of one view, with none in the other, tell which frames it will value most."""

    def value(self, evidence: Evidence, box_counts: Floats) -> float:
        """Higher is more urgent. `box_counts` are by class, of the labels that the model learnt."""
        return 0

    def choose(self, pool: Pool, batch: Batch) -> None:
        """If it leaves the batch with room, the rest is chosen by `value`."""


def shortlist_size(batch: Batch) -> int:
    """How many frames a strategy may hold in memory."""
    return max(_MIN_SHORTLIST, _SHORTLIST_PER_FRAME * batch.size)

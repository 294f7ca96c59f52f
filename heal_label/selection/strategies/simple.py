"""The strategies that judge each frame by itself."""

from heal_label.arrays import Floats
from heal_label.selection.batch import Batch
from heal_label.selection.evidence import Evidence, Pool
from heal_label.selection.orders import lot_of
from heal_label.selection.strategies.base import Strategy


class Random(Strategy):
    needs_scores = False

    def choose(self, pool: Pool, batch: Batch) -> None:
        batch.offer_all(sorted(pool.frames, key=lambda frame: lot_of(frame, pool.seed)))


class Entropy(Strategy):
    needs_insight = True

    def value(self, evidence: Evidence, box_counts: Floats) -> float:
        return evidence.inner.entropy


class McDropout(Strategy):
    needs_insight = True

    def value(self, evidence: Evidence, box_counts: Floats) -> float:
        return evidence.inner.variance


class Heal(Strategy):
    def value(self, evidence: Evidence, box_counts: Floats) -> float:
        return evidence.heal

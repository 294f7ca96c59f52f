"""HINTED's self-boosting teacher: an average of the network completes the partial labels."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from heal_label.detection.detector import Detector, detect_both_views
from heal_label.detection.sample import Sample
from heal_label.geometry.boxes import Boxes
from heal_label.selection.doubt import MatchedDetections
from heal_label.selection.orders import spread_out
from heal_label.training.dataset import Dataset
from heal_label.training.gt_sampling import GtDatabase
from heal_label.training.pseudo_labels import PseudoLabels, Thresholds, thresholds_from

_TERMS, _MOST_FOR_BEGINNINGS = 3, 0.35
_MEMORY_SHARE = 0.15  # of the training: the average's time constant
_FRAMES_FOR_THRESHOLDS = 100


class Teacher(Dataset):
    """It mines with the same weights for a whole term, and each frame only once it is needed."""

    def __init__(
        self, first: Detector, samples: Sequence[Sample], labelled_count: int, bank: GtDatabase
    ) -> None:
        """The samples from `labelled_count` on are partial ones with no box at all."""
        super().__init__(samples, bank)
        self._detector, self._labelled_count, self._given_bank = first, labelled_count, bank
        self._term: int | None = None
        self._seen: dict[int, MatchedDetections] = {}
        self.thresholds: dict[str, Thresholds] = {}
        self.mined: dict[int, Boxes] = {}
        """By sample: the model's boxes that it was last learnt with."""

    def sample(self, index: int) -> Sample:
        if not ((sample := self.samples[index]).is_partial and self.thresholds):
            return sample
        mined = self._mine(index, sample)
        self.mined[index] = mined.likely
        if index >= self._labelled_count:  # it has nothing to give of a class that is not mined
            sample = replace(sample, classes=tuple(self.thresholds))
        return mined.completing(sample)

    @torch.no_grad()
    def follow(self, network: nn.Module, done: float) -> None:
        memory, weights = self.memory, network.state_dict()
        if done:  # the first step shows what share of the training it takes to begin a term
            memory.setdefault("terms", min(max(int(_MOST_FOR_BEGINNINGS / done), 1), _TERMS))
        term = int(done * memory.get("terms", 1))
        average = memory.setdefault("average", {}) or {k: v.clone() for k, v in weights.items()}
        share = min((done - memory.get("done", 0)) / _MEMORY_SHARE, 1)
        memory["average"] = {
            name: average[name].to(x).lerp(x, share) if x.is_floating_point() else x.clone()
            for name, x in weights.items()
        }
        if term != memory.get("term"):
            memory["teaching"] = memory["average"]
        memory.update(done=done, term=term)
        if term != self._term:
            self._begin(term)

    def _begin(self, term: int) -> None:
        self._detector = self._detector.with_weights(self.memory["teaching"])
        self._term, self._seen = term, {}
        rows = spread_out(range(self._labelled_count))[:_FRAMES_FOR_THRESHOLDS]
        chosen = {index: self.samples[index] for index in rows}
        self.thresholds = thresholds_from((x, self._matched(i, x)) for i, x in chosen.items())
        self.bank = self._given_bank + GtDatabase.of(
            replace(x, boxes=self._mine(i, x).sure) for i, x in chosen.items() if x.is_partial
        )

    def _mine(self, index: int, sample: Sample) -> PseudoLabels:
        return PseudoLabels.of(sample, self._matched(index, sample), self.thresholds)

    def _matched(self, index: int, sample: Sample) -> MatchedDetections:
        if index not in self._seen:
            self._seen[index] = MatchedDetections.of(
                *detect_both_views(self._detector, sample.points)
            )
        return self._seen[index]

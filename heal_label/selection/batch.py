"""A batch of frames in the making. It keeps to its budget, and passes over near-duplicates."""

from collections.abc import Callable, Sequence

import numpy as np

from heal_label.arrays import Floats
from heal_label.selection.scan_descriptor import SAME_MOMENT, SAME_PLACE, nearest

_PLACES_PER_FRAME, _MOST_PASSED_OVER = 20, 20_000
_RELAXING = 0.8, 0.6, 0.45, 0.3, 0.15, 0.05, 0


class Batch:
    """A strategy offers it frames, best first, until it is full.

    A frame must show another place than those of `fresh` and of the batch, and another moment than
    those of `learnt`. Without a `signature_of`, none is passed over.
    """

    def __init__(
        self,
        budget: float,
        cost_of: Callable[[str], float] = lambda _: 1,
        usual_cost: float = 1,
        signature_of: Callable[[str], Floats] | None = None,
        fresh: Sequence[Floats] = (),
        learnt: Sequence[Floats] = (),
    ) -> None:
        self.frames: list[str] = []
        self.cost_of = cost_of
        self.size = max(int(np.ceil(budget / usual_cost)), 1)
        """About how many frames it will hold."""
        self._left, self._signature_of = budget, signature_of
        self._fresh, self._learnt = np.array(fresh), np.array(learnt)
        self._offered: set[str] = set()
        self._passed_over: dict[str, tuple[Floats, float]] = {}
        self._other_moments = 0

    @property
    def is_full(self) -> bool:
        """Or it has looked so far down that the best of those passed over are better."""
        is_tired = self._other_moments >= _PLACES_PER_FRAME * self.size
        return self._left <= 0 or is_tired or len(self._passed_over) >= _MOST_PASSED_OVER

    def offer(self, frame: str) -> bool:
        """Returns whether it was taken."""
        if frame in self._offered or self.is_full:
            return False
        self._offered.add(frame)
        if self._signature_of is None:
            self._take(frame, None)
            return True
        own = self._signature_of(frame)
        to_fresh, to_learnt = _distance(own, self._fresh), _distance(own, self._learnt)
        if to_fresh >= SAME_PLACE and to_learnt >= SAME_MOMENT:
            self._take(frame, own)
            return True
        self._passed_over[frame] = own, to_learnt
        self._other_moments += min(to_fresh, to_learnt) >= SAME_MOMENT
        return False

    def offer_all(self, frames: Sequence[str]) -> None:
        for frame in frames:
            if self.is_full:
                break
            self.offer(frame)

    def filled(self) -> list[str]:
        """Its frames. What is left of the budget goes to those passed over, by ever laxer rules."""
        for share in _RELAXING:
            for frame, (own, to_learnt) in list(self._passed_over.items()):
                if self._left <= 0:
                    return self.frames
                if (
                    to_learnt >= share * SAME_MOMENT
                    and _distance(own, self._fresh) >= share * SAME_PLACE
                ):
                    self._take(frame, self._passed_over.pop(frame)[0])
        return self.frames

    def _take(self, frame: str, own: Floats | None) -> None:
        self.frames.append(frame)
        self._left -= self.cost_of(frame)
        if own is not None:
            self._fresh = np.vstack([self._fresh.reshape(-1, len(own)), own], dtype=np.float32)


def _distance(own: Floats, others: Floats) -> float:
    return nearest(own, others.reshape(-1, len(own)))

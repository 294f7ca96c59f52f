"""From frames on disk to their scores in the database. Whoever detects, this alone writes."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from operator import call

from heal_label.errors import HealLabelError
from heal_label.loop import detectors
from heal_label.loop.failures import note_failure
from heal_label.loop.scoring import predictions
from heal_label.loop.scoring.frame_scoring import FramePoints, ScoreOrError
from heal_label.prefetch import prefetched
from heal_label.progress import Progress, silent
from heal_label.selection.evidence import Evidence
from heal_label.selection.strategies import named
from heal_label.workspace.records import (
    evidence,
    frames,
    labels,
    models,
    score_versions,
    scores,
    screenings,
)
from heal_label.workspace.settings import FILE_NAME, schedule_of
from heal_label.workspace.store import Store


class ScoringPipeline:
    """One pass of the detector leaves the evidence for every strategy."""

    def __init__(self, store: Store) -> None:
        self._store, self._name = store, score_versions.strategy_name(store)
        # A misspelt one shows now, and not when its turn has come.
        planned = [named(name) for _, name in schedule_of(store.settings.selection.strategy)]
        self.source, self.strategy = predictions.current(store), named(self._name)
        if self.strategy.needs_insight and not self.source.has_insight:
            raise HealLabelError(
                f"The strategy {self._name} looks inside heal-label's own PV-RCNN. With another "
                f"detector, set selection.strategy in {FILE_NAME} to heal+, heal or random."
            )
        is_cascade_usable = self.source.has_insight and any(x.can_be_screened for x in planned)
        if store.settings.scoring.cascade and not is_cascade_usable:
            raise HealLabelError(
                "scoring.cascade needs heal-label's own PV-RCNN and the strategy heal+, whose "
                f"ranking the first stage can foretell. Correct {FILE_NAME}."
            )
        self._id = score_versions.register_scorer(store)
        learnt = models.revisions_of(store, models.current(store))
        self._box_counts = labels.box_counts(store, learnt)

    def run(
        self,
        frame_ids: Sequence[str],
        problems: list[str],
        progress: Progress,
        description: str,
        limit: int | None = None,
        deadline_s: float = math.inf,
        is_screening: bool = False,
    ) -> int:
        """Read, detect and store, until the limit or `time.monotonic()` passes the deadline.

        Returns how many frames were stored. Those that cannot be read do not count to the limit.
        """
        if limit == 0 or not frame_ids or not (ready := self.source.ready_for(frame_ids)):
            return 0
        count, stored = min(limit or len(ready), len(ready)), 0
        ticks = iter(progress(range(count), description))
        next(ticks)
        scans = self._read(ready, problems)
        with closing(self.source.scored(scans, count, is_screening)) as batches:
            for batch in batches:
                with self._store.transaction():
                    stored += sum(self._save(x, is_screening, problems) for x in batch)
                if time.monotonic() > deadline_s:
                    break
                for _ in batch:
                    next(ticks, None)
        return stored

    def catch_up(self, frame_ids: Sequence[str], progress: Progress = silent) -> list[str]:
        """Score those that have no current score, whatever their state. Returns the problems."""
        due, problems = [x for x in frame_ids if not scores.is_current(self._store, x)], list[str]()
        self.run(due, problems, progress, "Detecting")
        return problems

    def revalue(self, progress: Progress) -> None:
        """The frames that were scored for another strategy."""
        due = scores.valued_otherwise(self._store, self._name)
        values = {x: self._value(evidence.get(self._store, x)) for x in progress(due, "Ranking")}
        scores.set_values(self._store, values, self._name)

    def _read(self, frame_ids: Sequence[str], problems: list[str]) -> Iterator[FramePoints]:
        store, region = self._store, detectors.region(self._store)
        wanted = (frames.get(store, x) for x in frame_ids)
        readings = prefetched(
            call, (frames.reader(store, x, x.region_within(region)) for x in wanted)
        )
        for frame_id, reading in zip(frame_ids, readings, strict=True):
            try:
                yield frame_id, reading.result()
            except HealLabelError as problem:
                note_failure(store, frame_id, problem, problems)

    def _save(self, new: ScoreOrError, is_screening: bool, problems: list[str]) -> bool:
        if isinstance(new, HealLabelError):
            problems.append(str(new))
            return False
        store, frame_id = self._store, new.evidence.frame
        try:
            value = self._value(new.evidence)
        except HealLabelError as problem:
            problems.append(str(problem))
            return False
        if is_screening:
            screenings.save(store, frame_id, self._id, self._name, value)
            return True
        assert new.signature is not None
        scores.save(store, frame_id, self._id, self._name, value, new.cause, new.evidence.views())
        evidence.save(store, new.evidence)
        evidence.save_signature(store, frame_id, new.signature)
        return True

    def _value(self, found: Evidence) -> float:
        if not math.isfinite(value := float(self.strategy.value(found, self._box_counts))):
            raise HealLabelError(
                f"The strategy {self._name} gives {found.frame} the value {value}."
            )
        return value

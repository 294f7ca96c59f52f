"""Which label counts. The whole rule is here, as pure functions of a frame's revisions.

Revisions are only ever added. A frame's label is its newest revision that is not overruled, unless
that one is a retraction. So the rule comes down to what is added when something is proposed:

- A reviewer's revision always counts.
- An annotator's submission counts, unless it began from older boxes than a correction, or is
  partial and would replace someone else's whole label. Then it is added as overruled.
- When a submission is deleted, the frame goes back to the newest label that still stands.
- A file's label counts, unless it only repeats one that the frame has had before.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from heal_label.geometry.boxes import Boxes, wrap_angle
from heal_label.workspace.records.labels import Origin, Revision

_FILE_ROUNDING = 0.006  # metres and radians: CVAT keeps two decimals


@dataclass(frozen=True)
class History:
    revisions: Mapping[int, Revision] = field(default_factory=dict)
    """All of one frame's, by id, oldest first."""
    sent_back: Mapping[str, int] = field(default_factory=dict)
    """For each task that took a label back to the annotators: that label's id."""

    @property
    def standing(self) -> dict[int, Revision]:
        return {id_: x for id_, x in self.revisions.items() if not x.is_overruled}

    @property
    def label_id(self) -> int | None:
        """The database's view `labels` gives the same for all frames at once."""
        newest = max(self.standing, default=None)
        return None if newest is None or self.revisions[newest].is_retraction else newest

    @property
    def withdrawn_tasks(self) -> set[str | None]:
        """Those whose submission has been deleted."""
        last = {x.task: x for x in self.standing.values()}
        return {task for task, x in last.items() if x.is_retraction}

    def is_corrected_since(self, began_from: int, task: str | None) -> bool:
        """By a reviewer's own boxes, or in a task that was sent back later than this one."""
        sent_back_at, withdrawn = self.sent_back.get(task or "", 0), self.withdrawn_tasks
        return any(
            (x.is_reviewed and x.origin is Origin.REVIEWER)
            or (self.sent_back.get(x.task or "", 0) > sent_back_at and x.task not in withdrawn)
            for id_, x in self.standing.items()
            if id_ > began_from
        )


@dataclass(frozen=True)
class Proposal:
    revision: Revision
    began_from: int = 0
    """Of a submission: the revision that its annotator saw, or 0 for a model's boxes."""
    states_its_scope: bool = False
    """Of a file's label: the user has said for which classes it holds, or that it is partial."""


def revisions_to_add(history: History, proposal: Proposal) -> list[Revision]:
    new = proposal.revision
    match new.origin:
        case Origin.REVIEWER | Origin.MODEL:
            return [new]
        case Origin.IMPORT:
            return [new] if _is_news(history, proposal) else []
        case Origin.ANNOTATOR if new.is_retraction:
            return _after_deletion(history, new)
        case Origin.ANNOTATOR:
            if _repeats_its_task(history, new):
                return []
            return [replace(new, is_overruled=_is_overruled(history, proposal))]


def are_alike(first: Boxes, second: Boxes) -> bool:
    """To a file's precision, and in any order, as other tools sort boxes their own way."""
    if len(first) != len(second):
        return False
    changes = first.geometry[:, None] - second.geometry
    changes[..., 6] = wrap_angle(changes[..., 6])
    same = (np.abs(changes) < _FILE_ROUNDING).all(2) & (first.labels[:, None] == second.labels)
    return bool(same.any(0).all() and same.any(1).all())


def _is_overruled(history: History, proposal: Proposal) -> bool:
    new, label_id = proposal.revision, history.label_id
    if history.is_corrected_since(proposal.began_from, new.task):
        return True
    if not new.is_partial or label_id is None or label_id == proposal.began_from:
        return False
    label = history.revisions[label_id]
    return not (label.is_partial or label.task == new.task or label.origin is Origin.MODEL)


def _repeats_its_task(history: History, new: Revision) -> bool:
    """A task also looks changed when someone else has skipped it."""
    last = [x for x in history.revisions.values() if x.task == new.task][-1:]
    said = new.boxes, new.source, new.is_partial, new.rejected
    return any((x.boxes, x.source, x.is_partial, x.rejected) == said for x in last)


def _after_deletion(history: History, retraction: Revision) -> list[Revision]:
    standing = history.standing
    if standing[newest := max(standing)].is_reviewed:  # it does not depend on the submission
        return []
    retraction = replace(retraction, based_on=newest)
    withdrawn = history.withdrawn_tasks | {retraction.task}
    left = [id_ for id_, x in standing.items() if x.task not in withdrawn]
    return [retraction, *(replace(standing[id_], based_on=id_) for id_ in left[-1:])]


def _is_news(history: History, proposal: Proposal) -> bool:
    """An old file or export must not undo what has been corrected, or deleted, since."""
    new, earlier = proposal.revision, list(history.standing.values())
    alike = [x for x in earlier if not x.is_retraction and are_alike(x.boxes, new.boxes)]
    if not alike:
        return True
    latest = earlier[-1]
    is_from_same_file = latest.source == new.source
    if alike[-1] is not latest:
        return is_from_same_file  # it has been changed back
    scope, old_scope = ((set(x.classes), x.region, x.is_partial) for x in (new, latest))
    return scope != old_scope and (proposal.states_its_scope or is_from_same_file)

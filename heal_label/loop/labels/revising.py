"""The one way in which the loop changes a frame's label."""

from heal_label.loop.labels.precedence import History, Proposal, revisions_to_add
from heal_label.workspace.records import labels, scores, tasks
from heal_label.workspace.records.labels import Revision
from heal_label.workspace.store import Store


def history_of(store: Store, frame_id: str) -> History:
    revisions = labels.history(store, frame_id, with_overruled=True)
    return History(revisions, tasks.sent_back(store, frame_id))


def revise(store: Store, history: History, proposal: Proposal) -> dict[int, Revision]:
    """Returns the revisions that it has added, by id."""
    revisions = revisions_to_add(history, proposal)
    if revisions and revisions[-1].is_retraction:  # the frame is back in the pool
        scores.mark_pool_changed(store)
    return {labels.append(store, x): x for x in revisions}

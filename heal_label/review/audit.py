"""Ranking the labels by how likely each is to hold a mistake."""

from functools import partial

from heal_label.loop.attempts import successes
from heal_label.loop.reports import Audited, Suspect
from heal_label.loop.scorer import Scorer
from heal_label.progress import Progress
from heal_label.review.mistakes import Inspector, Norms, suspicion
from heal_label.workspace import audits, labels, scorers, scores
from heal_label.workspace.listing import Filters, Listing
from heal_label.workspace.store import Store

_FRAMES_FOR_THE_NORMS = 300


def audit(store: Store, filters: Filters, progress: Progress) -> Audited:
    """Only what has changed since the last audit is looked at again."""
    report = Audited(without_model=not scorers.can_score(store))
    if not report.without_model:
        report.problems += Scorer(store).catch_up(scores.unscored_labels(store), progress)
    due, look = audits.due(store), partial(_audit_frame, store, norms_of(store))
    list(successes(store, look, due, len(due), report.problems, progress, "Auditing"))
    listing = Listing(store, filters, is_audit=True)
    report.frames = [
        Suspect(x.frame, x.name, x.value or 0, x.cause) for x in listing.rows(0, len(listing))
    ]
    return report


def norms_of(store: Store) -> Norms:
    query = "SELECT frame, revision FROM labels ORDER BY frame LIMIT ?"  # hashes: a fair sample
    return Norms.of(
        [
            (labels.get(store, revision).boxes, scores.find_detections(store, frame) or ())
            for frame, revision in store.db.execute(query, [_FRAMES_FOR_THE_NORMS])
        ]
    )


def _audit_frame(store: Store, norms: Norms, frame_id: str) -> None:
    if (revision := labels.current_id(store, frame_id)) is None:  # taken back just now
        return
    example, views = labels.example(store, revision), scores.find_detections(store, frame_id)
    findings = Inspector(example, views or (), norms).findings(example.boxes)
    cause = findings[0].mistake if findings else None
    with store.db:
        audits.save(store, frame_id, revision, suspicion(findings), cause)

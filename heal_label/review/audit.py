"""Ranking the labels by how likely each is to hold a mistake."""

from functools import partial

from heal_label.loop.failures import successes
from heal_label.loop.reports import Audited, Suspect
from heal_label.loop.scoring.pipeline import ScoringPipeline
from heal_label.progress import Progress
from heal_label.review.mistakes import Inspector, Norms, suspicion
from heal_label.workspace.listing import Filters, Listing
from heal_label.workspace.records import audits, labels, score_versions, scores
from heal_label.workspace.store import Store

_FRAMES_FOR_THE_NORMS = 300


def audit(store: Store, filters: Filters, progress: Progress) -> Audited:
    """Only what has changed since the last audit is looked at again."""
    report = Audited(without_model=not score_versions.can_score(store))
    if not report.without_model:
        report.problems += ScoringPipeline(store).catch_up(scores.unscored_labels(store), progress)
    due, look = audits.due(store), partial(_audit_frame, store, norms_of(store))
    list(successes(store, look, due, len(due), report.problems, progress, "Auditing"))
    listing = Listing(store, filters, is_audit=True)
    report.frames = [
        Suspect(x.frame, x.name, x.value or 0, x.cause) for x in listing.rows(0, len(listing))
    ]
    return report


def norms_of(store: Store) -> Norms:
    sampled = labels.some_current(store, _FRAMES_FOR_THE_NORMS)
    return Norms.of([(x.boxes, scores.find_detections(store, x.frame) or ()) for x in sampled])


def _audit_frame(store: Store, norms: Norms, frame_id: str) -> None:
    if (revision := labels.current_id(store, frame_id)) is None:  # taken back just now
        return
    sample, views = labels.sample(store, revision), scores.find_detections(store, frame_id)
    findings = Inspector(sample, views or (), norms).findings(sample.boxes)
    cause = findings[0].mistake if findings else None
    with store.transaction():
        audits.save(store, frame_id, revision, suspicion(findings), cause)

"""The steps' reports as sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import singledispatch

from heal_label.loop.reports import (
    Added,
    Audited,
    BackedUp,
    Cycled,
    Exported,
    Noted,
    Pulled,
    Pushed,
    Renamed,
    Report,
    Restored,
    Scored,
    Trained,
)

_MUCH_OUTSIDE = 0.25
_GROUND_TOLERANCE_M = 0.7


def count(number: int, noun: str) -> str:
    plural = "" if number == 1 else "es" if noun.endswith("x") else "s"
    return f"{number:,} {noun}{plural}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def second_view(name: str) -> str:
    return "a left-right mirror, as this model sees only ahead" if name == "mirror" else f"a {name}"


def missing(number: int) -> str:
    return f"{count(number, 'frame')} whose file has gone or changed; `add` finds moved ones again"


def _unknown(classes: Mapping[str, int], fate: str) -> Iterator[str]:
    if classes:
        listed = ", ".join(f"{name} ({number:,})" for name, number in sorted(classes.items()))
        yield (
            f"These names are not among your classes, so their boxes are {fate}: {listed}. "
            "To make one of them a class of yours, use --map FROM=TO."
        )


@singledispatch
def describe(report: Report) -> Iterator[str]:
    raise NotImplementedError(type(report))


@describe.register
def _(report: Added) -> Iterator[str]:
    known = f"; {report.known:,} known already" if report.known else ""
    yield f"Added {count(report.new, 'frame')}{known}."
    if report.moved:
        yield f"Found {count(report.moved, 'frame')} in a new place."
    if report.changed:
        yield f"Made new frames of {count(report.changed, 'file')} whose points have changed."
    if report.labelled:
        validation = f", {report.validation:,} of them for validation" if report.validation else ""
        yield f"Took in the labels of {count(report.labelled, 'frame')}{validation}."
    if report.partial:
        yield (
            f"Marked {count(report.partial, 'frame')} as partly labelled. Such frames are never "
            "used for validation. If one has all its boxes, run `heal-label decide complete FRAME`."
        )
    if report.partial_held_out:
        yield (
            f"Training will leave out {report.partial_held_out:,} of those, which are held out for "
            "validation. To train on them, add them again with --split train."
        )
    if report.completed:
        yield f"Marked {count(report.completed, 'partly labelled frame')} as complete."
    if report.reserved:
        yield f"Reserved {count(report.reserved, 'frame')} for validation."
    if report.labelled_in_gaps:
        yield (
            f"Training will leave out {count(report.labelled_in_gaps, 'label')} too near a "
            "validation frame. To use them anyway, add them again with --split train."
        )
    if report.picked_from_validation:
        yield (
            f"Took {count(report.picked_from_validation, 'frame')} from val.txt for training, "
            "because you picked them by name. To validate on them, add them again with --split val."
        )
    if report.overruled:
        yield f"These files take the place of {count(report.overruled, 'label')} from elsewhere."
    yield from _unknown(report.unknown_classes, "kept but not trained on")
    if report.unlabelled_classes:
        yield (
            f"They do not count as labelled for {', '.join(report.unlabelled_classes)}. If they "
            "are, add them again with --map or --labelled-for."
        )
    if report.tilted_boxes:
        yield f"Stood {count(report.tilted_boxes, 'box')} upright that leaned by more than 5°."
    for (low, high), number in Counter(report.intensity_ranges.values()).items():
        if (low, high) != (0, 1):
            yield f"Intensity is read as {low:g} to {high:g} in {count(number, 'source')}."
    if report.black:
        yield (
            f"On that scale, {count(report.black, 'frame')} came out nearly black. If they are "
            "from another sensor, add them again with their own --sequence and --intensity-range."
        )
    for source, mount in report.mounts.items():
        yield f"Levelled {source} with --mount={','.join(f'{x:g}' for x in mount)}."
    if report.reach_m:
        yield f"The model now sees {report.reach_m} m in each direction."
    if report.recentred:
        yield (
            f"Moved {count(report.recentred, 'frame')} from map coordinates to the origin. "
            "`export` moves them back."
        )
    if abs(offset_m := report.ground_offset_m) > _GROUND_TOLERANCE_M:
        yield (
            f"The ground seems to lie {abs(offset_m):.1f} m too {'high' if offset_m > 0 else 'low'}"
            f" for the model. If so, add these again, with the Z of --mount X,Y,Z changed by "
            f"{-offset_m:+.1f}."
        )
    if report.outside_share > _MUCH_OUTSIDE:
        yield (
            f"{report.outside_share:.0%} of the points lie outside the model's range or the "
            "camera's view, and will not be scored or labelled."
        )


@describe.register
def _(report: Scored) -> Iterator[str]:
    if report.screened:
        yield f"Screened {count(report.screened, 'frame')} with the first stage."
    if report.scored:
        view = (
            f" The second view is {second_view(report.second_view)}." if report.second_view else ""
        )
        yield f"Scored {count(report.scored, 'frame')}.{view}"
    yield from _unknown(report.unknown_classes, "left out")
    if report.missing:
        yield f"Set aside {missing(report.missing)}."
    if report.remaining:
        yield (
            f"The current model has yet to score {count(report.remaining, 'frame')}. Run "
            "`heal-label score` again to rank them too."
        )
    elif not (report.scored or report.screened):
        yield "No frame is waiting for a score from the current model."


@describe.register
def _(report: Pulled) -> Iterator[str]:
    yield f"Pulled {count(report.labels, 'label')} with {count(report.boxes, 'box')}."
    if report.adopted:
        yield f"Found {count(report.adopted, 'task')} that the workspace had no record of."
    if report.partial:
        rejected = count(report.rejected_boxes, "box")
        yield f"Of those, {report.partial:,} covered only part of a frame, and rejected {rejected}."
    if report.unchecked_boxes:
        yield f"Left out {count(report.unchecked_boxes, 'predicted box')} that nobody checked."
    if report.doubtful_boxes:
        yield f"Marked {count(report.doubtful_boxes, 'box')} with hardly any points as doubtful."
    if report.skipped:
        yield f"Annotators skipped {count(report.skipped, 'task')}, which others can still label."
    if report.given_up:
        yield f"Skipped too often, these have left the queue: {', '.join(report.given_up)}."
    for frame, number in report.disagreements.items():
        yield f"Annotators differ in {count(number, 'box')} of {frame}. The last change counts."
    if report.overruled:
        yield (
            "These submissions are kept but not used, because someone has since corrected or "
            "completed the frame: "
            f"{', '.join(report.overruled)}. `heal-label review` shows both."
        )
    if report.written_back:
        yield f"Wrote reviewers' corrections into {count(report.written_back, 'task')}."
    if report.retracted:
        yield f"Took back {count(report.retracted, 'label')} whose annotation was deleted."
    if report.deleted:
        yield f"Returned {count(report.deleted, 'frame')} to the pool whose task was deleted."


@describe.register
def _(report: Pushed) -> Iterator[str]:
    if report.pulled != Pulled():
        yield from describe(report.pulled)
    if report.without_model and report.pushed:
        yield "There is no model yet, so this batch is spread over the recordings."
    if report.unscored:
        yield f"Passed over {count(report.unscored, 'unscored frame')}. Run `heal-label score`."
    reranked = f" and re-ranked {report.reranked:,}" if report.reranked else ""
    waiting = f"{report.waiting:,} waiting at {report.url}"
    yield f"Pushed {count(report.pushed, 'task')}{reranked}; {waiting}"


@describe.register
def _(report: Trained) -> Iterator[str]:
    length = count(report.epochs, "epoch") if report.epochs else f"{report.minutes:g} min"
    if report.is_resumed:
        yield "Went on with a training that had been interrupted, on the labels that it began with."
    work = f"{count(report.frames, 'frame')} for {length}"
    yield f"Trained round {report.round} on {work}: {report.model}"
    if report.mined_boxes is not None:
        yield f"Some are partly labelled, so a teacher mined {count(report.mined_boxes, 'box')}."
    if report.unmined_classes:
        yield f"It found too few labelled boxes to mine any {', '.join(report.unmined_classes)}."
    if report.objection:
        yield f"It is kept but not used, as its {report.objection}."
    elif report.mean_ap is not None:
        before = "" if report.mean_ap_before is None else f", from {report.mean_ap_before:.1f}"
        yield f"Mean AP on the validation frames: {report.mean_ap:.1f}{before}."


@describe.register
def _(report: Cycled) -> Iterator[str]:
    yield from describe(report.pulled)
    if report.trained:
        yield from describe(report.trained)
    elif not report.problems:
        yield "There was no training to do."
    yield from describe(report.scored) if report.scored else []
    yield from describe(report.pushed)


@describe.register
def _(report: Exported) -> Iterator[str]:
    yield f"Exported {count(report.frames, 'frame')} to {report.folder}"
    if report.partial_left_out:
        yield (
            f"Left out {count(report.partial_left_out, 'partly labelled frame')}, because other "
            "tools would take such labels for complete ones. To export those, use --partial."
        )
    if report.unlabelled_classes:
        yield f"None of them was labelled for {', '.join(report.unlabelled_classes)}."


@describe.register
def _(report: Audited) -> Iterator[str]:
    suspects = [x for x in report.frames if x.cause]
    yield f"Audited {count(len(report.frames), 'label')}; {len(suspects):,} may hold a mistake."
    if report.without_model:
        yield "There is no model yet, so objects without a box were not looked for."
    yield from (f"{x.suspicion:.2f}  {x.name}: {x.cause}" for x in suspects)


@describe.register
def _(report: Renamed) -> Iterator[str]:
    yield f"Renamed {report.old} to {report.new}, in {count(report.boxes, 'labelled box')}."
    yield "Label Studio gets the new name with the next `heal-label push`."


@describe.register
def _(report: BackedUp) -> Iterator[str]:
    yield f"Backed up the workspace, with {count(report.labels, 'label')}, to {report.file}"


@describe.register
def _(report: Restored) -> Iterator[str]:
    yield f"Restored {count(report.labels, 'label')} from {report.file}"
    if report.replaced:
        yield f"The database that it replaces is kept as {report.replaced}"
    yield "To get the work that annotators have done since: heal-label pull"


@describe.register
def _(report: Noted) -> Iterator[str]:
    yield from report.notes

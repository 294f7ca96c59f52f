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
        yield f"Not among the classes, and {fate}: {listed}. Rename one with --map FROM=TO."


@singledispatch
def describe(report: Report) -> Iterator[str]:
    raise NotImplementedError(type(report))


@describe.register
def _(report: Added) -> Iterator[str]:
    known = f"; {report.known:,} known already" if report.known else ""
    yield f"Added {count(report.new, 'frame')}{known}."
    if report.moved:
        yield f"Found in a new place: {count(report.moved, 'frame')}."
    if report.changed:
        yield f"Changed since they were added, so taken as new: {count(report.changed, 'file')}."
    if report.labelled:
        validation = f", {report.validation:,} of them for validation" if report.validation else ""
        yield f"Took in the labels of {count(report.labelled, 'frame')}{validation}."
    if report.partial:
        yield (
            f"Partly labelled, and so never for validation: {count(report.partial, 'frame')}. "
            "`heal-label decide complete` changes that."
        )
    if report.partial_held_out:
        yield (
            f"Held out, and so of no use until complete: {report.partial_held_out:,} of those. To "
            "train on them, add them again with --split train."
        )
    if report.completed:
        yield f"Partial until now, and taken as complete: {count(report.completed, 'frame')}."
    if report.reserved:
        yield f"Reserved for validation: {count(report.reserved, 'frame')}."
    if report.labelled_in_gaps:
        yield (
            f"Too near a validation frame to train on: {count(report.labelled_in_gaps, 'label')}. "
            "To use them anyway, add them again with --split train."
        )
    if report.picked_from_validation:
        yield (
            f"Listed in val.txt, but picked by name and so taken for training: "
            f"{count(report.picked_from_validation, 'frame')}. To change that, add them again with "
            "--split val."
        )
    if report.overruled:
        yield f"Replaced as the newest label: {count(report.overruled, 'label')} from elsewhere."
    yield from _unknown(report.unknown_classes, "kept but not trained on")
    if report.unlabelled_classes:
        yield (
            f"They do not count as labelled for {', '.join(report.unlabelled_classes)}. If they "
            "are, add them again with --map or --labelled-for."
        )
    if report.tilted_boxes:
        yield f"Leaning by more than 5°, and stood upright: {count(report.tilted_boxes, 'box')}."
    for (low, high), number in Counter(report.intensity_ranges.values()).items():
        if (low, high) != (0, 1):
            yield f"Intensity is read as {low:g} to {high:g} in {count(number, 'source')}."
    if report.black:
        yield (
            f"Nearly black on that scale: {count(report.black, 'frame')}. If they are from another "
            "sensor, add them again with a --sequence and an --intensity-range of their own."
        )
    for source, mount in report.mounts.items():
        yield f"Levelled {source} with --mount={','.join(f'{x:g}' for x in mount)}."
    if report.reach_m:
        yield f"The model now sees {report.reach_m} m in each direction."
    if report.recentred:
        yield f"In map coordinates, and centred until export: {count(report.recentred, 'frame')}."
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
        yield f"Set aside: {missing(report.missing)}."
    if report.remaining:
        yield f"Left unscored by this model, and so unranked: {count(report.remaining, 'frame')}."
    elif not (report.scored or report.screened):
        yield "No frame is waiting for a score from the current model."


@describe.register
def _(report: Pulled) -> Iterator[str]:
    yield f"Pulled {count(report.labels, 'label')} with {count(report.boxes, 'box')}."
    if report.adopted:
        yield f"Found {count(report.adopted, 'task')} that the workspace had no record of."
    if report.partial:
        rejected = count(report.rejected_boxes, "box")
        yield f"Partly labelled: {count(report.partial, 'frame')}, with {rejected} rejected."
    if report.unchecked_boxes:
        yield f"The model's, unchecked, and so left out: {count(report.unchecked_boxes, 'box')}."
    if report.doubtful_boxes:
        yield f"Marked as doubtful, with hardly any points: {count(report.doubtful_boxes, 'box')}."
    if report.skipped:
        yield f"Skipped, and open to other annotators: {count(report.skipped, 'task')}."
    if report.given_up:
        yield f"Skipped too often, and out of the queue: {', '.join(report.given_up)}."
    for frame, number in report.disagreements.items():
        yield f"Annotators differ in {count(number, 'box')} of {frame}. The last change counts."
    if report.overruled:
        yield (
            "Kept but not used, as the frame has been corrected or completed since: "
            f"{', '.join(report.overruled)}. `heal-label review` shows both."
        )
    if report.written_back:
        yield f"Updated with a reviewer's label: {count(report.written_back, 'task')}."
    if report.retracted:
        yield f"Taken back, as the annotation was deleted: {count(report.retracted, 'label')}."
    if report.deleted:
        yield f"Deleted in Label Studio, and back in the pool: {count(report.deleted, 'task')}."


@describe.register
def _(report: Pushed) -> Iterator[str]:
    if report.pulled != Pulled():
        yield from describe(report.pulled)
    if report.without_model and report.pushed:
        yield "There is no model yet, so this batch is spread over the recordings."
    if report.unscored:
        yield f"Not considered until `heal-label score` has run: {count(report.unscored, 'frame')}."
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
            f"Left out, as they would pass as complete: {count(report.partial_left_out, 'frame')} "
            "with a partial label. --partial exports those."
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

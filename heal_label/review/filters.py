"""What the list of frames can be filtered by."""

from collections.abc import Sequence

from heal_label.errors import HealLabelError
from heal_label.review.mistakes import Mistake
from heal_label.selection.explanation import Cause
from heal_label.workspace.listing import LABELLED, STATES, Filters


def choices(classes: Sequence[str], is_audit: bool) -> dict[str, Sequence[str]]:
    """By the field of `Filters`."""
    return {
        "state": LABELLED if is_audit else STATES,
        "label": classes,
        "cause": list(Mistake) if is_audit else list(Cause),
    }


def checked_filters(
    classes: Sequence[str],
    is_audit: bool,
    state: str | None,
    label: str | None,
    cause: str | None,
    round_number: int | None,
) -> Filters:
    """In any letter case."""

    def spelt(given: str | None, options: Sequence[str]) -> str | None:
        known = {x.casefold(): str(x) for x in options}
        if given is not None and given.casefold() not in known:
            raise HealLabelError(f"{given!r} is none of: {', '.join(options)}.")
        return given and known[given.casefold()]

    state, label, cause = map(
        spelt, (state, label, cause), choices(classes, is_audit).values(), strict=True
    )
    return Filters(state, label, cause, round_number)

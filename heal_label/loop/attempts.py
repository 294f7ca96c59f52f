"""Working through frames of which some may no longer be readable."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from heal_label.errors import HealLabelError
from heal_label.progress import Progress

_Result = TypeVar("_Result")


def successes(
    attempt: Callable[[str], _Result],
    frame_ids: Sequence[str],
    count: int,
    problems: list[str],
    progress: Progress,
    description: str,
) -> Iterator[_Result]:
    """The results for the first `count` frames that work. Each failure is added to `problems`."""
    remaining = iter(frame_ids)
    for _ in progress(range(min(count, len(frame_ids))), description):
        for frame_id in remaining:
            try:
                yield attempt(frame_id)
                break
            except HealLabelError as problem:
                problems.append(str(problem))

"""Working through frames of which some may no longer be readable."""

from collections.abc import Callable, Iterator, Sequence

from heal_label.errors import HealLabelError
from heal_label.progress import Progress
from heal_label.workspace.records import frames
from heal_label.workspace.store import Store


def successes[Result](
    store: Store,
    attempt: Callable[[str], Result],
    frame_ids: Sequence[str],
    count: int,
    problems: list[str],
    progress: Progress,
    description: str,
) -> Iterator[Result]:
    """The results for the first `count` frames that work. Each failure is added to `problems`."""
    remaining = iter(frame_ids)
    for _ in progress(range(min(count, len(frame_ids))), description):
        for frame_id in remaining:
            try:
                yield attempt(frame_id)
                break
            except HealLabelError as problem:
                note_failure(store, frame_id, problem, problems)


def note_failure(store: Store, frame_id: str, problem: HealLabelError, problems: list[str]) -> None:
    problems.append(str(problem))
    if isinstance(problem, frames.MissingFrameError):
        with store.transaction():
            frames.set_missing(store, frame_id, True)

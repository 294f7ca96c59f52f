"""What `serve` has done lately, for its terminal and its page."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from heal_label.loop.reports import Report, problems_of

_LENGTH = 200
_QUIET_S = 120


@dataclass(frozen=True)
class JournalEntry:
    time_s: float
    text: str
    is_problem: bool


class Journal:
    def __init__(
        self, describe: Callable[[Report], Iterable[str]], show: Callable[[JournalEntry], None]
    ) -> None:
        self._describe, self._show = describe, show
        self._last_met: dict[str, float] = {}
        self.entries: deque[JournalEntry] = deque(maxlen=_LENGTH)

    def add(self, report: Report) -> None:
        """A problem that every poll meets is entered once."""
        now, problems = time.time(), problems_of(report)
        recent = {text: at for text, at in self._last_met.items() if now - at < _QUIET_S}
        self._last_met = recent | dict.fromkeys(problems, now)
        for entry in (
            *(JournalEntry(now, text, False) for text in self._describe(report)),
            *(JournalEntry(now, text, True) for text in problems if text not in recent),
        ):
            self.entries.append(entry)
            self._show(entry)

"""Waiting out a dropped connection, a rate limit or a restart of the server."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

_PAUSES_S = 0.1, 0.5, 1, 2, 4, 8, 15
_NO_NEW_ATTEMPT_AFTER_S = 150
_REPEATABLE = "GET", "PATCH", "DELETE"
_PASSING_STATUSES = 500, 502, 503, 504


class RetryingClient(httpx.Client):
    """Repeats a request only if that is harmless: it was not taken, or twice is as good as once."""

    _has_been_answered = False

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        deadline = time.monotonic() + _NO_NEW_ATTEMPT_AFTER_S
        for attempt, pause_s in enumerate(_PAUSES_S):
            # A server that has never answered is more likely down or misnamed than restarting.
            if attempt and not self._has_been_answered:
                break
            try:
                response = super().send(request, **options)
            except httpx.TransportError as error:
                never_left = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if not (never_left or request.method in _REPEATABLE) or time.monotonic() > deadline:
                    raise
            else:
                has_failed = response.status_code in _PASSING_STATUSES
                self._has_been_answered |= not has_failed
                is_limited = response.status_code == httpx.codes.TOO_MANY_REQUESTS
                may_repeat = is_limited or (has_failed and request.method in _REPEATABLE)
                pause_s = max(pause_s, _retry_after_s(response))
                if not may_repeat or time.monotonic() + pause_s > deadline:
                    return response
            time.sleep(pause_s)
        return super().send(request, **options)


def _retry_after_s(response: httpx.Response) -> float:
    """The header has either seconds or a date."""
    text = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return parsedate_to_datetime(text).timestamp() - time.time()
    return 0

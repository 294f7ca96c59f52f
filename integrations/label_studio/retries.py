"""Waiting out a dropped connection or a restart of the server."""

import time
from typing import Any

import httpx

_PAUSES_S = 0.1, 0.5, 1, 2, 4, 8, 15
_NO_NEW_ATTEMPT_AFTER_S = 150
_REPEATABLE = "GET", "PATCH", "DELETE"
_PASSING_STATUSES = 429, 500, 502, 503, 504


class PatientClient(httpx.Client):
    """Repeats a request only if that is harmless: it never left, or twice is the same as once."""

    _has_been_answered = False

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        deadline = time.monotonic() + _NO_NEW_ATTEMPT_AFTER_S
        # A server that has never answered is more likely down or misnamed than restarting.
        for pause_s in _PAUSES_S if self._has_been_answered else _PAUSES_S[:1]:
            try:
                response = super().send(request, **options)
                if response.status_code not in _PASSING_STATUSES:
                    self._has_been_answered = True
                    return response
                if request.method not in _REPEATABLE or time.monotonic() > deadline:
                    return response
            except httpx.TransportError as error:
                never_left = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if not (never_left or request.method in _REPEATABLE) or time.monotonic() > deadline:
                    raise
            time.sleep(pause_s)
        return super().send(request, **options)

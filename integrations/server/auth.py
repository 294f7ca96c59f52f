"""Who may ask what. It is decided from the headers, before any of a body is read."""

import base64
import hmac
import os
import secrets
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from heal_label.errors import HealLabelError

VARIABLE = "HEAL_LABEL_SECRET"
_MIN_SECRET_LENGTH = 16
_MAX_MESSAGE_BYTES = 2**27
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Secret:
    value: str = field(repr=False)
    place: str

    @staticmethod
    def kept_in(path: Path) -> Secret:
        """Unless the environment has one. It is made at the first call."""
        if VARIABLE in os.environ:
            secret = Secret(os.environ[VARIABLE].strip(), f"${VARIABLE}")
        else:
            path.touch(mode=0o600)
            if not path.stat().st_size:
                path.write_text(secrets.token_urlsafe(24), "utf-8")
            secret = Secret(path.read_text("utf-8-sig").strip(), str(path))
        if len(secret.value) < _MIN_SECRET_LENGTH:
            raise HealLabelError(
                f"The secret in {secret.place} is too easy to guess. Give it "
                f"{_MIN_SECRET_LENGTH} characters or more."
            )
        return secret

    @property
    def for_label_studio(self) -> str:
        """Whoever can change the project can get at this one, so it opens only the ML routes."""
        return hmac.new(self.value.encode(), b"label-studio", "sha256").hexdigest()


@dataclass(frozen=True)
class Authentication:
    secret: Secret
    ml_paths: Collection[str]
    max_upload_bytes: int

    async def __call__(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = self._refusal(request) or await answer(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        path, is_reading = request.scope["path"], request.method in ("GET", "HEAD")
        if is_reading and path == "/health":
            return None
        # A browser that knows the secret sends it along for any page that asks.
        if not is_reading and _is_from_another_site(request):
            return refusal(403, "Another site's page may not post here.")
        accepted = [self.secret.value]
        if path in self.ml_paths:
            accepted.append(self.secret.for_label_studio)
        if not any(hmac.compare_digest(_offered(request), x.encode()) for x in accepted):
            response = refusal(401, "Give the secret, as a password or as a bearer token.")
            response.headers["WWW-Authenticate"] = 'Basic realm="heal-label"'
            return response
        if "transfer-encoding" in request.headers:
            return refusal(411, "Say how large it is, with a Content-Length.")
        limit = self.max_upload_bytes if request.method == "PUT" else _MAX_MESSAGE_BYTES
        if (size := int(request.headers.get("content-length", 0))) > limit:
            return refusal(
                413,
                f"It has {size:,} bytes, and the limit is {limit:,}. Put a larger file into a "
                "watched folder, or raise serve.max_upload_mb.",
            )
        return None


def refusal(status: int, reason: str) -> Response:
    return JSONResponse({"detail": reason}, status)


def _offered(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _is_from_another_site(request: Request) -> bool:
    """Programs send neither header. Browsers send the first only to loopback and over HTTPS."""
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")

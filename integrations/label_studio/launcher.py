"""Runs the Label Studio server with our few changes, in an environment where heal-label is not."""

import gc
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

PERMIT = "backend-url"
"""A file in the server's folder, while `serve` runs."""
LISTENING = "listening"
"""A file there with the port that the server really has."""

_connect, _listen = socket.socket.connect, socket.socket.listen
_dealing, _this_thread = threading.Lock(), threading.local()


def _end_with_parent() -> None:
    os.read(0, 1)  # our input closes when the parent ends, even if it is killed
    os._exit(1)


def _begin_request(environ: dict[str, str], **_: Any) -> None:
    """SQLite has no row locks, so annotators who ask at the same moment would get the same task."""
    path, query = environ["PATH_INFO"], environ.get("QUERY_STRING", "")
    _this_thread.is_importing_tasks = path.endswith("/import")
    if path.rstrip("/").endswith("/next") or "id=next_task" in query:
        _this_thread.is_dealing = _dealing.acquire(timeout=30)


def _end_request(**_: Any) -> None:
    if vars(_this_thread).pop("is_dealing", False):
        _dealing.release()


def _unless_importing_tasks(validate: Callable[..., Any]) -> Callable[..., Any]:
    """There the server only logs what it finds, and that takes a third of the time."""

    def validated(*arguments: Any, **options: Any) -> Any:
        is_needless = getattr(_this_thread, "is_importing_tasks", False)
        return [] if is_needless else validate(*arguments, **options)

    return validated


def _connect_if_allowed(self: socket.socket, address: Any) -> None:
    """The server's own rule against calling private addresses has no exception, so this is ours."""
    if isinstance(address, tuple):
        targets = _resolved(*address[:2])
        is_public = all(ipaddress.ip_address(host).is_global for host, _ in targets)
        if not is_public and not targets <= _permitted():
            raise ConnectionRefusedError("Only `heal-label serve` may be called at such an address")
    _connect(self, address)


def _listen_and_tell(self: socket.socket, *backlog: int) -> None:
    _listen(self, *backlog)
    _own_file(LISTENING).write_text(str(self.getsockname()[1]), "utf-8")


def _own_file(name: str) -> Path:
    return Path(os.environ["LABEL_STUDIO_BASE_DATA_DIR"], name)


def _permitted() -> set[tuple[str, int]]:
    try:
        url = urlsplit(_own_file(PERMIT).read_text("utf-8"))
    except FileNotFoundError:
        return set()
    return _resolved(url.hostname, url.port or url.scheme)


def _resolved(host: str | None, port: int | str) -> set[tuple[Any, Any]]:
    return {(x[4][0], x[4][1]) for x in socket.getaddrinfo(host, port)}


if __name__ == "__main__":
    from django.core import signals
    from label_studio.server import main
    from label_studio_sdk.label_interface.interface import LabelInterface

    LabelInterface.validate_prediction = _unless_importing_tasks(LabelInterface.validate_prediction)  # type: ignore[method-assign]
    gc.set_threshold(50_000)  # by default, an import spends much of its time collecting
    socket.socket.connect = _connect_if_allowed  # type: ignore[assignment, method-assign]
    socket.socket.listen = _listen_and_tell  # type: ignore[assignment, method-assign]
    # Or it would log every poll, and the token of each invitation that is used.
    logging.getLogger("django.server").addFilter(lambda record: record.levelno >= logging.ERROR)
    signals.request_started.connect(_begin_request)
    signals.request_finished.connect(_end_request)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    main()

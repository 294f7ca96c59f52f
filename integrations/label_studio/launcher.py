"""Runs the Label Studio server, in the server's own environment, where heal-label is not."""

import os
import threading
from typing import Any

_dealing, _this_thread = threading.Lock(), threading.local()


def _end_with_parent() -> None:
    os.read(0, 1)  # our input closes when the parent ends, even if it is killed
    os._exit(1)


def _begin_request(environ: dict[str, str], **_: Any) -> None:
    """SQLite has no row locks, so annotators who ask at the same moment would get the same task."""
    path, query = environ["PATH_INFO"], environ.get("QUERY_STRING", "")
    if path.rstrip("/").endswith("/next") or "id=next_task" in query:
        _this_thread.is_dealing = _dealing.acquire(timeout=30)


def _end_request(**_: Any) -> None:
    if vars(_this_thread).pop("is_dealing", False):
        _dealing.release()


if __name__ == "__main__":
    from django.core import signals
    from label_studio.server import main

    signals.request_started.connect(_begin_request)
    signals.request_finished.connect(_end_request)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    main()

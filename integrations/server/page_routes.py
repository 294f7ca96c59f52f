"""The routes for people and their scripts: the page, uploads, and starting a cycle."""

import shutil
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from heal_label.formats.discovery import SUFFIXES
from heal_label.integrations.label_studio.attachment import Attachment
from heal_label.integrations.server.journal import Journal
from heal_label.integrations.server.scheduler_process import SchedulerProcess
from heal_label.loop.status import status
from heal_label.templates import TEMPLATES
from heal_label.workspace import overview, uploads
from heal_label.workspace.store import Store, failures_explained

_QUEUE_ROWS = 100
_SPARE_BYTES = 2**28  # for the labels that are still to come


def routes(
    root: Path,
    worker: SchedulerProcess,
    journal: Journal,
    attachment: Attachment,
    max_upload_bytes: int,
) -> APIRouter:
    router = APIRouter()

    @router.get("/")
    def page() -> FileResponse:
        return FileResponse(TEMPLATES / "server" / "page.html")

    @router.get("/page.js")
    def script() -> FileResponse:
        return FileResponse(TEMPLATES / "server" / "page.js")

    @router.get("/page.css")
    def style() -> FileResponse:
        return FileResponse(TEMPLATES / "server" / "page.css")

    @router.get("/state")
    def state() -> dict[str, Any]:
        store = Store.open(root)
        return {
            "workspace": root.name,
            "project_url": attachment.project_url,
            "status": status(store),
            "queue": overview.queue(store, _QUEUE_ROWS),
            "job": worker.job,
            "has_cycle": worker.has_cycle,
            "journal": list(journal.entries),
            "uploads": {"suffixes": sorted(SUFFIXES), "max_bytes": max_upload_bytes},
        }

    @router.post("/cycle", status_code=202)
    def cycle() -> dict[str, bool]:
        return {"is_new": worker.ask_for_cycle()}

    @router.put("/frames/{path:path}", status_code=201)
    async def upload(path: str, request: Request) -> dict[str, str]:
        sequence, name = uploads.sequence_and_name(path)
        if (
            int(request.headers.get("content-length", 0))
            > shutil.disk_usage(root).free - _SPARE_BYTES
        ):
            raise HTTPException(507, "The workspace's disk is nearly full. Make room on it.")
        with failures_explained(root), uploads.unfinished(root, name) as file:
            with file.open("wb") as stream:
                async for chunk in request.stream():
                    stream.write(chunk)
            columns = Store.open(root).settings.input.columns or None
            place = await run_in_threadpool(uploads.keep, root, file, sequence, columns)
        return {"path": place.relative_to(root).as_posix()}

    return router

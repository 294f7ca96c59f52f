"""The parts of `serve`, put together."""

import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from filelock import FileLock
from starlette.requests import ClientDisconnect

from heal_label.errors import HealLabelError
from heal_label.formats.discovery import absolute
from heal_label.integrations.label_studio.attachment import Attachment
from heal_label.integrations.server import ml_routes, page_routes
from heal_label.integrations.server.auth import Authentication, Secret, refusal
from heal_label.integrations.server.journal import Journal
from heal_label.integrations.server.scheduler_process import SchedulerProcess
from heal_label.loop.reports import Noted
from heal_label.loop.scheduler import ServeOptions
from heal_label.loop.tasks.suggestions import Suggester
from heal_label.workspace import uploads
from heal_label.workspace.store import INBOX, SERVE, Store, make_private

_USUAL_PORT = 9090
_EVERY_NETWORK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_UPKEEP_EVERY_S = 1


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    port: int | None = None
    url: str | None = None
    """How Label Studio reaches us, if not by the other two."""

    def __post_init__(self) -> None:
        if self.url and not self.url.startswith(("http://", "https://")):
            raise HealLabelError(f"--url must start with http:// or https://: {self.url!r}")


class Service(ExitStack):
    """It answers for the length of a `with` block, in which `attend` has to be called in a loop."""

    def __init__(self, root: Path, address: Address, plan: ServeOptions, journal: Journal) -> None:
        super().__init__()
        self._root, self._journal, self._suggester = root, journal, Suggester()
        self._upkeep_at = 0.0
        self._loading: Future[object]
        try:
            self._start(address, plan)
        except BaseException:
            self.close()
            raise

    def attend(self) -> None:
        """Take the worker's news, and keep up with a new model or project."""
        if report := self._worker.next_report(_UPKEEP_EVERY_S):
            self._journal.add(report)
        if time.monotonic() < self._upkeep_at:
            return
        self._upkeep_at = time.monotonic() + _UPKEEP_EVERY_S
        for upkeep in (self._keep_model_loaded, self._keep_attached):
            try:
                upkeep()
            except HealLabelError as problem:
                self._journal.add(Noted(problems=[str(problem)]))

    def _keep_model_loaded(self) -> None:
        if (last := self._loading).done():
            self._loading = self._model_thread.submit(self._load)
            last.result()

    def _keep_attached(self) -> None:
        if self._attachment.keep(Store.open(self._root)):
            self._journal.add(Noted([f"One-click boxes are on at {self._attachment.project_url}"]))

    def _load(self) -> object:
        return self._suggester.load(Store.open(self._root))

    def _start(self, address: Address, plan: ServeOptions) -> None:
        root = self._root
        max_upload_bytes = Store.open(root).settings.serve.max_upload_mb * 10**6
        make_private(root / SERVE)
        try:
            self.enter_context(FileLock(root / SERVE / "running.lock", timeout=0))
        except TimeoutError:
            raise HealLabelError(f"{root} is being served already. Stop that first.") from None
        self.secret = Secret.kept_in(root / SERVE / "secret")
        listener = self.enter_context(_listener(address))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # 40 ms an answer
        host = _EVERY_NETWORK.get(address.host, address.host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"

        (root / INBOX).mkdir(exist_ok=True)
        folders = [uploads.prepare_folder(root), root / INBOX, *map(absolute, plan.folders)]
        self._worker = worker = SchedulerProcess(root, replace(plan, folders=folders))
        self.callback(worker.stop)
        self._attachment = Attachment(root, self.url, address.url, self.secret.for_label_studio)
        self.callback(self._attachment.end)
        self._model_thread = ThreadPoolExecutor(1)
        self.callback(self._model_thread.shutdown, cancel_futures=True)
        self._loading = self._model_thread.submit(self._load)
        app = _app(
            Authentication(self.secret, ml_routes.PATHS, max_upload_bytes),
            ml_routes.routes(root, self._suggester, self._model_thread, worker.ask_for_cycle),
            page_routes.routes(root, worker, self._journal, self._attachment, max_upload_bytes),
        )
        self.enter_context(_answering(app, listener))


def _app(guard: Authentication, *routers: APIRouter) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.middleware("http")(guard)
    for router in routers:
        app.include_router(router)

    @app.exception_handler(HealLabelError)
    @app.exception_handler(ClientDisconnect)
    def explain(_: Request, error: Exception) -> Response:
        return refusal(422, str(error))

    @app.exception_handler(RequestValidationError)
    def name_the_field(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]  # without the input, which may hold credentials
        return refusal(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")

    return app


def _listener(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    if address.port is None:
        with suppress(OSError):
            return socket.create_server((address.host, _USUAL_PORT), family=family)
    try:
        return socket.create_server((address.host, address.port or 0), family=family)
    except OSError as error:
        raise HealLabelError(
            f"Cannot listen there: {error.strerror}. Choose another --host or --port."
        ) from error


@contextmanager
def _answering(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()

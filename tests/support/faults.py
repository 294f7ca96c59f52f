"""Ways to make things go wrong: a server to kill, a proxy before it, and commands to kill."""

import http.client
import itertools
import multiprocessing
import os
import re
import signal
import sqlite3
import sys
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from heal_label.cli.main import main
from heal_label.integrations.label_studio import server

REFUSED, CRASHED = 1, 70
IMPORT, ANY_CHANGE = "return_task_ids", "^(POST|PATCH|DELETE)"

# Forked from a process that has done the imports, so that a kill lands in the work itself.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "heal_label.detection.pv_rcnn.detector",
        "heal_label.integrations.label_studio.connection",
        "label_studio_sdk.projects.client",
        "torch._dynamo",
        *(f"heal_label.loop.{x}" for x in ("init", "ingest.add", "tasks.push", "rounds.train")),
    ]
)


class Studio(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._restarting = folder, threading.Lock()
        self._start(port=None)

    def restart(self):
        with self._restarting:
            self._server.process.kill()
            self.close()
            self._start(self.login.port)

    def wait_for_restart(self):
        time.sleep(0.1)  # one may be about to begin
        with self._restarting:
            pass

    def _start(self, port):
        self._server = self.enter_context(server.started(self.folder, port))
        self._server.wait_until_ready()
        self.login = self._server.login


class Proxy(ThreadingHTTPServer):
    """Passes requests on to a port of this machine, except the one that a fault is set for."""

    daemon_threads = False  # so that closing waits for requests that are held back

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.fired, self._fault = [], 0, None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def set_fault(self, fault, pattern="", after=0, times=1):
        """`fault(relay)` takes over the matching requests, once `after` of them have passed."""
        self._fault = fault and (fault, re.compile(pattern).search, itertools.count(-after), times)

    def fault_for(self, line):
        self.requests.append(line)
        if self._fault and self._fault[1](line) and 0 <= next(self._fault[2]) < self._fault[3]:
            self.fired += 1
            return self._fault[0]
        return None


class _Relay(BaseHTTPRequestHandler):
    def handle_one_request(self):
        self.raw_requestline = self.rfile.readline()
        if self.raw_requestline and self.parse_request():
            size = int(self.headers.get("Content-Length", 0))
            self.body = self.rfile.read(size)
            with suppress(OSError, http.client.HTTPException):
                if len(self.body) == size:
                    (self.server.fault_for(self.requestline) or passed_on)(self)

    def forward(self):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.port)
        upstream.request(self.command, self.path, self.body, dict(self.headers))
        response = upstream.getresponse()
        return response.status, response.getheader("Content-Type", ""), response.read()

    def answer(self, status, kind, content, share=1.0):
        head = (
            f"HTTP/1.0 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {len(content)}\r\n\r\n"
        )
        self.wfile.write(head.encode() + content[: int(share * len(content))])

    def hang_up(self):
        self.server.shutdown_request(self.connection)


def passed_on(relay):
    relay.answer(*relay.forward())


def dropped(relay):
    relay.hang_up()


def dropped_once_accepted(relay):
    relay.forward()


def answered_in_part(relay):
    relay.answer(*relay.forward(), share=0.5)


def timed_out_once_accepted(relay):
    """As a gateway says when it has given up waiting."""
    relay.forward()
    relay.answer(504, "text/html", b"<h1>Gateway Timeout</h1>")


def accepted_late(wait):
    def fault(relay):
        relay.hang_up()
        wait()
        relay.forward()

    return fault


def meanwhile(action, delay_s):
    """Does something while the server works on the request."""

    def fault(relay):
        (timer := threading.Timer(delay_s, action)).start()
        try:
            passed_on(relay)
        finally:
            with suppress(OSError):
                relay.hang_up()
            timer.join()

    return fault


def start(*arguments, environment=(), killed_at_write=None):
    """A command in a process of its own. It can kill itself just before one of its writes."""
    words = list(map(str, arguments))
    process = _PROCESSES.Process(target=_run, args=(words, dict(environment), killed_at_write))
    process.start()
    return process


def status_of(process, killed_after_s=None):
    process.join(killed_after_s)
    process.kill()
    process.join()
    assert process.exitcode in (0, REFUSED, -signal.SIGKILL), "a command crashed"
    return process.exitcode


def _run(words, environment, killed_at_write):
    os.environ.update(environment)
    writes, connect = itertools.count(), sqlite3.connect

    def before_write():
        if next(writes) == killed_at_write:
            os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(60)

    def on_event(event, details):
        is_write = event == "os.rename" or (
            event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        )
        if is_write and str(details[0]).startswith(words[1]):
            before_write()

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(lambda sql: sql.startswith("COMMIT") and before_write())
        return db

    sqlite3.connect = traced
    sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    sys.addaudithook(on_event)
    try:
        main(words)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(CRASHED)

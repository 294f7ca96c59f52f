"""A `Worker` on this machine.

It is no process of `multiprocessing`, which would run the user's script again if that has no guard
for `__main__`, and would outlive a parent that is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil

from heal_label.workers.worker_pool import WorkerLostError

# On Windows, writing to a closed pipe is a plain OSError.
_LINE_CLOSED = OSError, EOFError, pickle.UnpicklingError
_DYING_S = 5


class Process:
    def __init__(self, make: Callable[[], object], threads: int) -> None:
        limits = dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], str(threads))
        imports = os.pathsep.join(sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid())],
            env=os.environ | limits | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": imports},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C is for the parent, which then stops it. Windows has its own way to say so.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._line = ThreadPoolExecutor(1)
        self.ready: Future[None] = self._line.submit(self._ask, make)

    def call(self, method: str, *arguments: object) -> Future[Any]:
        return self._line.submit(self._ask, (method, arguments))

    def kill(self) -> None:
        """With its children, since the `python` that was started may be only a launcher."""
        family: list[psutil.Process] = []
        if self._process.poll() is None:  # or its id may be another's by now
            with suppress(psutil.Error):
                family = psutil.Process(self._process.pid).children(recursive=True)
        self._process.kill()
        for child in family:
            with suppress(psutil.Error):
                child.kill()

    def stop(self) -> None:
        self.kill()
        self._line.shutdown(cancel_futures=True)
        with suppress(OSError), self._process:
            pass

    def _ask(self, request: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        try:
            pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            reply = pickle.load(replies)
        except _LINE_CLOSED:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_DYING_S)
            self.kill()  # it is still alive if its reply was garbled
            raise WorkerLostError(
                f"A worker's process has ended with status {self._process.wait()}, perhaps for "
                "lack of memory. Use fewer; running this again goes on from what is stored."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def _serve() -> None:
    replies, resident = os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)  # or what a library prints would get among the replies
    with suppress(*_LINE_CLOSED):
        while request := pickle.load(sys.stdin.buffer):
            try:
                if resident is None:
                    resident, reply = request(), None
                else:
                    reply = getattr(resident, request[0])(*request[1])
            except Exception as error:
                error.add_note(traceback.format_exc())
                reply = error
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()


def _end_with(owner_id: int) -> None:
    """The owner need not be the parent: in a Windows venv, a launcher stands between them."""
    with suppress(psutil.NoSuchProcess):
        owner = psutil.Process(owner_id)
        while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=[int(sys.argv[1])], daemon=True).start()
    _serve()

"""A workspace's own Label Studio: on loopback by default, closed to sign-up, with telemetry off."""

import json
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import httpx
from filelock import FileLock

from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio import launcher
from heal_label.integrations.label_studio.installation import install
from heal_label.workspace.store import LABEL_STUDIO, SERVED, make_private

FOLDER = LABEL_STUDIO
_LOCK, _LOGIN = "running.lock", "login.json"
_HOST, _EVERY_NETWORK, _USUAL_PORT = "127.0.0.1", "0.0.0.0", 8080
_START_TIMEOUT_S = 600
_PASSED_ON = "PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "SYSTEMROOT", "USERPROFILE", "APPDATA"


@dataclass(frozen=True)
class Login:
    port: int
    email: str
    password: str = field(repr=False)
    token: str = field(repr=False)
    is_shared: bool = False
    """It listens on every network, not only to this machine."""

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"

    @staticmethod
    def of(workspace: Path) -> Login | None:
        path = workspace / FOLDER / _LOGIN
        return Login(**json.loads(path.read_text("utf-8"))) if path.is_file() else None

    def save(self, workspace: Path) -> None:
        partial = workspace / FOLDER / "login.partial"
        partial.touch(mode=0o600)
        partial.write_text(json.dumps(asdict(self)), "utf-8")
        partial.replace(partial.with_name(_LOGIN))


@dataclass(frozen=True)
class Server:
    login: Login
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def login_file(self) -> Path:
        return self.log.with_name(_LOGIN)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            if (port := _real_port(self.log.parent)) not in (None, self.login.port):
                raise HealLabelError(
                    f"Another program took port {self.login.port} while Label Studio was starting. "
                    "Run this again."
                )
            with suppress(httpx.HTTPError):
                health = f"{self.login.url}/health"
                if port and httpx.get(health, timeout=30, trust_env=False).is_success:
                    return
            time.sleep(0.25)
        raise HealLabelError(f"Label Studio did not start. See {self.log} for why.")

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise HealLabelError(f"Label Studio has stopped. See {self.log} for why.")


def is_running(workspace: Path) -> bool:
    if not (workspace / FOLDER).is_dir():  # the lock would make it, open to other users
        return False
    try:
        with FileLock(workspace / FOLDER / _LOCK, timeout=0):
            return False
    except TimeoutError:
        return True


def is_listening(workspace: Path, login: Login) -> bool:
    return is_running(workspace) and _real_port(workspace / FOLDER) == login.port


@contextmanager
def started(
    workspace: Path,
    port: int | None = None,
    is_shared: bool = False,
    announce: Callable[[str], object] = lambda message: None,
) -> Iterator[Server]:
    """Run the server for the length of a `with` block. Its first start takes half a minute."""
    folder = workspace / FOLDER
    make_private(folder)
    if is_running(workspace):
        raise HealLabelError(
            f"The Label Studio of {workspace} is running already. Use that one, or stop it first."
        )
    with FileLock(folder / _LOCK), (folder / "server.log").open("wb") as log:
        (folder / launcher.LISTENING).unlink(missing_ok=True)
        python = install(announce)
        announce("Starting Label Studio.")
        login = Login.of(workspace) or Login(
            _USUAL_PORT, "admin@heal-label.local", secrets.token_urlsafe(12), secrets.token_hex(20)
        )
        host = _EVERY_NETWORK if is_shared else _HOST
        login = replace(login, port=_free_port(host, port, login.port), is_shared=is_shared)
        login.save(workspace)
        options = ["--no-browser", "--enable-legacy-api-token", "--internal-host", host]
        process = subprocess.Popen(
            [str(python), "-P", launcher.__file__, "start", *options, "--port", str(login.port)],
            env=_environment(workspace, login),
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )
        try:
            yield Server(login, process, Path(log.name))
        finally:
            process.terminate()
            process.communicate()


def _real_port(folder: Path) -> int | None:
    with suppress(FileNotFoundError, ValueError):
        return int((folder / launcher.LISTENING).read_text("utf-8"))
    return None


def _free_port(host: str, demanded: int | None, preferred: int) -> int:
    """Checked here, because the server would move to another port without telling us."""
    for port in (preferred, 0) if demanded is None else (demanded,):
        try:
            with socket.create_server((host, port)) as probe:
                return int(probe.getsockname()[1])
        except OSError:
            continue
    raise HealLabelError(f"Port {demanded} is not free. Choose another with --port.")


def _environment(workspace: Path, login: Login) -> dict[str, str]:
    # Not the whole environment: the server obeys names as common as HOST, PORT and DEBUG.
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
        "LABEL_STUDIO_BASE_DATA_DIR": str(workspace / FOLDER),
        "LABEL_STUDIO_USERNAME": login.email,
        "LABEL_STUDIO_PASSWORD": login.password,
        "LABEL_STUDIO_USER_TOKEN": login.token,
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "ML_BLOCK_LOCAL_IP": "false",  # the launcher blocks all of them but ours
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(workspace / SERVED),
        "COLLECT_ANALYTICS": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LATEST_VERSION_CHECK": "false",
        "FEATURE_FLAGS_OFFLINE": "true",
    }

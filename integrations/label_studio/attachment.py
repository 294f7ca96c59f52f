"""Making `serve` the ML backend of the workspace's project."""

import time
from pathlib import Path
from urllib.parse import urlsplit

from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio import launcher, server
from heal_label.integrations.label_studio.client import Client
from heal_label.integrations.label_studio.connection import connect
from heal_label.workspace.store import Store

_TITLE = "heal-label"
_THIS_MACHINE = "127.0.0.1", "localhost", "::1"
_RETRY_AFTER_S = 30


class Attachment:
    def __init__(self, root: Path, own_url: str, told_url: str | None, password: str) -> None:
        """`told_url` is how Label Studio reaches us, if not by `own_url`."""
        self._root, self._password = root, password
        self._url, self._is_told = (told_url or own_url).rstrip("/"), bool(told_url)
        self._permit = root / server.FOLDER / launcher.PERMIT
        self._attached_to: object = None
        self._retry_at = 0.0
        self.project_url: str | None = None

    def keep(self, store: Store) -> bool:
        """Attach once there is a project, and again if it is replaced. Returns whether it did."""
        project = store.state.project
        if project is None or project == self._attached_to or time.monotonic() < self._retry_at:
            return False
        self._retry_at = time.monotonic() + _RETRY_AFTER_S
        tool = connect(self._root)
        self.project_url = tool.open_project(project)
        if self._permit.parent.is_dir():
            self._permit.write_text(self._url, "utf-8")
        try:
            self._attach(tool.client, project["id"])
        except HealLabelError as error:
            raise HealLabelError(
                f"One-click boxes and Start Training are off, and all else works. {error}"
            ) from error
        self._attached_to, self._retry_at = project, 0
        return True

    def end(self) -> None:
        """Whatever has our port next must not be sent the owner's token."""
        self._permit.unlink(missing_ok=True)

    def _attach(self, client: Client, project_id: int) -> None:
        if not self._is_told and urlsplit(client.url).hostname not in _THIS_MACHINE:
            raise HealLabelError(
                "Label Studio is on another machine. Say with --host and --url how it reaches this."
            )
        of_project = {"project": project_id}
        backend = of_project | {"title": _TITLE, "url": self._url, "is_interactive": True}
        backend |= {"auth_method": "BASIC_AUTH", "basic_auth_user": _TITLE}
        backend |= {"basic_auth_pass": self._password}

        def ours() -> int | None:
            listed = client.json("GET", "api/ml/", params=of_project)
            return next((x["id"] for x in listed if x["title"] == _TITLE), None)

        if ours() is None:
            # The answer is 403 if the server refuses its own webhook to us, but it keeps the rest.
            client.request("POST", "api/ml/", json=backend)
        if not (id_ := ours()) or client.request("PATCH", f"api/ml/{id_}", json=backend).is_error:
            raise HealLabelError(
                f"Label Studio cannot or will not call {self._url}. Correct --url; for an address "
                "on a private network, that server needs ML_BLOCK_LOCAL_IP=false."
            )
        # That webhook has no password, and would only hold up each Submit.
        for hook in client.json("GET", "api/webhooks/", params=of_project):
            if hook["url"] == f"{self._url}/webhook":
                client.request("DELETE", f"api/webhooks/{hook['id']}/")

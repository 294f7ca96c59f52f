"""Which Label Studio a workspace talks to."""

import os
import socket
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio.client import Client
from heal_label.integrations.label_studio.server import Login, is_listening, is_running
from heal_label.integrations.label_studio.tool import LabelStudioTool


def connect(workspace: Path) -> LabelStudioTool:
    """The server that the environment names, or else the workspace's own."""
    url, token = os.environ.get("LABEL_STUDIO_URL"), os.environ.get("LABEL_STUDIO_API_KEY")
    if (own := Login.of(workspace)) and _is_meant(own):
        return connect_to_own(workspace, own)
    if not url or not token:
        raise HealLabelError(
            "Set LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY to name your Label Studio, or run "
            "`heal-label studio` for a local one."
        )
    return LabelStudioTool(Client(url, token))


def needs_local_server(workspace: Path) -> bool:
    """The environment names no other, and it is not running."""
    return _is_meant(Login.of(workspace)) and not is_running(workspace)


def _is_meant(own: Login | None) -> bool:
    url = os.environ.get("LABEL_STUDIO_URL", "").rstrip("/")
    return not url or bool(own and url == own.url)


def connect_to_own(workspace: Path, login: Login) -> LabelStudioTool:
    if not is_listening(workspace, login):  # whatever has its port now must not get the token
        raise HealLabelError(
            "This workspace's Label Studio is not running. Start it with `heal-label studio`, "
            "then run this again."
        )
    return LabelStudioTool(Client(login.url, login.token, use_proxies=False), workspace)


def invitation(workspace: Path, host: str | None, is_new: bool) -> str:
    """A link by which anyone can sign up at the workspace's server. A new one ends the old."""
    if not (login := Login.of(workspace)):
        raise HealLabelError(
            "Only a local Label Studio invites. Start it with `heal-label studio`."
        )
    client = connect_to_own(workspace, login).client
    reply = (
        client.json("POST", "api/invite/reset-token")
        if is_new
        else client.json("GET", "api/invite")
    )
    host = host or (socket.gethostname() if login.is_shared else urlsplit(login.url).hostname)
    return f"http://{host}:{login.port}/user/signup/?{urlencode({'token': reply['token']})}"

"""The Label Studio server in an environment of its own, since its pins clash with ours."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from heal_label.errors import HealLabelError
from heal_label.templates import TEMPLATES

VERSION = "1.23.2"
REQUIREMENTS = TEMPLATES / "label_studio_server" / "requirements.txt"
_INVENTORY = "inventory.json"


def install(announce: Callable[[str], object]) -> Path:
    """Install the server for this user, unless it is there and intact. Returns its Python."""
    name = f"label-studio-{VERSION}-{sys.implementation.cache_tag}"
    environment = user_cache_path("heal-label", ensure_exists=True) / name
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with FileLock(environment.with_name("install.lock")):
        if not is_intact(environment):
            occasion = "again, as its files have changed" if environment.exists() else "(1 GB)"
            announce(f"Installing Label Studio {VERSION} {occasion}.")
            _uv("venv", "--quiet", "--clear", "--force", "--python", sys.executable, environment)
            _uv("pip", "sync", "--python", python, REQUIREMENTS)
            write_inventory(environment)
    return python


def write_inventory(environment: Path) -> None:
    """List every file with its size. That of a link is its target's, so Python itself counts."""
    sizes = {
        os.path.relpath(folder / name, environment): (folder / name).stat().st_size
        for folder, _, names in environment.walk()
        if folder.name != "__pycache__"
        for name in names
    }
    inventory = {"requirements": REQUIREMENTS.read_text("utf-8"), "sizes": sizes}
    (environment / _INVENTORY).write_text(json.dumps(inventory), "utf-8")


def is_intact(environment: Path) -> bool:
    """Whether it has today's requirements, and no cache cleaner or upgrade has touched it."""
    try:
        inventory = json.loads((environment / _INVENTORY).read_text("utf-8"))
        return inventory["requirements"] == REQUIREMENTS.read_text("utf-8") and all(
            (environment / name).stat().st_size == size for name, size in inventory["sizes"].items()
        )
    except OSError, ValueError:
        return False


def _uv(*arguments: str | Path) -> None:
    """uv shows its own progress. Without its cache, a damaged file cannot come back from there."""
    command = [find_uv_bin(), "--no-cache", *arguments]
    # Not in the current folder, whose project may have settings for uv.
    if subprocess.run(command, cwd=REQUIREMENTS.parent, check=False).returncode:
        raise HealLabelError(
            "Installing Label Studio failed, for the reason above. Check the network and the free "
            "disk space, then run this again."
        )


if __name__ == "__main__":
    install(print)

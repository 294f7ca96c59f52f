"""The Label Studio server in an environment of its own, since it pins NumPy and the SDK."""

import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from heal_label.errors import HealLabelError

VERSION = "1.23.2"


def is_installed() -> bool:
    return (_environment() / "installed").exists()


def install() -> Path:
    """Install it for this user, unless that is done already. Returns its Python."""
    environment = _environment()
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    environment.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(environment.parent / "install.lock"):
        if not is_installed():
            log = environment.parent / "install.log"
            with log.open("wb") as output:
                for command in (
                    [sys.executable, "-m", "venv", "--clear", str(environment)],
                    [str(programs / "python"), "-m", "pip", "install", f"label-studio=={VERSION}"],
                ):
                    if subprocess.run(
                        command, stdout=output, stderr=output, check=False
                    ).returncode:
                        raise HealLabelError(f"Installing Label Studio failed. See {log} for why.")
            (environment / "installed").touch()
    return programs / "python"


def _environment() -> Path:
    return user_cache_path("heal-label") / f"label-studio-{VERSION}"


if __name__ == "__main__":
    install()

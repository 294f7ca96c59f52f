"""`demo --auto`, from a built wheel, outside the checkout and on the newest Python."""

import re
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from uv import find_uv_bin

from heal_label.integrations.label_studio.server import Login
from tests.support.machine import missing

CHECKOUT = Path(__file__).parents[2]
NEWEST_PYTHON = "3.15"


def test_the_wheel_plays_two_rounds(tmp_path):
    unwanted = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "heal-label-demo")
    source = shutil.copytree(CHECKOUT, tmp_path / "source", ignore=unwanted)
    subprocess.run([sys.executable, "-m", "build", "--wheel", source], check=True)
    (wheel,) = (source / "dist").iterdir()
    folders = {x.partition("/")[0] for x in zipfile.ZipFile(wheel).namelist()}
    assert [x for x in folders if not x.endswith(".dist-info")] == ["heal_label"]

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    if run(find_uv_bin(), "venv", "--python", NEWEST_PYTHON, "venv").returncode:
        missing(f"no Python {NEWEST_PYTHON}")
    installed = run(find_uv_bin(), "pip", "install", "--python", "venv", wheel)
    assert installed.returncode == 0, installed.stderr
    demo = run(tmp_path / "venv/bin/heal-label", "demo", "--auto")
    shutil.rmtree(tmp_path / "venv")  # 7 GB
    assert demo.returncode == 0, demo.stderr
    assert "Trained round 2 on 24 frames" in demo.stdout
    table = re.findall(r"^(?:Car|Pedestrian|Cyclist) +(\S+) +(\S+)$", demo.stdout, re.M)
    before, after = np.array(table, float).mean(0)
    assert before > 50
    assert after > before

    folder = tmp_path / "heal-label-demo"
    assert (folder / "label-studio" / "login.json").stat().st_mode & 0o077 == 0
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", Login.of(folder).port)), (
            "the server outlived the demo"
        )

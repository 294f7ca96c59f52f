"""`demo --auto`, from a built wheel, outside the checkout."""

import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np

from heal_label.integrations.label_studio.server import Login

CHECKOUT = Path(__file__).parents[1]


def test_the_wheel_plays_two_rounds(tmp_path):
    unwanted = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "heal-label-demo")
    source = shutil.copytree(CHECKOUT, tmp_path / "source", ignore=unwanted)
    subprocess.run([sys.executable, "-m", "build", "--wheel", source], check=True)
    (wheel,) = (source / "dist").iterdir()
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert [x.name for x in (tmp_path / "site").iterdir() if x.suffix != ".dist-info"] == [
        "heal_label"
    ]

    # -S leaves the editable install's hook unread, so only the dependencies come from here.
    search_path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    demo = subprocess.run(
        [
            sys.executable,
            "-S",
            "-c",
            "from heal_label.cli.main import main; main()",
            "demo",
            "--auto",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        check=False,
    )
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

import os
import runpy
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from hypothesis import settings

import heal_label as hl
from heal_label.cli.main import main
from heal_label.integrations.label_studio.client import Client
from heal_label.synthetic.recording import Recording
from tests.support import faults
from tests.support.machine import missing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Ray stays on the loopback interface, and reports to nobody.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
if "TEST_GPU" not in os.environ:  # most tests count on exact repeats, which a GPU does not give
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process gets all that need the server, so that only one is started."""
    for item in items:
        if "studio_server" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("studio"))
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """No test may reach the workspace or the server of whoever runs it."""
    for name in (
        "HEAL_LABEL_WORKSPACE",
        "LABEL_STUDIO_URL",
        "LABEL_STUDIO_API_KEY",
        "HEAL_LABEL_SECRET",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def reference():
    """The folder of real data and golden vectors."""
    folder = Path(os.environ.get("HEAL_LABEL_REFERENCE", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        missing(f"no reference material at {folder}; set HEAL_LABEL_REFERENCE")
    return folder.resolve()


@pytest.fixture(scope="session")
def kitti(reference):
    return reference / "data" / "kitti"


@pytest.fixture(scope="session")
def zoo(reference):
    """Files as other tools write them."""
    return reference / "data" / "zoo"


@pytest.fixture(scope="session")
def openpcdet_state(reference):
    weights = runpy.run_path(str(reference / "pv_rcnn" / "weights.py"))["state_dict"]()
    return {name: torch.from_numpy(array) for name, array in weights.items()}


@pytest.fixture(scope="session")
def openpcdet_checkpoint(openpcdet_state, tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "pv_rcnn.pth"
    torch.save({"model_state": openpcdet_state, "epoch": 80}, path)
    return path


@pytest.fixture(scope="session")
def gpu():
    """The device on which the GPU's kernels run. Without a GPU, Triton interprets them."""
    if not find_spec("triton"):
        missing("Triton is not installed")
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or missing("no chromium on PATH")


@pytest.fixture
def screen():
    """The name of a virtual display."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        missing("no Xvfb or no xdotool on PATH")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x950x24", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.fixture
def scenes(tmp_path):
    """A KITTI folder of six synthetic frames."""
    recording = Recording(tmp_path / "scenes", series=7, length=6)
    recording.write()
    return recording.folder


@pytest.fixture
def workspace(tmp_path):
    return hl.Workspace.init(tmp_path / "workspace")


@pytest.fixture
def cli(tmp_path):
    """Runs a command on the test's workspace. A traceback fails the test."""

    def run(*arguments, status=0):
        words = ["-w", str(tmp_path / "workspace"), *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def studio_server(tmp_path_factory):
    """A real Label Studio. To the tests' workspaces it is a server that someone else runs."""
    with faults.Studio(tmp_path_factory.mktemp("studio")) as running:
        yield running


@pytest.fixture
def studio(studio_server, monkeypatch):
    login = studio_server.login
    monkeypatch.setenv("LABEL_STUDIO_URL", login.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", login.token)
    return Client(login.url, login.token)

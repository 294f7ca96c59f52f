"""The environment of the local Label Studio, with a small package in the server's place."""

import shutil
import subprocess

import pytest

import heal_label as hl
from heal_label.integrations.label_studio import installation
from tests.support.samples import write


@pytest.fixture
def requirements(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = write(tmp_path / "requirements.txt", "six==1.16.0")
    monkeypatch.setattr(installation, "REQUIREMENTS", path)
    return path


def lose_python(environment, _):
    (environment / "bin/python").unlink()
    (environment / "bin/python").symlink_to(environment / "uninstalled/python")


@pytest.mark.parametrize(
    "harm",
    [
        lose_python,
        lambda environment, _: next(environment.rglob("six.py")).write_text(""),
        lambda environment, _: shutil.rmtree(environment / "lib"),
        lambda environment, _: (environment / "inventory.json").unlink(),
        lambda _, requirements: requirements.write_text("six==1.17.0"),
    ],
    ids=["Python gone", "file emptied", "cleaned", "cut short", "new requirements"],
)
def test_it_is_rebuilt_only_when_it_is_broken_or_outdated(requirements, harm):
    said = []
    python = installation.install(said.append)
    installation.install(said.append)
    assert len(said) == 1
    harm(python.parents[1], requirements)
    installation.install(said.append)
    version = subprocess.check_output([python, "-c", "import six; print(six.__version__)"])
    assert f"six=={version.decode().strip()}" == requirements.read_text()
    assert len(said) == 2


def test_a_failure_is_named(requirements):
    requirements.write_text("six==999")
    with pytest.raises(hl.HealLabelError, match="Installing Label Studio failed"):
        installation.install(print)

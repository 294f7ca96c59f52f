"""The pages in docs/reference, and the descriptions in the code that they are made from."""

import inspect
import re
import runpy
from annotationlib import Format
from pathlib import Path

import pytest

from heal_label.api import Workspace
from heal_label.cli.main import main
from heal_label.workspace.settings import Settings
from heal_label.workspace.settings_file import descriptions, sections

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"
COMMANDS = {"heal-label": main, **main.commands}


def setting_names():
    names = set(Settings.model_fields) - set(sections())
    return names | {f"{name}.{key}" for name, x in sections().items() for key in x.model_fields}


@pytest.mark.parametrize("columns", ["30", "200"])
def test_the_pages_are_what_the_code_gives_in_any_environment(columns, monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", columns)
    monkeypatch.setenv("HEAL_LABEL_WORKSPACE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    generated = runpy.run_path(str(REFERENCE / "generate.py"))["pages"]()
    committed = {x.name: x.read_text("utf-8") for x in REFERENCE.glob("*.md")}
    assert committed == generated, "Run `make docs`."


def test_the_pages_link_to_pages_that_exist():
    for page in REFERENCE.glob("*.md"):
        targets = set(re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")))
        assert not [x for x in targets if not (REFERENCE / x).is_file()], page.name


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_parameters_are_described(name):
    assert COMMANDS[name].help
    for parameter in COMMANDS[name].params:
        assert (parameter.help or "").partition("[default: ")[0], parameter.name
        assert set(re.findall(r"the setting ([\w.]+)", parameter.help)) <= setting_names()


def test_every_setting_is_described():
    assert set(descriptions(Settings)) == set(Settings.model_fields) - set(sections())
    for section in sections().values():
        assert section.__doc__
        assert set(descriptions(section)) == set(section.model_fields)


@pytest.mark.parametrize("name", [x for x in vars(Workspace) if not x.startswith("_")])
def test_a_method_and_its_parameters_are_described(name):
    member = getattr(Workspace, name)
    function = member.fget if isinstance(member, property) else member
    summary, _, arguments = (inspect.getdoc(function) or "").partition("Args:")
    described = ", ".join(re.findall(r"^ {4}\*?(\w[\w, ]*): \S", arguments, re.MULTILINE))
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    assert summary
    assert set(re.findall(r"\w+", described)) == set(parameters) - {"self"}

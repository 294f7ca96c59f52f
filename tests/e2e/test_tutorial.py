"""docs/tutorial.md as a reader follows it, with a stand-in for the annotator."""

import itertools
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import heal_label as hl
from heal_label.integrations.label_studio.connection import connect
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.selection.explanation import Cause
from heal_label.synthetic.recording import Recording

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.M | re.S)


def steps():
    """Each command with what it is said to print."""
    for step in re.split(r"^\$ ", "".join(blocks("console")), flags=re.M)[1:]:
        command, _, printed = step.partition("\n")
        yield shlex.split(command), printed


def machine_free(text):
    """Without what depends on the CPU's rounding or on which port is free."""
    text = re.sub(r"\b(\d+\.\d+|\d{6}|\d+ boxes)\b|(?<=:)\d{4,5}\b", "#", text)
    return re.sub("|".join(Cause), "#", text).strip()


def assert_as_told(printed, told):
    pattern = ".*".join(map(re.escape, machine_free(told).split("...")))
    assert re.fullmatch(pattern, machine_free(printed), re.S), printed


@contextmanager
def second_terminal(command, folder):
    """Yields what the command prints as it starts."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield "".join(itertools.takewhile(lambda x: "Ctrl-C" not in x, process.stdout))
        finally:
            process.terminate()


def label_all_tasks(folder):
    annotator = StandIn(connect(folder).client, hl.Workspace.open(folder).status().project_id)
    scans = Recording(folder.parent / "scans", series=1, length=24, sensor_height_m=2.3)
    for task in annotator.tasks():
        annotator.draw(task, scans.boxes(task["data"]["name"]))


def test_each_command_prints_what_the_tutorial_says(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "make_scans.py").write_text(*blocks("python"))
    folder = tmp_path
    with ExitStack() as terminals:
        for command, told in steps():
            match command:
                case ["cd", name]:
                    folder, printed = folder / name, ""
                case ["heal-label", "studio"]:
                    printed = terminals.enter_context(second_terminal(command, folder))
                case _:
                    if "cycle" in command:
                        label_all_tasks(folder)
                    printed = subprocess.check_output(command, cwd=folder, text=True)
            assert_as_told(printed.replace(str(tmp_path), "~/heal-label-tutorial"), told)
    assert len(list((tmp_path / "labels" / "labels").iterdir())) == 18

"""What the commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from heal_label.cli import terminal, wording
from heal_label.loop.reports import Report, problems_of

if TYPE_CHECKING:
    from heal_label.api import Workspace


def default_from(setting: str) -> str:
    """The end of the help of an option that overrules a setting."""
    return f" [default: the setting {setting}]"


PATH = click.Path(path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
size_option = click.option(
    "-n",
    type=click.IntRange(0),
    help="How many tasks to keep waiting." + default_from("queue.size"),
)
sparse_option = click.option(
    "--sparse",
    type=click.IntRange(0),
    metavar="K",
    help="Ask annotators only about the K worst conflicts of each frame; 0 asks for all of it."
    + default_from("queue.sparse"),
)


def named_folder() -> Path | None:
    """The workspace that -w or the environment names."""
    folder: Path | None = click.get_current_context().find_root().params["workspace"]
    return folder


def open_workspace() -> Workspace:
    from heal_label.api import Workspace  # not needed for --help

    return Workspace.open(named_folder() or Path(), terminal.show_progress)


def show(report: Report, as_json: bool = False) -> None:
    """Print a report. If the step left something out, say what, and end with status 1."""
    if as_json:
        terminal.print_json(report)
    else:
        click.echo("\n".join(wording.describe(report)))
    if problems := problems_of(report):
        terminal.note("\n".join(f"Error: {problem}" for problem in problems))
        click.get_current_context().exit(1)

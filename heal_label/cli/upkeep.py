"""The commands that look after the workspace itself."""

from pathlib import Path

import click

from heal_label.cli.common import PATH, json_option, named_folder, open_workspace, show


@click.command()
@click.argument("out", type=click.Path(), required=False, help="A file or folder to write to.")
@json_option
def backup(out: str | None, as_json: bool) -> None:
    """Back up the database, into the workspace's backups/.

    With OUT, a file or a folder on another disk, the backup also holds the settings, the models
    and the scans of all labelled frames.
    """
    show(open_workspace().backup(out), as_json)


@click.command()
@click.argument("file", type=PATH, required=False, help="A backup. [default: the newest sound one]")
@json_option
def restore(file: Path | None, as_json: bool) -> None:
    """Go back to the newest backup, or to FILE.

    The database that it replaces is kept in backups/.
    """
    from heal_label.api import Workspace

    show(Workspace.restore(named_folder() or Path(), file), as_json)


@click.command()
@click.argument("old", help="The name that the class has now.")
@click.argument("new", help="Its new name, which no other class may have.")
@json_option
def rename_class(old: str, new: str, as_json: bool) -> None:
    """Rename a class in the settings, the labels, the models and the tasks."""
    from heal_label.api import Workspace
    from heal_label.workspace.store import Store

    # The settings may have been given the new name already, which any other command refuses.
    store = Store.open(named_folder() or Path(), checks_classes=False)
    show(Workspace(store).rename_class(old, new), as_json)

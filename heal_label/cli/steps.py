"""The commands that change a workspace."""

from pathlib import Path

import click

from heal_label.cli import wording
from heal_label.cli.common import json_option, named_folder, open_workspace, show

_PATH = click.Path(path_type=Path)
_SETTING = " [default: from heal-label.toml]"

_size = click.option("-n", type=click.IntRange(0), help="How many tasks should wait." + _SETTING)
_epochs = click.option(
    "--epochs", type=click.IntRange(1), help="Passes over the labels." + _SETTING
)
_max_frames = click.option(
    "--max-frames", type=click.IntRange(0), help="Score at most this many frames of the pool."
)
_max_seconds = click.option(
    "--max-seconds", type=click.FloatRange(0), help="Stop scoring the pool after this long."
)


@click.command()
@click.option(
    "--preset",
    metavar="kitti|kitti-small",
    help="The full PV-RCNN, or one sized for a CPU that has starter weights. "
    "[default: kitti-small, or kitti with a .pth]",
)
@click.option("--classes", metavar="A,B", help="What to label. [default: Car,Pedestrian,Cyclist]")
@click.option("--checkpoint", type=_PATH, help="An OpenPCDet .pth or a heal-label .safetensors.")
def init(preset: str | None, classes: str | None, checkpoint: Path | None) -> None:
    """Make a workspace."""
    from heal_label.api import Workspace

    names = None if classes is None else [name.strip() for name in classes.split(",")]
    workspace = Workspace.init(named_folder() or Path(), preset, names, checkpoint)
    status = workspace.status()
    click.echo(f"Made a workspace in {workspace.root}")
    if status.second_view:
        click.echo(f"HeAL's second view is {wording.second_view(status.second_view)}.")
    else:
        click.echo("It has no model yet: the first will be trained on your first labels.")
    if status.untrained_classes:
        click.echo(
            f"The model cannot find {', '.join(status.untrained_classes)} until it is trained."
        )
    click.echo(status.next)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option("--labelled", is_flag=True, help="Take the KITTI labels that lie beside the scans.")
@click.option("--split", type=click.Choice(["train", "val"]), help="[default: train]")
@click.option("--ids", type=_PATH, help="A file that lists the names to take, one a line.")
@click.option("--sequence", help="The recording that they belong to. [default: their folder]")
@json_option
def add(
    paths: tuple[Path, ...],
    labelled: bool,
    split: str | None,
    ids: Path | None,
    sequence: str | None,
    as_json: bool,
) -> None:
    """Add .bin scans, folders of them, or KITTI folders."""
    workspace = open_workspace()
    show(workspace.add(*paths, labelled=labelled, split=split, ids=ids, sequence=sequence), as_json)


@click.command()
@_max_frames
@_max_seconds
@json_option
def score(max_frames: int | None, max_seconds: float | None, as_json: bool) -> None:
    """Score the frames that the current model has not scored."""
    show(open_workspace().score(max_frames, max_seconds), as_json)


@click.command()
@_size
@click.option(
    "--new-project", is_flag=True, help="Leave the project and its open tasks for a new one."
)
@json_option
def push(n: int | None, new_project: bool, as_json: bool) -> None:
    """Top up the queue in Label Studio, and put it in order."""
    show(open_workspace().push(n, new_project), as_json)


@click.command()
@json_option
def pull(as_json: bool) -> None:
    """Bring finished tasks back as 3D labels."""
    show(open_workspace().pull(), as_json)


@click.command()
@_epochs
@json_option
def train(epochs: int | None, as_json: bool) -> None:
    """Train the next model on all training labels."""
    show(open_workspace().train(epochs), as_json)


@click.command()
@_size
@_epochs
@_max_frames
@_max_seconds
@json_option
def cycle(
    n: int | None,
    epochs: int | None,
    max_frames: int | None,
    max_seconds: float | None,
    as_json: bool,
) -> None:
    """Pull, train, rescore and push."""
    show(open_workspace().cycle(n, epochs, max_frames, max_seconds), as_json)


@click.command()
@click.option("--format", "format_name", required=True, type=click.Choice(["openpcdet"]))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@json_option
def export(format_name: str, out: Path, as_json: bool) -> None:
    """Write the labelled frames to the folder OUT."""
    show(open_workspace().export(out, format_name), as_json)

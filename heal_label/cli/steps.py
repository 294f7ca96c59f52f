"""The commands of the loop."""

from pathlib import Path
from typing import Any

import click

from heal_label.cli import wording
from heal_label.cli.common import (
    PATH,
    default_from,
    json_option,
    named_folder,
    open_workspace,
    show,
    size_option,
    sparse_option,
)

_epochs = click.option(
    "--epochs",
    type=click.IntRange(1),
    help="Passes over the training labels." + default_from("training.epochs"),
)
_minutes = click.option("--minutes", type=float, help="Train for this long, instead of --epochs.")
_boxes = click.option(
    "--boxes", type=click.IntRange(0), help="Keep this many predicted boxes waiting, instead of -n."
)
_max_frames = click.option(
    "--max-frames",
    type=click.IntRange(0),
    help="Score at most this many frames of the pool." + default_from("scoring.max_frames"),
)
_max_seconds = click.option(
    "--max-seconds",
    type=click.FloatRange(0),
    help="Stop scoring the pool after this long." + default_from("scoring.max_seconds"),
)


@click.command()
@click.option(
    "--preset",
    metavar="kitti|kitti-small|nuscenes|auto|YAML",
    help="The network. kitti is the full PV-RCNN, and nuscenes is that for nuScenes. kitti-small "
    "is sized for a CPU and has starter weights, and auto fits it to your sensor. Or give the "
    "path of an OpenPCDet YAML. [default: kitti-small, or kitti with a .pth checkpoint]",
)
@click.option("--classes", metavar="A,B", help="The classes to label. [default: the preset's]")
@click.option(
    "--checkpoint",
    type=PATH,
    help="The first model: an OpenPCDet .pth or a heal-label .safetensors file.",
)
@click.option(
    "--backend",
    default="own",
    metavar="own|openpcdet",
    help="What runs the network: heal-label's PV-RCNN, or an installed pcdet. [default: own]",
)
def init(preset: str | None, classes: str | None, checkpoint: Path | None, backend: str) -> None:
    """Make a workspace."""
    from heal_label.api import Workspace
    from heal_label.formats.openpcdet_yaml import is_yaml

    names = None if classes is None else [name.strip() for name in classes.split(",")]
    workspace = Workspace.init(named_folder() or Path(), preset, names, checkpoint, backend=backend)
    status = workspace.status()
    click.echo(f"Made a workspace in {workspace.root}")
    if status.second_view:
        click.echo(f"HeAL's second view is {wording.second_view(status.second_view)}.")
    else:
        click.echo("It has no model yet: the first will be trained on your first labels.")
    if preset and is_yaml(preset):
        click.echo(
            "Training follows heal-label.toml, not the YAML's OPTIMIZATION and DATA_AUGMENTOR."
        )
    if status.untrained_classes:
        click.echo(
            f"The model cannot find {', '.join(status.untrained_classes)} until it is trained."
        )
    click.echo(status.next)


@click.command()
@_max_frames
@_max_seconds
@click.option(
    "--own-model", is_flag=True, help="Go back from imported detections to the current model."
)
@json_option
def score(
    max_frames: int | None, max_seconds: float | None, own_model: bool, as_json: bool
) -> None:
    """Score the frames that the current model has not scored."""
    workspace = open_workspace()
    if own_model:
        workspace.use_own_model()
    show(workspace.score(max_frames, max_seconds), as_json)


@click.command()
@size_option
@_boxes
@sparse_option
@click.option(
    "--new-project",
    is_flag=True,
    help="Start a new Label Studio project, and abandon the old one's open tasks.",
)
@json_option
def push(
    n: int | None, boxes: int | None, sparse: int | None, new_project: bool, as_json: bool
) -> None:
    """Top up the queue in Label Studio, and put it in order."""
    show(open_workspace().push(n, new_project, boxes, sparse), as_json)


@click.command()
@json_option
def pull(as_json: bool) -> None:
    """Store the tasks that annotators have finished as 3D labels."""
    show(open_workspace().pull(), as_json)


@click.command()
@_epochs
@_minutes
@click.option(
    "--restart/--fine-tune",
    default=None,
    help="Begin with the workspace's first model, or with the current one."
    + default_from("training.restart"),
)
@click.option(
    "--bank",
    type=PATH,
    help="A file of extra objects to paste into training frames." + default_from("training.bank"),
)
@json_option
def train(
    epochs: int | None,
    minutes: float | None,
    restart: bool | None,
    bank: Path | None,
    as_json: bool,
) -> None:
    """Train the next model on all training labels."""
    show(open_workspace().train(epochs, minutes, restart, bank), as_json)


@click.command()
@size_option
@_boxes
@sparse_option
@_epochs
@_minutes
@_max_frames
@_max_seconds
@json_option
def cycle(as_json: bool, **options: Any) -> None:
    """Run one round: pull, train if there are new labels, rescore and push."""
    show(open_workspace().cycle(**options), as_json)

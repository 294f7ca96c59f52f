"""The commands that take files in and give files out."""

from pathlib import Path
from typing import Any

import click

from heal_label.cli.common import PATH, json_option, open_workspace, show
from heal_label.formats.labels.names import READABLE, WRITABLE

_OUT = click.argument("out", type=click.Path(file_okay=False, path_type=Path))
_SPLIT = click.Choice(["train", "val"])
_SECOND_VIEWS = "half-turn", "mirror"


def _numbers(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"give numbers with commas between them, not {text!r}") from None


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def _pairs(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    pairs = [pair.partition("=") for text in texts for pair in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("give FROM=TO")
    return {old.strip(): new.strip() for old, _, new in pairs}


_class_map = click.option(
    "--map", "class_map", multiple=True, callback=_pairs, metavar="FROM=TO", help="Rename a class."
)
_label_format = click.option(
    "--label-format",
    type=click.Choice(list(READABLE), case_sensitive=False),
    metavar="NAME",
    help=f"One of {', '.join(READABLE)}. [default: told from the files]",
)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--labelled", is_flag=True, help="Take the labels that lie with the scans.")
@click.option("--partial", is_flag=True, help="Any number of objects may lack a label.")
@click.option("--labels", type=PATH, help="Take the labels from this file or folder.")
@_label_format
@_class_map
@click.option(
    "--labelled-for", callback=_names, metavar="A,B", help="The classes that were labelled."
)
@click.option("--all-round", is_flag=True, help="Do not confine frames to their camera's view.")
@click.option(
    "--split", type=_SPLIT, help="[default: as ImageSets say, or train but for a few reserved]"
)
@click.option("--ids", type=PATH, help="A file that lists the names to take, one a line.")
@click.option(
    "--sequence", help="The recording that they belong to. [default: their folder or bag]"
)
@click.option(
    "--stride", type=click.IntRange(1), default=1, metavar="N", help="Take every Nth frame."
)
@click.option("--topic", help="That of the clouds in a bag that has several.")
@click.option("--columns", type=int, help="Values a point in a .bin. [default: told from the file]")
@click.option(
    "--intensity-range",
    callback=_numbers,
    metavar="LOW,HIGH",
    help="What stands for darkest and brightest. [default: told from the first frames]",
)
@click.option(
    "--mount",
    callback=_numbers,
    metavar="X,Y,Z[,ROLL,PITCH,YAW]",
    help="Turn the points, in degrees, then shift them, in metres.",
)
@json_option
def add(paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Add point clouds, bags, folders, zip files or globs.

    \b
    heal-label add drive-1 'drive-2/**/*.pcd' upload.zip
    heal-label add run.mcap --stride 10 --mount 0,0,0.4
    heal-label add kitti --labelled --map Van=Car
    """
    show(open_workspace().add(*paths, **options), as_json)


@click.command()
@click.option("--format", required=True, type=click.Choice(WRITABLE, case_sensitive=False))
@_OUT
@click.option(
    "--predictions", is_flag=True, help="Write the unlabelled frames, with the model's boxes."
)
@click.option("--partial", is_flag=True, help="Write the partly labelled frames, and no others.")
@click.option("--split", type=_SPLIT, help="Write only this split; with --predictions, all of it.")
@click.option(
    "--coordinates",
    type=click.Choice(["source", "workspace"]),
    default="source",
    help="Those of the files that were added, or those after the mount. [default: source]",
)
@_class_map
@json_option
def export(out: Path, as_json: bool, **options: Any) -> None:
    """Write the labelled frames to the folder OUT."""
    show(open_workspace().export(out, **options), as_json)


@click.command()
@_OUT
@click.option("--second-view", required=True, type=click.Choice(_SECOND_VIEWS))
@json_option
def export_views(out: Path, second_view: str, as_json: bool) -> None:
    """Write both views of the pool, for another detector.

    Take half-turn for a detector that sees all round, and mirror for one that sees only ahead.
    """
    show(open_workspace().export_views(out, second_view), as_json)


@click.command()
@click.argument("first", type=PATH)
@click.argument("second", type=PATH)
@click.option(
    "--second-view",
    required=True,
    type=click.Choice([*_SECOND_VIEWS, "aligned"]),
    help="As it was exported, or aligned if you have turned its boxes back.",
)
@_label_format
@_class_map
@json_option
def import_detections(as_json: bool, **options: Any) -> None:
    """Score by another detector's boxes of both views."""
    show(open_workspace().import_detections(**options), as_json)

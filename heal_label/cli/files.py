"""The commands that take files in and give files out."""

from pathlib import Path
from typing import Any

import click

from heal_label.cli.common import PATH, json_option, open_workspace, show
from heal_label.formats.labels.names import READABLE, WRITABLE

_OUT = click.argument(
    "out", type=click.Path(file_okay=False, path_type=Path), help="The folder to write."
)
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
    "--map",
    "class_map",
    multiple=True,
    callback=_pairs,
    metavar="FROM=TO",
    help="Change a class name in the label files. It may be repeated.",
)
_label_format = click.option(
    "--label-format",
    type=click.Choice(list(READABLE), case_sensitive=False),
    metavar="NAME",
    help=f"The label files' format: {', '.join(READABLE)}. [default: detected]",
)


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=PATH, help="Where the scans are."
)
@click.option("--labelled", is_flag=True, help="Also read the labels that lie beside the scans.")
@click.option("--partial", is_flag=True, help="The labels may lack boxes for some objects.")
@click.option("--labels", type=PATH, help="Read the labels from this file or folder.")
@_label_format
@_class_map
@click.option(
    "--labelled-for",
    callback=_names,
    metavar="A,B",
    help="The classes that the annotators were asked for. [default: inferred from the labels]",
)
@click.option(
    "--all-round", is_flag=True, help="Use whole scans, not only what KITTI's camera sees."
)
@click.option(
    "--split",
    type=_SPLIT,
    help="Use the frames for training or for validation. "
    "[default: what ImageSets/ says, or else train, with a few reserved for validation]",
)
@click.option("--ids", type=PATH, help="Add only the frames named in this file, one on each line.")
@click.option(
    "--sequence", help="The name of the frames' recording. [default: their folder or bag]"
)
@click.option(
    "--stride",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Add only every Nth frame of each folder or bag.",
)
@click.option("--topic", help="The ROS topic to read, if a bag has clouds on several.")
@click.option(
    "--columns",
    type=int,
    help="The number of values for each point in a .bin file. [default: the setting input.columns]",
)
@click.option(
    "--intensity-range",
    callback=_numbers,
    metavar="LOW,HIGH",
    help="The darkest and the brightest intensity in the files. "
    "[default: the setting input.intensity_range]",
)
@click.option(
    "--mount",
    callback=_numbers,
    metavar="X,Y,Z[,ROLL,PITCH,YAW]",
    help="The sensor's pose, in metres and degrees. The points are turned, then shifted, by it. "
    "[default: the setting input.mount]",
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
@click.option(
    "--format",
    required=True,
    type=click.Choice(WRITABLE, case_sensitive=False),
    help="The label format to write.",
)
@_OUT
@click.option(
    "--predictions", is_flag=True, help="Write the unlabelled frames, with the model's boxes."
)
@click.option("--partial", is_flag=True, help="Write only the partly labelled frames.")
@click.option(
    "--split",
    type=_SPLIT,
    help="Write only this split. With --predictions, that includes its labelled frames.",
)
@click.option(
    "--coordinates",
    type=click.Choice(["source", "workspace"]),
    default="source",
    help="Write points and boxes as the added files had them, or with the mount applied. "
    "[default: source]",
)
@_class_map
@json_option
def export(out: Path, as_json: bool, **options: Any) -> None:
    """Write the labelled frames to the folder OUT."""
    show(open_workspace().export(out, **options), as_json)


@click.command()
@_OUT
@click.option(
    "--second-view",
    required=True,
    type=click.Choice(_SECOND_VIEWS),
    help="How each scan is changed to make its second view.",
)
@json_option
def export_views(out: Path, second_view: str, as_json: bool) -> None:
    """Write both views of the pool, for another detector.

    Take half-turn for a detector that sees all round, and mirror for one that sees only ahead.
    """
    show(open_workspace().export_views(out, second_view), as_json)


@click.command()
@click.argument("first", type=PATH, help="The folder or file with the first view's boxes.")
@click.argument("second", type=PATH, help="The folder or file with the second view's boxes.")
@click.option(
    "--second-view",
    required=True,
    type=click.Choice([*_SECOND_VIEWS, "aligned"]),
    help="What `export-views` was given, or aligned if you have moved the boxes back yourself.",
)
@_label_format
@_class_map
@json_option
def import_detections(as_json: bool, **options: Any) -> None:
    """Score the frames by the boxes that another detector found in both views."""
    show(open_workspace().import_detections(**options), as_json)

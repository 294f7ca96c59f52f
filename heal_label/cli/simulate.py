"""The commands that show whether the labelling pays."""

from pathlib import Path
from typing import Any

import click

from heal_label.cli import terminal, wording
from heal_label.cli.common import (
    PATH,
    default_from,
    json_option,
    named_folder,
    open_workspace,
    sparse_option,
)

_COUNT = click.IntRange(1)


@click.command()
@click.option(
    "--strategies",
    metavar="A,B",
    help="The strategies or schedules to compare, such as random,heal+,kecor:300:heal.",
)
@click.option("--rounds", type=_COUNT, help="The number of rounds in each run. [default: 5]")
@click.option("-n", type=_COUNT, help="The frames to label in each round. [default: 20]")
@click.option(
    "--boxes", type=_COUNT, help="The predicted boxes to label in each round, instead of -n."
)
@sparse_option
@click.option(
    "--seeds",
    type=_COUNT,
    help="Run each strategy with this many seeds, counting up from the workspace's. [default: 1]",
)
@click.option(
    "--epochs",
    type=_COUNT,
    help="Passes over the labels in each round." + default_from("training.epochs"),
)
@click.option(
    "--steps",
    type=_COUNT,
    help="Train this many steps instead of --epochs, so that every round costs the same.",
)
@click.option(
    "--restart/--fine-tune",
    default=None,
    help="Train each round from the first model, or from the latest."
    + default_from("training.restart"),
)
@click.option(
    "--random-start/--own-start",
    default=None,
    help="Give all strategies one random first batch, or let each choose. [default: --own-start]",
)
@click.option(
    "--pool",
    type=_COUNT,
    help="Choose among only this many frames, drawn anew for each seed. [default: all]",
)
@click.option("--jobs", type=_COUNT, help="How many runs work at the same time. [default: 1]")
@click.option(
    "--protocol",
    type=(click.Choice(["paper", "table-1", "nuscenes"]), PATH),
    metavar="paper|table-1|nuscenes DATA",
    help="Run one of the HeAL paper's experiments on the data set in the folder DATA.",
)
@json_option
def simulate(protocol: tuple[str, Path] | None, as_json: bool, **options: Any) -> None:
    """Compare strategies on frames that are already labelled.

    It replays the loop, and hides each frame's label until a strategy chooses that frame.
    """
    from heal_label.cli.protocols import Protocol
    from heal_label.simulation.summary import stages

    options = {name: value for name, value in options.items() if value is not None}
    if protocol:
        chosen = Protocol.named(protocol[0])
        workspace = chosen.workspace(named_folder() or Path(), protocol[1], terminal.show_progress)
        options = chosen.simulate | ({"epochs": None} if "steps" in options else {}) | options
    elif "strategies" in options:
        workspace = open_workspace()
    else:
        raise click.UsageError("Name the --strategies to compare, such as random,heal+.")
    curves = workspace.simulate(**options)
    for strategy, point in ((x, y) for x, points in curves.items() for y in points if y.problem):
        terminal.note(f"{strategy}, seed {point.seed}, round {point.round}: {point.problem}")
    if as_json:
        terminal.print_json(curves)
        return
    has_kitti = any(x.kitti for points in curves.values() for x in points)
    rows = [
        [
            strategy,
            f"{x.points[0].round}",
            f"{x.frames:,.0f}",
            f"{x.boxes:,.0f}",
            str(x),
            *([" / ".join(map(wording.percent, x.kitti))] if has_kitti else []),
        ]
        for strategy, points in curves.items()
        for x in stages(points)
    ]
    kitti = ["KITTI 3D: easy / moderate / hard"] if has_kitti else []
    terminal.print_table(["Strategy", "Round", "Frames", "Boxes", "Mean AP", *kitti], rows)


@click.command()
@click.argument(
    "out",
    type=PATH,
    required=False,
    help="The .html file to write. [default: report.html in the workspace]",
)
def report(out: Path | None) -> None:
    """Write one HTML page on the rounds so far, and on the last simulation."""
    click.echo(f"Wrote {open_workspace().report(out)}")

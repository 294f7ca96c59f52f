"""The commands that show whether the labelling pays."""

from pathlib import Path
from typing import Any

import click

from heal_label.cli import terminal, wording
from heal_label.cli.common import (
    FROM_SETTINGS,
    PATH,
    json_option,
    named_folder,
    open_workspace,
    sparse_option,
)

_COUNT = click.IntRange(1)


@click.command()
@click.option("--strategies", metavar="A,B", help="Such as random,heal+,kecor:300:heal.")
@click.option("--rounds", type=_COUNT, help="[default: 5]")
@click.option("-n", type=_COUNT, help="Frames a round. [default: 20]")
@click.option("--boxes", type=_COUNT, help="Predicted boxes a round, in place of -n.")
@sparse_option
@click.option("--seeds", type=_COUNT, help="How many, from the workspace's seed on. [default: 1]")
@click.option("--epochs", type=_COUNT, help="Passes over the labels a round." + FROM_SETTINGS)
@click.option("--steps", type=_COUNT, help="In place of --epochs: the same cost in every round.")
@click.option(
    "--restart/--fine-tune",
    default=None,
    help="Train each round from the first model." + FROM_SETTINGS,
)
@click.option("--random-start/--own-start", default=None, help="Draw the first batch at random.")
@click.option("--pool", type=_COUNT, help="Choose among so many frames, drawn for each seed.")
@click.option("--jobs", type=_COUNT, help="Runs side by side. [default: 1]")
@click.option(
    "--protocol",
    type=(click.Choice(["paper", "table-1", "nuscenes"]), PATH),
    metavar="paper|table-1|nuscenes DATA",
    help="One of the HeAL paper's experiments, on the data set in this folder.",
)
@json_option
def simulate(protocol: tuple[str, Path] | None, as_json: bool, **options: Any) -> None:
    """Replay the loop on the labelled frames, with their labels hidden until they are chosen."""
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
@click.argument("out", type=PATH, required=False)
def report(out: Path | None) -> None:
    """Write one HTML page on the rounds so far, and on the last simulation."""
    click.echo(f"Wrote {open_workspace().report(out)}")

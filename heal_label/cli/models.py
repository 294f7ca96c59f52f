"""The commands that judge, list and choose models."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from heal_label.cli import terminal, wording
from heal_label.cli.common import PATH, json_option, open_workspace

_SPACES = "bev", "3d"
_round = click.option(
    "--round",
    "round_number",
    type=int,
    help="Use the model of this round. [default: the current model]",
)


@click.command()
@_round
@json_option
def evaluate(round_number: int | None, as_json: bool) -> None:
    """Measure a model's average precision (AP) on the validation frames."""
    results = open_workspace().evaluate(round_number)
    if as_json:
        terminal.print_json(results)
        return
    columns = [(space, iou) for space in _SPACES for iou in next(iter(results.values()))[space]]

    def row(name: str, table: Any, shown: Callable[[Any], str] = wording.percent) -> list[str]:
        return [name, *(shown(table[space][iou]) for space, iou in columns)]

    rows = []
    for label, result in results.items():
        rows.append(row(f"{label}, {wording.count(result['boxes'], 'box')}", result))
        if result["boxes"]:
            rows.append(
                row("  95% interval", result["interval"], lambda x: "{:.0f}-{:.0f}".format(*x))
            )
            rows += [row(f"  {name} m", table) for name, table in result["by_range"].items()]
    terminal.print_table(["AP, %", *(f"{space.upper()} {iou}" for space, iou in columns)], rows)


@click.command()
@json_option
def models(as_json: bool) -> None:
    """List each round's model, with its mean AP on the validation frames."""
    listed = open_workspace().models()
    if as_json:
        terminal.print_json(listed)
        return
    rows = [
        [
            str(x.round),
            f"{x.frames:,}",
            f"{wording.percent(x.metrics.mean_ap)} on {x.metrics.frames:,}" if x.metrics else "-",
            x.origin,
            "current" if x.is_current else f"not promoted: {x.objection}" if x.objection else "",
        ]
        for x in listed
    ]
    terminal.print_table(["Round", "Frames", "Mean AP", "From", ""], rows)


@click.command()
@click.argument(
    "round_number",
    metavar="[ROUND]",
    type=int,
    required=False,
    help="A round that `models` lists. [default: the last promoted one before the current]",
)
def rollback(round_number: int | None) -> None:
    """Go back to the previous model, or switch to that of any ROUND."""
    model = open_workspace().rollback(round_number)
    click.echo(
        f"The current model is round {model.round}. `heal-label push` ranks the queue by it."
    )


@click.command()
@click.argument("out", type=PATH, help="The file to write. It must not exist yet.")
@_round
def export_model(out: Path, round_number: int | None) -> None:
    """Write a model as a checkpoint for OpenPCDet.

    It is for OpenPCDet's pv_rcnn.yaml, or for the YAML that `init` was given.
    """
    changes = open_workspace().export_model(out, round_number)
    click.echo(f"Exported {out}{'. Change the YAML to match:' if changes else ''}")
    for name, value in changes.items():
        click.echo(f"  {name} = {json.dumps(value)}")

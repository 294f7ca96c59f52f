"""The commands that only report."""

import click

from heal_label.cli import terminal, wording
from heal_label.cli.common import json_option, open_workspace

_QUEUE_ROWS = 20


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show where things stand, and what to do next."""
    status = open_workspace().status()
    if as_json:
        terminal.print_json(status)
        return
    frames = ", ".join(f"{number:,} {state}" for state, number in status.frames.items())
    validation = (
        f" ({status.validation_frames:,} for validation)" if status.validation_frames else ""
    )
    click.echo(f"Frames   {frames}{validation}")
    if status.partial_frames:
        click.echo(f"Partial  {wording.count(status.partial_frames, 'frame')}, partly labelled")
    if status.missing_frames:
        click.echo(f"Missing  {wording.missing(status.missing_frames)}")
    if status.skipped_frames:
        click.echo(f"Skipped  {', '.join(status.skipped_frames)}")
    if status.excluded_frames:
        click.echo(f"Excluded {wording.count(status.excluded_frames, 'frame')}, by a reviewer")
    if status.second_view:
        view = wording.second_view(status.second_view)
        click.echo(f"Model    {status.model} (round {status.round}); the second view is {view}")
    else:
        click.echo("Model    none yet")
    if status.model or status.detections:
        by = f", by the detections in {status.detections}" if status.detections else ""
        click.echo(f"Scored   {status.scored:,} of {status.to_score:,}{by}")
    click.echo(f"Strategy {status.strategy}")
    click.echo(f"Project  {status.project_id or 'none yet'}")
    click.echo(f"Next     {status.next}")


@click.command()
@click.option(
    "-n",
    type=click.IntRange(1),
    help=f"How many frames to list. [default: {_QUEUE_ROWS}, or all with --json]",
)
@json_option
def queue(n: int | None, as_json: bool) -> None:
    """List the unlabelled frames, most urgent first."""
    workspace = open_workspace()
    if as_json:
        terminal.print_json([vars(entry) for entry in workspace.queue(n)])
        return
    rows = [
        [
            x.name,
            "-" if x.score is None else f"{x.score:.3f}",
            x.state if x.split == "train" else f"{x.state} ({x.split})",
            str(x.task_id or "-"),
            x.cause or "-",
        ]
        for x in workspace.queue(n or _QUEUE_ROWS)
    ]
    terminal.print_table(["Frame", "Score", "State", "Task", "Main cause"], rows)


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the disk, the device, the server, and whether the scans suit the model."""
    diagnosis = open_workspace().doctor()
    if as_json:
        terminal.print_json(diagnosis)
    else:
        for check in diagnosis.checks:
            click.echo(f"{'ok' if check.is_fine else 'PROBLEM':<9}{check.subject}: {check.finding}")
    click.get_current_context().exit(not all(check.is_fine for check in diagnosis.checks))

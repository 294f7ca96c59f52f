"""The commands of a reviewer."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from heal_label.cli import terminal, wording
from heal_label.cli.common import PATH, json_option, open_workspace, show
from heal_label.errors import HealLabelError

if TYPE_CHECKING:
    from heal_label.workspace.listing import Filters

_PICTURES = ".png", ".jpg", ".jpeg"


@click.command()
@click.argument("frame", required=False, help="The name or id of a frame to open.")
@click.option("--audit", is_flag=True, help="Rank the labelled frames by likely mistakes.")
@click.option("--state", help="List only frames in this state, such as pool, queued or labelled.")
@click.option("--class", "label", help="List only frames with an object of this class.")
@click.option(
    "--cause",
    help="List only frames whose main conflict or mistake is this, such as shifted or floats.",
)
@click.option(
    "--round",
    "round_number",
    type=click.IntRange(0, 10_000),
    help="List only frames of this round.",
)
@click.option(
    "--screenshot",
    type=PATH,
    metavar="PNG",
    help="Write a picture to this file instead of opening a window.",
)
@click.option(
    "--list", "as_list", is_flag=True, help="With --audit: print it instead of opening a window."
)
@json_option
def review(
    frame: str | None,
    audit: bool,
    state: str | None,
    label: str | None,
    cause: str | None,
    round_number: int | None,
    screenshot: Path | None,
    as_list: bool,
    as_json: bool,
) -> None:
    """Open the 3D viewer, with the most uncertain frames first."""
    from heal_label.integrations.viewer import requirements
    from heal_label.review.filters import checked_filters

    workspace, is_printed = open_workspace(), as_list or as_json
    if is_printed and (frame or screenshot or not audit):
        raise click.UsageError("--list and --json go with --audit alone. See also `queue`.")
    if screenshot and screenshot.suffix.lower() not in _PICTURES:
        raise click.UsageError(f"{screenshot} must end in {' or '.join(_PICTURES)}.")
    if is_printed:
        show(workspace.audit(state, label, cause, round_number), as_json)
        return
    filters = checked_filters(workspace.classes, audit, state, label, cause, round_number)
    requirements.require(needs_display=screenshot is None)
    for problem in workspace.audit().problems if audit else []:
        terminal.note(f"Left out: {problem}")
    _open(workspace.root, filters, audit, frame, screenshot)


def _open(
    root: Path, filters: Filters, is_audit: bool, frame: str | None, screenshot: Path | None
) -> None:
    from heal_label.api import Workspace
    from heal_label.integrations.viewer import requirements
    from heal_label.integrations.viewer.controls import Controls
    from heal_label.integrations.viewer.gui import window
    from heal_label.integrations.viewer.gui.screenshot import save_screenshot
    from heal_label.integrations.viewer.scene.display import Display
    from heal_label.integrations.viewer.session import Session

    session = Session(root, lambda: Workspace.open(root).pull(), filters, is_audit, frame)
    controls = Controls(session, Display(is_audit))
    try:
        if screenshot and session.case.problem:
            raise HealLabelError(session.case.problem)
        with requirements.renderer_silenced():
            save_screenshot(controls, screenshot) if screenshot else window.run(controls)
    finally:
        if news := session.close():
            terminal.note(news)
    if screenshot:
        click.echo(f"Wrote {session.case.frame.name} to {screenshot}")


@click.command()
@click.argument(
    "decision",
    type=click.Choice(["first", "never", "accept", "back", "none", "partial", "complete"]),
    help="What to do with the frames.",
)
@click.argument("frames", metavar="FRAME...", nargs=-1, required=True, help="Their names or ids.")
@click.option("--note", default="", help="With `back`: what the annotator should fix.")
def decide(decision: str, frames: tuple[str, ...], note: str) -> None:
    """Record a reviewer's decision about frames, without the viewer.

    `first` sends them ahead of all others, and `never` excludes them. `accept` makes their boxes
    the label, and `back` returns them to the annotators. `none` undoes a decision. `partial` and
    `complete` say whether their labels may lack some objects.
    """
    workspace = open_workspace()
    for frame in frames:
        workspace.decide(frame, decision, note)
    click.echo(f"Noted for {wording.count(len(frames), 'frame')}. The next push acts on it.")

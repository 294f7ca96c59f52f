"""What `demo` does."""

from pathlib import Path

import click

from heal_label.api import Workspace
from heal_label.cli import terminal, wording
from heal_label.cli.common import show
from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio.connection import connect_to_own
from heal_label.integrations.label_studio.server import Server
from heal_label.integrations.label_studio.stand_in import StandIn
from heal_label.synthetic.recording import Recording
from heal_label.synthetic.street import VAN_ROOF_M
from heal_label.workspace import settings

_SCENES = "demo-scenes"
_POOL_FRAMES, _VALIDATION_FRAMES, BATCH = 60, 40, 12
_ROUNDS, _EPOCHS = 2, 4


def claim(root: Path) -> None:
    """Synthetic frames and stand-in labels must never reach a real workspace."""
    if root.exists() and any(root.iterdir()) and not (root / _SCENES).is_dir():
        raise HealLabelError(f"{root} is in use for something else. Name a new folder with -w.")
    (root / _SCENES).mkdir(parents=True, exist_ok=True)


def fill_queue(root: Path, server: Server) -> tuple[Workspace, str]:
    """Works while the server starts, and goes on where an earlier demo stopped."""
    begin = Workspace.open if (root / settings.FILE_NAME).exists() else Workspace.init
    workspace = begin(root, progress=terminal.show_progress)
    pool, validation = _recordings(root)
    pool.write(terminal.show_progress)
    validation.write(terminal.show_progress)
    show(workspace.add(pool.folder))
    show(workspace.add(validation.folder, labelled=True, split="val"))
    show(workspace.score())
    server.wait_until_ready()
    workspace.tool = connect_to_own(root, server.login)
    show(pushed := workspace.push(BATCH))
    return workspace, pushed.url


def play_rounds(workspace: Workspace, server: Server) -> None:
    before, pool = workspace.evaluate(), _recordings(workspace.root)[0]
    project_id = workspace.status().project_id
    assert project_id is not None
    annotator = StandIn(connect_to_own(workspace.root, server.login).client, project_id)
    for number in range(1, _ROUNDS + 1):
        click.echo(f"\nRound {number} of {_ROUNDS}: a stand-in submits the scenes' true boxes.")
        for task in annotator.tasks():
            annotator.draw(task, pool.boxes(task["data"]["name"]))
        show(workspace.cycle(BATCH, _EPOCHS))
    after = workspace.evaluate()

    click.echo(
        f"\n3D AP at IoU 0.5, in percent, on {_VALIDATION_FRAMES} synthetic validation frames:"
    )
    rows = [[x, *(wording.percent(ap[x]["3d"]["0.5"]) for ap in (before, after))] for x in before]
    terminal.print_table(["Class", "Before", "After"], rows)


def _recordings(root: Path) -> tuple[Recording, Recording]:
    # The starter weights know a sensor on a car, so one on a van leaves something to learn.
    return (
        Recording(root / _SCENES / "pool", 1, _POOL_FRAMES, VAN_ROOF_M),
        Recording(root / _SCENES / "validation", 2, _VALIDATION_FRAMES, VAN_ROOF_M),
    )

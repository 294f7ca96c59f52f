"""The `heal-label` program."""

from pathlib import Path
from typing import Any

import click

from heal_label.cli import files, kitti, models, review, simulate, status, steps, studio, upkeep
from heal_label.errors import HealLabelError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the work

    def invoke(self, ctx: click.Context) -> Any:
        from heal_label.workspace.store import any_failure_explained  # --help does without

        try:
            with any_failure_explained():
                return super().invoke(ctx)
        except HealLabelError as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[
        studio.demo,
        steps.init,
        files.add,
        studio.serve,
        studio.studio,
        studio.invite,
        steps.cycle,
        steps.score,
        steps.push,
        steps.pull,
        steps.train,
        review.review,
        review.decide,
        status.status,
        status.queue,
        status.doctor,
        models.evaluate,
        simulate.report,
        simulate.simulate,
        kitti.evaluate_kitti,
        models.models,
        models.rollback,
        files.export,
        models.export_model,
        files.export_views,
        files.import_detections,
        upkeep.rename_class,
        upkeep.backup,
        upkeep.restore,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-w",
    "--workspace",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="HEAL_LABEL_WORKSPACE",
    metavar="DIR",
    help="The workspace's folder. [default: $HEAL_LABEL_WORKSPACE, or the current folder]",
)
@click.version_option(package_name="heal-label")
def main(workspace: Path | None) -> None:
    """Active learning for LiDAR: label only the frames that teach the model most.

    \b
    heal-label init
    heal-label add path/to/scans
    heal-label serve      # Label Studio, uploads, and a new model after each batch of labels

    Or step by step: `studio` in one terminal, and `cycle` after each batch in another.
    """

"""The command for KITTI's benchmark, which needs no workspace."""

from pathlib import Path

import click

from heal_label.cli import terminal
from heal_label.cli.common import PATH, json_option

_HEADER = "AP, %", "", "R40 easy", "moderate", "hard", "R11 easy", "moderate", "hard"
_BLANKS = (
    "-: no label counts at this difficulty (by its 2D height, occlusion and truncation), "
    "or, for AOS, a detection has an alpha of -10."
)


@click.command("evaluate-kitti")
@click.argument("label_dir", type=PATH, help="The folder of true labels, such as label_2.")
@click.argument("result_dir", type=PATH, help="The folder of the detector's results.")
@click.option(
    "--ids",
    type=PATH,
    metavar="FILE",
    help="The frames to evaluate, one on each line. [default: all in LABEL_DIR]",
)
@json_option
def evaluate_kitti(label_dir: Path, result_dir: Path, ids: Path | None, as_json: bool) -> None:
    """Give KITTI's official AP for a folder of result files.

    Each frame needs a file in both folders. A result is a KITTI label with a score at its end,
    and an empty file means no detections.

    \b
    heal-label evaluate-kitti training/label_2 results --ids ImageSets/val.txt
    """
    from heal_label.evaluation import kitti_protocol  # not needed for --help

    results = kitti_protocol.evaluate_kitti(label_dir, result_dir, ids)
    if as_json:
        terminal.print_json(results)
        return
    rows = [
        [label, name.upper(), *("-" if x is None else f"{x:.2f}" for x in ap["R40"] + ap["R11"])]
        for label, measures in results.items()
        for name, ap in measures.items()
    ]
    terminal.print_table(_HEADER, rows)
    if any("-" in row for row in rows):
        terminal.note(_BLANKS)

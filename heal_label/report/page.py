"""The page, with every picture in it."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from heal_label.errors import HealLabelError
from heal_label.formats.files import replacing
from heal_label.loop import detectors
from heal_label.loop.score import compare_views
from heal_label.rendering.bev import Scan
from heal_label.rendering.conflict import draw_conflict
from heal_label.report import facts, plots
from heal_label.selection.explanation import MIN_SHARE, Conflict
from heal_label.simulation.plan import FOLDER, LATEST_FACT, Curves, read_curves
from heal_label.simulation.summary import Stage, stages
from heal_label.templates import TEMPLATES
from heal_label.workspace import frames, labels, overview, scores, tasks
from heal_label.workspace.overview import QueueEntry
from heal_label.workspace.store import Store

_PICTURES, _CONFLICTS = 6, 3


def write_report(store: Store, path: Path) -> None:
    classes, judged = store.settings.classes, facts.rounds_so_far(store)
    own: Curves = {"This workspace": [point for point, _ in judged]} if judged else {}
    latest = store.fact(LATEST_FACT)
    simulated = read_curves(store.root / FOLDER / latest) if latest else {}
    final = {name: stages(points)[-1] for name, points in simulated.items()}
    counts = {
        "Training labels": labels.box_counts(store, labels.current_ids(store, "train")),
        "Validation labels": labels.box_counts(store, labels.current_ids(store, "val")),
        "Predicted in the queue": tasks.waiting_box_counts(store),
    }
    balance = {name: x.tolist() for name, x in counts.items() if x.any()}
    chosen = {name: [x.boxes_of(y) for y in classes] for name, x in final.items()}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("report.html").render(
        name=store.root.name,
        status=overview.status(store),
        classes=classes,
        own=_section(own, classes),
        validation_sizes=sorted({size for _, size in judged}),
        simulated=_section(simulated, classes),
        balance=balance and _svg(plots.class_balance(balance, classes)),
        chosen=chosen and _svg(plots.class_balance(chosen, classes)),
        work=facts.work_by_round(store),
        uncertain=_most_uncertain(store),
    )
    with replacing(path) as file:
        file.write_text(page, "utf-8")


def _section(curves: Curves, classes: Sequence[str]) -> dict[str, object] | None:
    if not curves:
        return None
    steps = {name: stages(points) for name, points in curves.items()}
    return {
        "curves": _svg(plots.learning_curves(curves)),
        "by_class": _svg(plots.curves_by_class(curves, classes)),
        "stages": steps,
        "verdicts": {name: _verdict(x) for name, x in steps.items()},
    }


def _verdict(steps: Sequence[Stage]) -> str:
    return facts.verdict([x.frames for x in steps], [x.map for x in steps], steps[-1].spread)


def _most_uncertain(store: Store) -> list[tuple[QueueEntry, str, list[Conflict]]]:
    shown = []
    for entry in (x for x in overview.queue(store, _PICTURES) if x.score is not None):
        frame = frames.get(store, entry.frame)
        region = frame.region_within(detectors.region(store))
        with suppress(HealLabelError):  # `status` tells of files that have gone
            scan = Scan.of(frames.load_points_within(store, frame, region), region)
            heal = compare_views(*scores.detections(store, frame.id), scan.points, store.settings)
            conflicts = [x for x in heal.conflicts[:_CONFLICTS] if x.share >= MIN_SHARE]
            draw_conflict(scan, heal.mixtures, conflicts).save(
                file := io.BytesIO(), "JPEG", quality=85
            )
            shown.append((entry, _address(file, "jpeg"), conflicts))
    return shown


def _svg(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="svg")
    return _address(file, "svg+xml")


def _address(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"

"""The page, with every picture in it."""

import base64
import html
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from heal_label.errors import HealLabelError
from heal_label.formats.destination import head_of
from heal_label.formats.files import replacing
from heal_label.loop import detectors
from heal_label.loop.scoring.choosing import signature_of
from heal_label.loop.scoring.frame_scoring import compare_views
from heal_label.loop.status import status
from heal_label.rendering.bev import Scan
from heal_label.rendering.conflict import draw_conflict
from heal_label.report import facts, plots
from heal_label.selection.batch import Batch
from heal_label.selection.explanation import Conflict
from heal_label.simulation.plan import FOLDER, Curves, read_curves
from heal_label.simulation.summary import RoundSummary, stages
from heal_label.templates import TEMPLATES
from heal_label.workspace.records import evidence, exports, frames, labels, scores, tasks
from heal_label.workspace.store import Store

_PICTURES, _CANDIDATES, _CONFLICTS = 6, 300, 3


def write_report(store: Store, path: Path) -> None:
    workspace_id = exports.workspace_id(store)
    _require_replaceable(store, path, workspace_id)
    classes, judged = store.settings.classes, facts.rounds_so_far(store)
    own: Curves = {"This workspace": [point for point, _ in judged]} if judged else {}
    latest = store.state.latest_simulation
    simulated = read_curves(store.root / FOLDER / latest) if latest else {}
    final = _at_a_common_round(simulated)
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
        workspace_id=workspace_id,
        status=status(store),
        classes=classes,
        own=_section(own, classes),
        own_verdict=facts.own_verdict(store),
        final=final,
        validation_sizes=sorted({size for _, size in judged}),
        simulated=_section(simulated, classes),
        balance=balance and _svg(plots.class_balance(balance, classes)),
        chosen=chosen and _svg(plots.class_balance(chosen, classes)),
        work=facts.work_by_round(store),
        uncertain=_most_uncertain(store),
    )
    with replacing(path) as file:
        file.write_text(page, "utf-8")


def _require_replaceable(store: Store, path: Path, workspace_id: str) -> None:
    if not (head := head_of(path).decode(errors="replace")) or workspace_id in head:
        return
    if title := re.search("<title>(.*): heal-label report</title>", head):
        # The first release's reports have only the workspace's name to tell them by.
        has_our_name = html.unescape(title[1]) == store.root.name and 'name="generator"' not in head
        if has_our_name or path.resolve().parent == store.root:
            return
    raise HealLabelError(
        f"{path} exists already, and is not a report of this workspace. Name a new file."
    )


def _section(curves: Curves, classes: Sequence[str]) -> dict[str, object] | None:
    if not curves:
        return None
    steps = {name: stages(points) for name, points in curves.items()}
    return {
        "curves": _svg(plots.learning_curves(curves)),
        "by_class": _svg(plots.curves_by_class(curves, classes)),
        "stages": steps,
        "problems": [(name, x) for name, points in curves.items() for x in points if x.problem],
        "verdicts": {name: _verdict(x) for name, x in steps.items()},
    }


def _at_a_common_round(curves: Curves) -> dict[str, RoundSummary]:
    side_by_side = list(zip(*map(stages, curves.values()), strict=False))
    return dict(zip(curves, side_by_side[-1], strict=True)) if curves else {}


def _verdict(steps: Sequence[RoundSummary]) -> str:
    return facts.verdict([x.frames for x in steps], [x.map for x in steps], steps[-1].spread)


def _most_uncertain(store: Store) -> list[tuple[str, float, str, list[Conflict]]]:
    """By HeAL, which the pictures show, whatever the strategy."""
    shown, batch = [], Batch(_PICTURES, signature_of=partial(signature_of, store))
    batch.offer_all(evidence.most_conflicted(store, _CANDIDATES))
    for frame in (frames.get(store, x) for x in batch.filled()):
        region = detectors.region_in(store, frame)
        with suppress(HealLabelError):  # `status` tells of files that have gone
            scan = Scan.of(frames.load_points_within(store, frame, region), region)
            heal = compare_views(*scores.detections(store, frame.id), scan.points, store.settings)
            conflicts = heal.worst(_CONFLICTS)
            draw_conflict(scan, heal.mixtures, conflicts).save(
                file := io.BytesIO(), "JPEG", quality=85
            )
            shown.append((frame.name, heal.value, _address(file, "jpeg"), conflicts))
    return sorted(shown, key=lambda x: -x[1])


def _svg(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="svg")
    return _address(file, "svg+xml")


def _address(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"

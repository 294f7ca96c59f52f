"""The learning curves and the class balance, as figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heal_label.rendering.pen import class_colour
from heal_label.simulation.plan import Curves
from heal_label.simulation.summary import RoundSummary, stages

# Okabe and Ito's, safe for colour-blind readers.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_BASELINE, _BASELINE_COLOUR = "random", "#777777"


def learning_curves(curves: Curves) -> Figure:
    """Mean AP against frames and against boxes. A band is one standard deviation between seeds."""
    figure = Figure((10, 3.9), layout="constrained")
    for axes, cost in zip(figure.subplots(1, 2, sharey=True), ("frames", "boxes"), strict=True):
        for name, steps, style in _styled(curves):
            costs, maps = [getattr(x, cost) for x in steps], np.array([x.map for x in steps])
            axes.plot(costs, maps, label=_as_text(name), **style)
            spreads = np.array([x.spread or 0 for x in steps])
            axes.fill_between(
                costs, maps - spreads, maps + spreads, color=style["color"], alpha=0.15, lw=0
            )
        _finish(axes, f"Labelled {cost}")
    figure.axes[0].set_ylabel("Mean AP in 3D, %")
    _add_legend(figure, curves)
    return figure


def curves_by_class(curves: Curves, classes: Sequence[str]) -> Figure:
    rows = -(-len(classes) // 3)
    figure = Figure((10, 0.5 + 2.7 * rows), layout="constrained")
    for place, label in enumerate(classes, 1):
        axes = figure.add_subplot(rows, min(len(classes), 3), place, title=_as_text(label))
        for name, steps, style in _styled(curves):
            aps = np.array([x.ap(label, "all") for x in steps], float)
            axes.plot([x.frames for x in steps], aps, label=_as_text(name), **style)
        _finish(axes, "Labelled frames")
    figure.axes[0].set_ylabel("AP in 3D, %")
    _add_legend(figure, curves)
    return figure


def class_balance(counts: Mapping[str, Sequence[float]], classes: Sequence[str]) -> Figure:
    """A bar for each set of boxes, split by its shares of the classes."""
    figure = Figure((10, 0.9 + 0.4 * len(counts)), layout="constrained")
    axes, table = figure.subplots(), np.array(list(counts.values()), float)
    shares = 100 * table / table.sum(1, keepdims=True).clip(1)
    for column, label in enumerate(classes):
        left, widths = shares[:, :column].sum(1), shares[:, column]
        names = list(map(_as_text, counts))
        bars = axes.barh(
            names, widths, left=left, color=class_colour(column), label=_as_text(label)
        )
        texts = [
            f"{x:,.0f}" if y > 3 else "" for x, y in zip(table[:, column], widths, strict=True)
        ]
        axes.bar_label(bars, texts, label_type="center")
    axes.set(xlim=(0, 100), xlabel="Share of the boxes, %")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def _styled(curves: Curves) -> list[tuple[str, list[RoundSummary], dict[str, Any]]]:
    others = [x for x in curves if x != _BASELINE]
    styled = []
    for name, points in curves.items():
        colour = (
            _BASELINE_COLOUR if name == _BASELINE else _COLOURS[others.index(name) % len(_COLOURS)]
        )
        is_alone = len(curves) > 1 and len({x.seed for x in points}) == 1
        style = {"color": colour, "marker": "o", "ms": 4, "ls": "--" if is_alone else "-"}
        styled.append((name, stages(points), style))
    return styled


def _finish(axes: Axes, cost: str) -> None:
    axes.set_xlabel(cost)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _add_legend(figure: Figure, curves: Curves) -> None:
    if len(curves) > 1:
        figure.legend(
            handles=list(figure.axes[0].lines), loc="outside upper center", ncols=8, frameon=False
        )


def _as_text(name: str) -> str:
    """Matplotlib leaves a name with a leading underscore out of the legend."""
    return f" {name}" if name.startswith("_") else name

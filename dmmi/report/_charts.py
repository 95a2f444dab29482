"""Charts of a whole model: importances, loadings, and one prediction in parts."""

import numpy as np
from matplotlib.axes import Axes

from dmmi._types import Floats
from dmmi.report._axis import PLAIN, SMALL, Room, join_names, with_units, wrap
from dmmi.report._breakdown import break_down
from dmmi.report._models import is_additive
from dmmi.report._names import counted, number, shorten
from dmmi.report._shapes import FALL, INK, RISE, label_rows
from dmmi.report._summary import constant
from dmmi.report._view import View

_ARROWS = {1: " ↑", -1: " ↓", 0: " ↕"}
_SERIES = [INK, "#e0912f", "#4c9f70"]


def draw_constant(ax: Axes, view: View) -> None:
    prediction = f"{shorten(view.target_name, 30)} ≈ {number(constant(view))}"
    ax.text(0.5, 0.5, f"No feature is used:\n{prediction}", ha="center", transform=ax.transAxes, **PLAIN)
    ax.set_axis_off()


def draw_importances(ax: Axes, view: View) -> None:
    room, model = Room.of(ax), view.model
    if is_additive(model):
        groups, sizes, noun = list(model.terms), model.term_importances, "term"
    else:
        groups, sizes, noun = (
            [(j,) for j in view.features],
            model.feature_importances[view.features],
            "feature",
        )
    lines = 2 if 2 * len(groups) <= room.rows else 1
    labels = [join_names([view.names[j] for j in group], room.label, lines) for group in groups[: room.rows]]
    ax.barh(range(len(labels)), sizes[: room.rows], color=INK)
    label_rows(ax, labels)
    ax.set_xlabel("importance" + _left_out(len(labels), len(groups), noun))


def draw_loadings(ax: Axes, view: View) -> None:
    room, model = Room.of(ax), view.model
    shown, thickness = view.features[: room.rows], 0.8 / len(model.coef)
    for index, name in enumerate(view.index_names):
        rows = np.arange(len(shown)) - 0.4 + thickness * (index + 0.5)
        ax.barh(rows, model.coef[index, shown], thickness, color=colour_of(index), label=name)
    label_rows(ax, [shorten(view.names[j], room.label - 2) + _ARROWS[model.directions[j]] for j in shown])
    ax.set_xlabel("loading" + _left_out(len(shown), len(view.features), "feature"))
    if len(model.coef) > 1:
        add_legend(ax, len(model.coef))


def draw_row(ax: Axes, view: View, row: Floats) -> None:
    """A waterfall from the baseline to the prediction, largest part first."""
    room, breakdown = Room.of(ax), break_down(view, row)
    order = np.argsort(-np.abs(breakdown.parts), kind="stable")
    clipped = breakdown.prediction - breakdown.baseline - breakdown.parts.sum()
    is_clipped = abs(clipped) > 1e-9 * (abs(breakdown.baseline) + np.abs(breakdown.parts).sum())
    space = max(2, room.rows - 2 - is_clipped)
    shown, rest = np.split(order, [space - 1 if len(order) > space else space])
    labels = [_describe(view, row, breakdown.features[part], room.label) for part in shown]
    steps = breakdown.parts[shown].tolist()
    if len(rest):
        labels.append(counted(len(rest), "other term" if is_additive(view.model) else "other feature"))
        steps.append(breakdown.parts[rest].sum())
    if is_clipped:
        labels.append("clipping")
        steps.append(clipped)

    ends, rows = breakdown.baseline + np.cumsum([0, *steps]), np.arange(len(steps) + 1)
    ax.use_sticky_edges = False
    ax.barh(rows[1:], steps, left=ends[:-1], color=[RISE if step > 0 else FALL for step in steps])
    ax.vlines(ends, rows, rows + 1, color="0.4", linewidth=0.6)
    ax.plot(ends[[0, -1]], [0, len(rows)], "o", color="0.2")
    label_rows(ax, ["intercept" if is_additive(view.model) else "a typical row", *labels, "prediction"])
    signed = [("+" if step >= 0 else "−") + number(abs(step)) for step in steps]
    for place, amount in enumerate([number(breakdown.baseline), *signed, number(breakdown.prediction)]):
        ax.text(1.01, place, amount, va="center", transform=ax.get_yaxis_transform(), **SMALL)
    ax.set_xlabel(wrap(with_units(view.target_name, view.schema.target.units), room.across), **PLAIN)


def _describe(view: View, row: Floats, features: tuple[int, ...], width: int) -> str:
    """The features' names, with their values if there is room: a number cut short would mislead."""
    names = [view.names[j] for j in features]
    values = ", ".join(shorten(view.scale(j).text(row[j]), 20) for j in features)
    left = width - len(values) - 3
    if left < min(len(" × ".join(names)), width // 2):
        return join_names(names, width)
    return f"{join_names(names, left)} = {values}"


def colour_of(place: int) -> str:
    return _SERIES[place] if place < len(_SERIES) else f"C{place}"


def add_legend(ax: Axes, count: int) -> None:
    tight = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1, "borderaxespad": 0}
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=count, frameon=False, fontsize="small", **tight
    )


def _left_out(shown: int, count: int, noun: str) -> str:
    return f"\n({shown} of {counted(count, noun)})" if shown < count else ""

"""From the arguments of `plot` to panels, and from panels to a figure."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dmmi._parameters import check_choice, is_integer
from dmmi.report import _charts
from dmmi.report._axis import PLAIN, with_units
from dmmi.report._breakdown import encode_row
from dmmi.report._cv import draw_search, read_search
from dmmi.report._models import is_additive
from dmmi.report._names import shorten
from dmmi.report._shapes import draw_shape
from dmmi.report._summary import headline
from dmmi.report._view import Shape, View

_ADDITIVE_KINDS = ("overview", "importances", "term", "row", "cv")
_MONOTONE_KINDS = ("overview", "importances", "loadings", "calibration", "link", "row", "cv")
_MAX_PANELS = 12
_MAX_BARS = 50
_PANEL_INCHES = (4.5, 3.2)


@dataclass(frozen=True)
class Panel:
    draw: Callable[[Axes], None]
    rows: int = 0
    """The labelled rows that it would show if it had the room."""
    is_map: bool = False
    """Whether it needs room for a colour bar."""


def plot(view: View, kind: str, of: Any, ax: Any, estimator: Any) -> Any:
    kinds, shape = (_ADDITIVE_KINDS, "term") if is_additive(view.model) else (_MONOTONE_KINDS, "calibration")
    if isinstance(kind, str) and kind not in kinds and kind in view.names:
        raise ValueError(f"The first argument is the kind of plot. Call plot({shape!r}, {kind!r}).")
    check_choice("kind", kind, kinds)
    if of is not None and kind in ("overview", "importances", "loadings", "cv"):
        raise ValueError(f"plot({kind!r}) takes no second argument. Pass axes as ax=.")
    if kind == "overview":
        return _overview(view, ax)
    if not (ax is None or isinstance(ax, Axes)):
        raise TypeError(f"plot({kind!r}) draws on one matplotlib Axes; got ax of type {type(ax).__name__}.")
    panel = (
        Panel(partial(draw_search, search=read_search(estimator))) if kind == "cv" else _panel(view, kind, of)
    )
    if ax is None:
        (ax,) = _new_axes(1, 1, 7.5, max(4.2, 1.2 + 0.2 * min(panel.rows, _MAX_BARS)))
    panel.draw(ax)
    return ax


def _new_axes(rows: int, columns: int, width: float, height: float) -> np.ndarray:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width, height), layout=ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08))
    return figure.subplots(rows, columns, squeeze=False).ravel()


def _overview(view: View, ax: Any) -> Any:
    if ax is not None:
        axes = np.ravel(np.asarray(ax, dtype=object))
        if not all(isinstance(one, Axes) for one in axes):
            raise TypeError(f"ax must be a matplotlib Axes or an array of them; got {type(ax).__name__}.")
        panels, _ = _overview_panels(view, len(axes))
    else:
        panels, left_out = _overview_panels(view, _MAX_PANELS)
        columns = len(panels) if len(panels) < 4 else 2 if len(panels) == 4 else 3
        rows = math.ceil(len(panels) / columns)
        width = _PANEL_INCHES[0] + 0.7 * any(panel.is_map for panel in panels)
        axes = _new_axes(rows, columns, columns * width, rows * _PANEL_INCHES[1] + 0.3)
        if view.features:
            title = headline(view) + (f" ({left_out:,} not drawn)" if left_out else "")
            axes[0].figure.suptitle(shorten(title, 46 * columns), **PLAIN)
    for panel, one in zip(panels, axes, strict=False):
        panel.draw(one)
    for spare in axes[len(panels) :]:
        spare.set_axis_off()
    return ax if isinstance(ax, Axes) else axes[: len(panels)]


def _overview_panels(view: View, limit: int) -> tuple[list[Panel], int]:
    """The first panels, and how many terms or calibrations are left out."""
    panels = [_panel(view, "importances")]
    if not view.features:
        return panels[:limit], 0
    if is_additive(view.model):
        count = len(view.model.terms)
        shapes = [_effect(view, view.term(term)) for term in range(min(count, limit))]
    else:
        count, pairs = len(view.features), list(combinations(range(len(view.index_names)), 2))
        links = [_panel(view, "link", pair) for pair in pairs[:3]] or [_panel(view, "link")]
        panels += [_panel(view, "loadings"), *links]
        shapes = [_calibration(view, feature) for feature in view.features[:limit]]
    return (panels + shapes)[:limit], max(0, len(panels) + count - limit)


def _panel(view: View, kind: str, of: Any = None) -> Panel:
    n_parts = len(view.model.terms if is_additive(view.model) else view.features)
    if kind == "row":
        return Panel(partial(_charts.draw_row, view=view, row=encode_row(of, view.schema)), n_parts + 3)
    if not view.features and (of is None or kind == "link"):
        return Panel(partial(_charts.draw_constant, view=view))
    if kind == "term":
        return _effect(view, view.term(0) if of is None else _find_term(view, of))
    if kind == "calibration":
        return _calibration(view, view.features[0] if of is None else _find_used_feature(view, of))
    if kind == "link":
        link = view.link(None if of is None else _find_indices(view, of))
        return _shape(link, with_units(view.target_name, view.schema.target.units), signed=False)
    draw = _charts.draw_importances if kind == "importances" else _charts.draw_loadings
    return Panel(partial(draw, view=view), n_parts)


def _effect(view: View, shape: Shape) -> Panel:
    return _shape(shape, with_units(f"effect on {view.target_name}", view.schema.target.units), signed=True)


def _calibration(view: View, feature: int) -> Panel:
    return _shape(view.calibration(feature), "calibrated value", signed=False)


def _shape(shape: Shape, value_name: str, signed: bool) -> Panel:
    rows = max(len(scale.centres) + 1 if scale.has_levels else 0 for scale in shape.scales[:2])
    draw = partial(draw_shape, shape=shape, value_name=value_name, signed=signed)
    return Panel(draw, min(rows, _MAX_BARS), is_map=len(shape.scales) > 1)


def _find_feature(view: View, label: Any) -> int | None:
    """A feature's position, from its label or from the name that reports give it."""
    if isinstance(label, str | tuple | int | float | np.number):
        for known in (view.schema.labels, view.names):
            if label in known:
                return list[Any](known).index(label)
    return None


def _find_term(view: View, of: Any) -> Shape:
    candidates = [[of], *([of] if isinstance(of, tuple | list) else [])]
    for labels in candidates:
        order = [feature for label in labels if (feature := _find_feature(view, label)) is not None]
        for term, features in enumerate(view.model.terms):
            if len(order) == len(labels) and sorted(order) == sorted(features):
                return view.term(term, order)
    if isinstance(of, str) and of in view.term_names:
        return view.term(view.term_names.index(of))
    raise ValueError(f"The model has no term {of!r}. Its terms: {_listing(view.term_names)}.")


def _find_used_feature(view: View, of: Any) -> int:
    feature = _find_feature(view, of)
    if feature is None or feature not in view.features:
        used = _listing([view.names[feature] for feature in view.features])
        raise ValueError(f"The model does not use a feature {of!r}. It uses: {used}.")
    return feature


def _find_indices(view: View, of: Any) -> list[int]:
    names = view.index_names
    given = list(of) if isinstance(of, tuple | list) else [of]
    found = [names.index(index) if index in names else index for index in given]
    is_valid = all(is_integer(index) and 0 <= index < len(names) for index in found)
    if not (is_valid and len(set(found)) == len(found) == min(2, len(names))):
        expected = "its only index, 0" if len(names) == 1 else f"two of the indices 0 to {len(names) - 1}"
        raise ValueError(f'plot("link", indices) takes {expected}; got {of!r}.')
    return found


def _listing(names: list[str]) -> str:
    more = f" and {len(names) - 8:,} more in summary()" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more if names else "none"

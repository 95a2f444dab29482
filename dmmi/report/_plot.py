"""From the arguments of `plot` to charts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dmmi._parameters import check_choice
from dmmi.data import Schema
from dmmi.report._charts import Chart, Shape, Validation
from dmmi.report._view import View

_MAX_PANELS = 12
_CHECKS = ("residuals", "reliability")


def check_kind(view: View, kind: Any, of: Any, has_rows: bool, has_offset: bool, common_scale: bool) -> None:
    """Refuse a kind of plot that the model lacks, and arguments that the kind would ignore."""
    kinds = ("overview", "importances", *view.own_kinds, "row", _CHECKS[bool(view.target.classes)])
    if isinstance(kind, str) and kind not in kinds and kind in view.names:
        raise ValueError(f"The first argument is the kind of plot. Call plot({view.part_kind!r}, {kind!r}).")
    check_choice("kind", kind, kinds)
    if of is not None and kind in ("overview", "importances", "loadings", "cv", *_CHECKS):
        raise ValueError(f"plot({kind!r}) takes no second argument. Pass axes as ax=, and data as X= and y=.")
    if kind in _CHECKS and not has_rows:
        raise ValueError(f"The model keeps no rows. Pass some, best held out: plot({kind!r}, X=X, y=y).")
    if has_rows and kind not in (*_CHECKS, *view.residual_kinds):
        raise ValueError(f"plot({kind!r}) of this model shows no residuals, so it takes no X or y.")
    if has_offset and not (has_rows or kind == "row"):
        raise ValueError('offset goes with X and y, or with plot("row", row).')
    if common_scale and (kind != "overview" or view.part_kind != "term"):
        raise ValueError("common_scale is for the overview of an additive model, which shows several terms.")


def overview(view: View, ax: Any) -> tuple[list[Chart], str]:
    """As many charts as there are axes, and their title."""
    limit = _MAX_PANELS if ax is None else np.size(ax)
    charts = [view.importances(), *view.structure_charts()][:limit]
    parts = [view.part_chart(part) for part in [*view.major_parts, *view.minor_parts][: limit - len(charts)]]
    remarks = list({f"{shape.band.name}s" for shape in parts if shape.band})
    if left_out := len(view.parts) - len(parts):
        remarks.append(f"{left_out:,} not drawn")
    title = view.headline + (f" ({'; '.join(remarks)})" if remarks else "")
    return [*charts, *parts], title if view.parts else ""


def naming_its_band(chart: Chart) -> Chart:
    """For a chart that stands alone. A map names its band in its title."""
    if not (isinstance(chart, Shape) and chart.band and len(chart.scales) == 1):
        return chart
    return replace(chart, quantity=replace(chart.quantity, name=f"{chart.quantity.name} ({chart.band.name})"))


def with_errors(validation: Validation | None) -> Validation:
    if validation is None or validation.is_empty:
        raise ValueError(
            "The fit held no rows out, so it has no cross-validation curve. Given enough rows, there is one "
            "with alpha='cv', n_indices='auto' or variant='repaired'."
        )
    return validation


def as_one_row(row: Any, schema: Schema) -> Any:
    """In a form that `predict` takes, from one of those or a Series, a mapping or a flat array."""
    if hasattr(row, "coords"):
        count = math.prod(size for dim, size in row.sizes.items() if dim in schema.sample_dims)
    else:
        if isinstance(row, pd.Series | Mapping):
            row = pd.DataFrame([dict(row.items())])
        elif np.ndim(row) == 0:
            raise ValueError(f'plot("row", row) needs one row of X, such as X.iloc[0] or X[0]; got {row!r}.')
        elif np.ndim(row) == 1:
            row = np.asarray(row, dtype=object)[np.newaxis]
        count = len(row)
    check_one_row(count)
    return row


def check_one_row(count: int) -> None:
    if count != 1:
        raise ValueError(f'plot("row", row) explains one row; got {count:,}.')

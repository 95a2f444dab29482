"""X, y, weights and groups of any kind, checked against each other and lined up row by row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from dmmi._types import Floats, Ints
from dmmi.data._columns import as_numbers, parse_column
from dmmi.data._containers import (
    as_matrix,
    as_vector,
    column_names,
    is_a,
    is_lazy,
    select_columns,
    take_rows,
    width_of,
)
from dmmi.data._labels import listing, plain
from dmmi.data._schema import Schema
from dmmi.data._sources import Source, open_sources, task
from dmmi.data._warnings import warn

Compute = Callable[[list[Delayed]], list[Any]]
ROLES = ("y", "sample_weight", "groups")


@dataclass(frozen=True)
class Grid:
    """How the rows lie on the dimensions of xarray input."""

    shape: tuple[int, ...]
    """The rows are the cells of this shape, in C order."""
    sample_dims: tuple[Any, ...]
    """As y has them, which need not be the order of `shape`."""
    feature_dim: Any
    time_axis: int | None


@dataclass(frozen=True)
class Layout:
    """What is known of the input before any row is read."""

    labels: Sequence[Any]
    named: bool
    target: Any = "y"
    target_units: str | None = None
    units: Sequence[str | None] | None = None
    grid: Grid | None = None

    @property
    def gridded(self) -> bool:
        """Whether NaN in y marks a masked cell."""
        return self.grid is not None


@dataclass(frozen=True)
class Span:
    """The rows of a span that count: those with weight, and not masked. X and groups are still raw."""

    X: Any
    y: Floats
    weight: Floats
    groups: Any
    position: Ints
    uncut: tuple[Floats, Any]
    """y and groups in every row of the span, for a splitter."""


@dataclass(frozen=True)
class Inputs:
    X: Source
    y: Source
    weight: Source | None
    groups: Source | None
    layout: Layout

    def visit(self, function: Callable[[Span], Any], start: int, stop: int) -> Any:
        """`function` of a span of rows: a `Delayed` if X is lazy, and else a call to make."""
        cuts = [None if s is None else s.cut(start, stop) for s in (self.X, self.y, self.weight, self.groups)]
        held = [None if isinstance(cut, Delayed) else cut for cut in cuts]
        call = partial(_read_span, function, start, self.layout.target, self.layout.gridded, held)
        return task(call, *(c if isinstance(c, Delayed) else None for c in cuts)) if self.X.is_lazy else call


def table_inputs(X: Any, others: Sequence[Any], compute: Compute, schema: Schema | None) -> Inputs:
    """Line up arrays and frames. With a schema, X's columns are those of the fitted model."""
    X = as_matrix(X)
    if is_a(X, "dask.dataframe", "DataFrame") and not any(map(is_lazy, others)):
        X = X.optimize()  # once for all the columns named, so that a file's other columns are not read
    names, vectors = column_names(X), []
    for role, values in zip(ROLES, others, strict=True):
        if isinstance(values, str):
            if names is None or values not in names:
                raise ValueError(f"{role}={values!r} is not the name of a column of X.")
            values = X[values]
        if role == "sample_weight" and isinstance(values, Real):
            raise ValueError(f"sample_weight must hold one weight a row; got the single number {values!r}.")
        vector = None if values is None else as_vector(values, role)
        vectors.append(
            vector.compute() if vector is not None and is_lazy(vector) and not is_lazy(X) else vector
        )
    if schema is not None:
        X = select_columns(X, schema.locate(names, width_of(X)))
    elif names is not None and (taken := {values for values in others if isinstance(values, str)}):
        X = select_columns(X, [place for place, name in enumerate(names) if name not in taken])
    names, positions = column_names(X), list(range(width_of(X)))
    layout = Layout(names or positions, names not in (None, positions), *_target(others[0], vectors[0]))
    rows, y, weight, groups = open_sources([X, *vectors], compute)
    assert rows is not None
    assert y is not None
    for role, vector, source in zip(ROLES, vectors, (y, weight, groups), strict=True):
        if source is not None and len(source) != len(rows):
            raise ValueError(
                f"X and {role} have inconsistent numbers of samples: X has {len(rows)} rows "
                f"and {role} has {len(source)}."
            )
        _check_index(X, vector, role)
    return Inputs(rows, y, weight, groups, layout)


def check_shape(n_rows: int, n_features: int) -> None:
    if n_rows == 0 or n_features == 0:
        what = "feature" if n_rows else "sample"
        raise ValueError(f"X has 0 {what}(s) (shape={n_rows, n_features}) while a minimum of 1 is required.")


def _target(given: Any, vector: Any) -> tuple[Any, str | None]:
    """The name and units of y."""
    name, units = None, None
    if is_a(given, "xarray", "DataArray"):
        name, units = given.name, given.attrs.get("units")
    elif not is_a(vector, "dask.array", "Array"):  # whose name is a key
        name = getattr(vector, "name", None)
    return "y" if name is None or name == "" else plain(name), None if units is None else str(units)


def _check_index(X: Any, values: Any, role: str) -> None:
    """Rows pair by position, which is unlikely to be meant if the same labels come in another order."""
    if not (isinstance(X, pd.DataFrame) and isinstance(values, pd.Series)) or X.index.equals(values.index):
        return
    if X.index.nlevels == values.index.nlevels and (
        X.index.isin(values.index).all() and values.index.isin(X.index).all()
    ):
        warn(
            f"The index of {role} holds the labels of X's index in another order, and rows are paired by "
            f"position. Pass {role}.loc[X.index] to pair them by label, or {role}.values to silence this."
        )


def _numbers(values: Any, what: str) -> Floats:
    numbers, column = as_numbers(*parse_column(values, what), what)
    if column.kind not in ("number", "boolean") and not np.isnan(numbers).all():
        found = f"text such as {listing(column.labels[:3])}" if column.labels else f"{column.kind}s"
        raise ValueError(f"{what} must hold numbers; it holds {found}.")
    return numbers


def _read_span(
    function: Callable[[Span], Any], start: int, target: Any, gridded: bool, held: Sequence[Any], *read: Any
) -> Any:
    X, y, weight, groups = (h if r is None else r for h, r in zip(held, read or held, strict=True))
    if read:
        for role, values in zip(ROLES, (y, weight, groups), strict=True):
            _check_index(X, values, role)
    what = "y" if target == "y" else f"y ({target!r})"
    y = _numbers(y, what)
    weight = np.ones(len(y)) if weight is None else _numbers(weight, "sample_weight")
    position, uncut = np.arange(start, start + len(y)), (y, groups)
    if gridded:
        weight = np.where(np.isnan(y), 0.0, weight)
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        found = "NaN" if np.isnan(weight[bad][0]) else weight[bad][0]
        raise ValueError(
            f"sample_weight must be finite and not negative; row {position[bad][0]} has the weight {found}."
        )
    if not weight.all():
        kept = np.flatnonzero(weight)
        X, y, weight, position = take_rows(X, kept), y[kept], weight[kept], position[kept]
        groups = None if groups is None else take_rows(groups, kept)
    if (bad := ~np.isfinite(y)).any():
        found = "NaN" if np.isnan(y[bad][0]) else "infinity"
        raise ValueError(
            f"Input {what} contains {found}, as in row {position[bad][0]}. "
            "Drop such rows or give them weight 0."
        )
    return function(Span(X, y, weight, groups, position, uncut))

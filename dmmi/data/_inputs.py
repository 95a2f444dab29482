"""X, y, weights and groups once they are lined up, and the reading of one span of their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from dmmi._types import Floats, Ints
from dmmi.data._columns import as_numbers, parse_column
from dmmi.data._containers import take_rows
from dmmi.data._labels import listing
from dmmi.data._sources import Source, task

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


def check_shape(n_rows: int, n_features: int) -> None:
    if n_rows == 0 or n_features == 0:
        what = "feature" if n_rows else "sample"
        raise ValueError(f"X has 0 {what}(s) (shape={n_rows, n_features}) while a minimum of 1 is required.")


def check_index(index: Any, values: Any, role: str) -> None:
    """The same labels in another order leave it open whether rows should pair by label or by position."""
    if not (isinstance(index, pd.Index) and isinstance(values, pd.Series)) or index.equals(values.index):
        return
    codes, _ = index.append(values.index).factorize()
    if np.array_equal(*np.sort(codes.reshape(2, -1))) and not np.array_equal(*codes.reshape(2, -1)):
        raise ValueError(
            f"The index of {role} holds the labels of X's index in another order. Pass {role}.loc[X.index] "
            f"to pair the rows by label, or {role}.values to pair them by position."
        )


def _numbers(values: Any, what: str) -> Floats:
    numbers, column = as_numbers(*parse_column(values, what), what)
    if column.kind not in ("number", "boolean") and not np.isnan(numbers).all():
        # One odd cell makes a reader leave the whole column as text, so show those first.
        odd = np.isnan(pd.to_numeric([str(label) for label in column.labels], errors="coerce"))
        examples = [column.labels[place] for place in np.argsort(~odd, kind="stable")[:3]]
        found = f"text such as {listing(examples)}" if examples else f"{column.kind}s"
        raise ValueError(f"{what} must hold numbers; it holds {found}.")
    return numbers


def _read_span(
    function: Callable[[Span], Any], start: int, target: Any, gridded: bool, held: Sequence[Any], *read: Any
) -> Any:
    X, y, weight, groups = (h if r is None else r for h, r in zip(held, read or held, strict=True))
    if read:
        for role, values in zip(ROLES, (y, weight, groups), strict=True):
            check_index(getattr(X, "index", None), values, role)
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

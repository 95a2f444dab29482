"""X, y, weights and groups as arrays and frames, checked against each other and lined up row by row."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from dmmi.data._containers import (
    as_matrix,
    as_vector,
    column_names,
    is_a,
    is_lazy,
    select_columns,
    width_of,
)
from dmmi.data._inputs import ROLES, Compute, Inputs, Layout, check_index
from dmmi.data._labels import listing, plain
from dmmi.data._schema import Schema
from dmmi.data._sources import open_sources


def table_inputs(X: Any, others: Sequence[Any], compute: Compute, schema: Schema | None) -> Inputs:
    """Line up arrays and frames. With a schema, X's columns are those of the fitted model."""
    X = as_matrix(X)
    if is_a(X, "dask.dataframe", "DataFrame") and not any(map(is_lazy, others)):
        X = X.optimize()  # once for all the columns named, so that a file's other columns are not read
    names, vectors = column_names(X), []
    for role, values in zip(ROLES, others, strict=True):
        if isinstance(values, str):
            if names is None or values not in names:
                known = "has no names" if names is None else f"has {listing(names)}"
                raise ValueError(f"{role}={values!r} is not the name of a column of X, which {known}.")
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
        check_index(getattr(X, "index", None), vector, role)
    return Inputs(rows, y, weight, groups, layout)


def _target(given: Any, vector: Any) -> tuple[Any, str | None]:
    """The name and units of y."""
    name, units = None, None
    if is_a(given, "xarray", "DataArray"):
        name, units = given.name, given.attrs.get("units")
    elif not is_a(vector, "dask.array", "Array"):  # whose name is a key
        name = getattr(vector, "name", None)
    return "y" if name is None or name == "" else plain(name), None if units is None else str(units)

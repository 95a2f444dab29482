"""A fitted model's functions applied to the user's rows, with results labelled and lazy as the rows are."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data._containers import as_matrix, column_names, is_a, is_xarray, select_columns, width_of
from dmmi.data._encode import RowFunction
from dmmi.data._labels import label_index
from dmmi.data._schema import Schema


def apply_to_rows(
    function: Callable[[Floats], Any],
    X: Any,
    schema: Schema,
    *,
    columns: Sequence[Any] | None = None,
    dim: str | None = None,
) -> Any:
    """`function` of X's encoded rows, tile by tile. It must not change them, and is never given none.

    Without `columns` it returns one value a row, and the result is a NumPy array, a Dask array or a
    DataArray. With `columns` it returns that many, and a frame gives a frame of its own kind; a
    DataArray has them along `dim`. A DataArray is in y's units, unless `dim` is "index".
    """
    apply = RowFunction(function, schema, None if columns is None else len(columns))
    if is_xarray(X):
        from dmmi.data._grid_results import apply_to_grid

        return apply_to_grid(apply, X, columns, dim or "column")
    X = _features_of(X, schema)
    if is_a(X, "dask.array", "Array"):
        return _apply_to_blocks(apply, X)
    if is_a(X, "dask.dataframe", "DataFrame"):
        if columns is None:
            return X.map_partitions(apply, meta=np.empty(0), enforce_metadata=False)
        return X.map_partitions(partial(_as_frame, apply, columns), meta=_as_frame(apply, columns, X._meta))
    if columns is not None and isinstance(X, pd.DataFrame):
        return _as_frame(apply, columns, X)
    if columns is not None and is_a(X, "polars", "DataFrame"):
        return type(X)(dict(zip(map(str, columns), apply(X).T, strict=True)))
    return apply(X)


def encode(X: Any, schema: Schema) -> Floats:
    """X as the model sees it, in memory: (rows, features). A grid's cells are rows, NaN where masked."""
    encoded = apply_to_rows(np.asarray, X, schema, columns=range(len(schema.features)))
    return np.ascontiguousarray(encoded, dtype=np.float64).reshape(-1, len(schema.features))


def _features_of(X: Any, schema: Schema) -> Any:
    X = as_matrix(X)
    return select_columns(X, schema.locate(column_names(X), width_of(X)))


def _as_frame(apply: RowFunction, columns: Sequence[Any], X: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(apply(X), index=X.index, columns=label_index(columns).infer_objects(), copy=False)


def _apply_to_blocks(apply: RowFunction, X: Any) -> Any:
    name = f"dmmi_apply-{uuid.uuid4().hex}"
    if apply.width is None:
        return X.map_blocks(apply, drop_axis=1, name=name, meta=np.empty(0))
    return X.map_blocks(apply, chunks=(X.chunks[0], (apply.width,)), name=name, meta=np.empty((0, 0)))

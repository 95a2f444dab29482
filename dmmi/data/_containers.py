"""The arrays and frames that users have, behind a few common operations."""

import reprlib
import sys
import uuid
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from dmmi.data._labels import plain
from dmmi.exceptions import DataConversionWarning, warn


def is_a(value: Any, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return module in sys.modules and isinstance(
        value, tuple(getattr(sys.modules[module], c) for c in classes)
    )


def is_xarray(value: Any) -> bool:
    return is_a(value, "xarray", "Dataset", "DataArray")


def is_lazy(value: Any) -> bool:
    return is_a(value, "dask.array", "Array") or is_a(value, "dask.dataframe", "DataFrame", "Series")


def _same(block: Any) -> Any:
    return block


def fresh(array: Any) -> Any:
    """A Dask array under a name of its own.

    An array from a Zarr store keeps its name when the store is rewritten, so a cluster could answer
    with old blocks. Fused into a step with a new name, the blocks are read afresh.
    """
    return array.map_blocks(_same, name=f"dmmi_read-{uuid.uuid4().hex}", meta=array._meta)


def as_matrix(X: Any) -> Any:
    """X as a 2-D NumPy or Dask array, or a pandas, Polars or Dask frame."""
    _refuse_sparse(X, "X")
    if is_a(X, "polars", "LazyFrame"):
        X = X.collect()
    if is_a(X, "pyarrow", "Table", "RecordBatch"):
        X = X.to_pandas()
    if isinstance(X, dict) and all(map(pd.api.types.is_scalar, X.values())):
        X = [X]
    is_records = isinstance(X, list) and X and isinstance(X[0], dict)
    if is_records or isinstance(X, dict) or (isinstance(X, np.ndarray) and X.dtype.names):
        X = pd.DataFrame(X)
    if is_a(X, "polars", "DataFrame"):
        return X
    if isinstance(X, pd.Series):
        raise ValueError(
            "X must be a table of rows by features; got a Series. Reshape your data with X.to_frame() "
            "for a single feature, or X.to_dict() for a single row."
        )
    if not (isinstance(X, pd.DataFrame) or is_lazy(X)):
        given, X = X, _as_array(X, "X")
        if X.ndim == 0 and not isinstance(given, Number | np.ndarray):
            raise ValueError(
                f"X must be an array, a DataFrame or a Dataset; got {reprlib.repr(given)}. "
                "Load files with pandas, xarray or Dask."
            )
    if X.ndim != 2:
        raise ValueError(
            f"X must be a table of rows by features; got {X.ndim} dimension(s). Reshape your data with "
            "X.reshape(-1, 1) or X.to_frame() for a single feature, or X.reshape(1, -1) for a single row."
        )
    if is_a(X, "dask.array", "Array"):
        _refuse_sparse(X._meta, "X")
        X = fresh(X)
        X = (X.compute_chunk_sizes() if np.isnan(X.shape[1]) else X).rechunk({1: -1})
    return X


def column_names(X: Any) -> list[Any] | None:
    return [plain(name) for name in list(X.columns)] if hasattr(X, "columns") else None


def width_of(X: Any) -> int:
    return len(X.columns) if hasattr(X, "columns") else X.shape[1]


def select_columns(X: Any, places: Sequence[int] | None) -> Any:
    if places is None:
        return X
    return X.iloc[:, list(places)] if hasattr(X, "iloc") else X[:, list(places)]


def as_vector(values: Any, what: str) -> Any:
    """One value a row, as a NumPy or Dask array or a pandas or Dask Series."""
    if is_a(values, "xarray", "DataArray"):
        is_indexed = values.ndim == 1 and values.indexes and not is_lazy(values.data)
        values = values.to_series() if is_indexed else values.data
    _refuse_sparse(values, what)
    if is_a(values, "polars", "LazyFrame"):
        values = values.collect()
    if is_a(values, "polars", "Series", "DataFrame"):
        values = values.to_pandas()
    if isinstance(values, pd.MultiIndex):
        values = values.to_flat_index()
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        values = pd.Series(values)
    if not (isinstance(values, pd.Series | pd.DataFrame) or is_lazy(values)):
        given, values = values, _as_array(values, what)
        if values.ndim == 0:
            raise ValueError(
                f"{what} should be a 1d array, or a string that names a column; got {reprlib.repr(given)}."
            )
    if is_a(values, "dask.array", "Array"):
        values = fresh(values)
    if values.ndim == 2 and width_of(values) == 1:
        if what == "y":
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warn(message, DataConversionWarning)
        values = values[values.columns[0]] if hasattr(values, "columns") else values[:, 0]
    if values.ndim != 1:
        got = f"{width_of(values)} columns" if values.ndim == 2 else f"{values.ndim} dimensions"
        raise ValueError(f"{what} should be a 1d array, with one value a row; got {got}.")
    return values


def _refuse_sparse(values: Any, what: str) -> None:
    if issparse(values) or is_a(values, "sparse", "SparseArray"):
        raise TypeError(f"Sparse data was passed for {what}, but dense data is required. Use .toarray().")


def _as_array(values: Any, what: str) -> np.ndarray:
    if np.ma.is_masked(values):
        data = values.data if values.dtype.kind == "f" else values.data.astype(object)
        return np.where(values.mask, np.nan, data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} is not a rectangular array: {error}") from None
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)  # or numbers beside text would become text
    return array


def take_rows(part: Any, rows: Any) -> Any:
    """Some rows of an in-memory part, as NumPy or pandas."""
    if isinstance(part, pd.DataFrame | pd.Series):
        return part.iloc[rows]
    if is_a(part, "polars", "DataFrame"):
        return part[rows].to_pandas()
    return _as_array(part[rows], "X") if isinstance(part, np.ma.MaskedArray) else part[rows]

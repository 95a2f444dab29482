"""Arrays and frames, in memory or in Dask, as runs of rows that can be cut anywhere."""

import sys
import uuid
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from dmmi.data._labels import plain
from dmmi.data._warnings import warn

_CHUNK_ROWS = 131_072
_CHUNK_BYTES = 64 * 2**20


def chunk_rows(width: int) -> int:
    """The most rows that a chunk of so many columns holds."""
    rows = dask.config.get("dmmi.chunk-rows", _CHUNK_ROWS)
    if not isinstance(rows, int | np.integer) or rows < 1:
        raise ValueError(f'The Dask setting "dmmi.chunk-rows" must be a positive integer; got {rows!r}.')
    return max(1, min(int(rows), _CHUNK_BYTES // (8 * max(1, width))))


def even_spans(n_rows: int, limit: int) -> list[tuple[int, int]]:
    """The fewest spans of equal length, at most `limit`, that cover the rows."""
    count = -(-n_rows // limit)
    return list(pairwise(n_rows * index // max(1, count) for index in range(count + 1)))


def is_a(value: Any, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return module in sys.modules and isinstance(
        value, tuple(getattr(sys.modules[module], c) for c in classes)
    )


def is_xarray(value: Any) -> bool:
    return is_a(value, "xarray", "Dataset", "DataArray")


def is_lazy(value: Any) -> bool:
    return is_a(value, "dask.array", "Array") or is_a(value, "dask.dataframe", "DataFrame", "Series")


def task(function: Callable[..., Any], *dependencies: Any) -> Delayed:
    """A task under a key of its own, so that no other fit shares or cancels it."""
    name = getattr(function, "func", function).__name__.strip("_")
    key = f"dmmi_{name}-{uuid.uuid4().hex}"
    return delayed(function, name=key, traverse=False)(*dependencies, dask_key_name=key)


def as_matrix(X: Any) -> Any:
    """X as a 2-D NumPy or Dask array, or a pandas, Polars or Dask frame."""
    if is_a(X, "polars", "LazyFrame"):
        X = X.collect()
    if is_a(X, "pyarrow", "Table", "RecordBatch"):
        X = X.to_pandas()
    if isinstance(X, dict) or (isinstance(X, np.ndarray) and X.dtype.names):
        X = pd.DataFrame(X)
    if is_a(X, "polars", "DataFrame"):
        return X
    if not (isinstance(X, pd.DataFrame) or is_lazy(X)):
        X = _as_array(X, "X")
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
        values = values.data
    if is_a(values, "polars", "Series", "DataFrame") or isinstance(values, pd.Index):
        values = pd.Series(values) if isinstance(values, pd.Index) else values.to_pandas()
    if isinstance(values, pd.api.extensions.ExtensionArray):
        values = pd.Series(values)
    if not (isinstance(values, pd.Series | pd.DataFrame) or is_lazy(values)):
        values = _as_array(values, what)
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
    _refuse_sparse(values, what)
    if np.ma.is_masked(values):
        data = values.data if values.dtype.kind == "f" else values.data.astype(object)
        return np.where(values.mask, np.nan, data)
    array = np.asarray(values)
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


@dataclass(frozen=True)
class Source:
    """Consecutive parts, each in memory or a `Delayed`."""

    parts: Sequence[Any]
    offsets: Sequence[int]
    """Where each part starts, and last the number of rows."""

    @staticmethod
    def of(parts: Sequence[Any], lengths: Sequence[int]) -> "Source":
        return Source(parts, np.cumsum([0, *lengths]).tolist())

    def __len__(self) -> int:
        return self.offsets[-1]

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.parts[0], Delayed)

    def cut(self, start: int, stop: int) -> Any:
        """These rows as NumPy or pandas, or a `Delayed` of them."""
        if not self.is_lazy:
            return take_rows(self.parts[0], slice(start, stop))
        cuts, parts = [], []
        for index in range(bisect_right(self.offsets, start) - 1, bisect_right(self.offsets, stop - 1)):
            begin, end = self.offsets[index : index + 2]
            if end > begin:
                cuts.append((slice(max(start - begin, 0), stop - begin), end - begin))
                parts.append(self.parts[index])
        return task(partial(_cut, cuts), *parts)


def _cut(cuts: Sequence[tuple[slice, int]], *parts: Any) -> Any:
    pieces = []
    for (rows, length), part in zip(cuts, parts, strict=True):
        if len(part) != length:
            raise ValueError(
                f"A Dask chunk has {len(part):,} rows where {length:,} were expected. Its declared sizes are "
                "wrong, or it changes from one computation to the next: persist it first."
            )
        pieces.append(take_rows(part, rows))
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    return pd.concat(_with_common_categories(pieces))


def _with_common_categories(pieces: list[Any]) -> list[Any]:
    """pandas would turn categoricals whose categories differ into plain values."""
    if isinstance(pieces[0], pd.Series):
        return [frame.iloc[:, 0] for frame in _with_common_categories([p.to_frame() for p in pieces])]
    common = {}
    for name, dtype in pieces[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and any(piece[name].dtype != dtype for piece in pieces):
            first, *rest = (piece[name].astype("category").cat.categories for piece in pieces)
            labels = first.append(rest).unique()
            common[name] = pd.CategoricalDtype(
                labels.sort_values() if dtype.ordered else labels, dtype.ordered
            )
    return [piece.astype(common) for piece in pieces] if common else pieces


def _same(block: Any) -> Any:
    return block


def fresh(array: Any) -> Any:
    """A Dask array under a name of its own.

    An array from a Zarr store keeps its name when the store is rewritten, so a cluster could answer
    with old blocks. Fused into a step with a new name, the blocks are read afresh.
    """
    return array.map_blocks(_same, name=f"dmmi_read-{uuid.uuid4().hex}", meta=array._meta)


def open_sources(values: Sequence[Any], compute: Callable[[list[Delayed]], list[Any]]) -> list[Source | None]:
    """A source for each value that is not None. Unknown lengths are counted in one pass, by `compute`."""
    # Optimised one by one, X and y would each repeat a shuffle that they share, in different row orders.
    alone = sum(is_lazy(value) for value in values) == 1
    parts: list[Any] = []
    lengths: list[list[Any]] = []
    for value in values:
        if not is_lazy(value):
            parts.append([value])
            lengths.append([0 if value is None else len(value)])
        elif is_a(value, "dask.array", "Array"):
            parts.append(value.to_delayed().ravel().tolist())
            lengths.append(list(value.chunks[0]))
        else:
            parts.append(value.to_delayed(optimize_graph=alone))
            lengths.append([np.nan] * len(parts[-1]))
    unknown = [(i, j) for i, sizes in enumerate(lengths) for j, size in enumerate(sizes) if np.isnan(size)]
    if unknown:
        for (i, j), size in zip(unknown, compute([task(len, parts[i][j]) for i, j in unknown]), strict=True):
            lengths[i][j] = size
    return [None if v is None else Source.of(p, n) for v, p, n in zip(values, parts, lengths, strict=True)]

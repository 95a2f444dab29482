"""The arrays and frames that users have, in memory or in Dask, behind a few common operations."""

import reprlib
import sys
import uuid
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Number
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from scipy.sparse import issparse

from dmmi.data._columns import Columns
from dmmi.data._labels import merge_orders, plain
from dmmi.exceptions import DataConversionWarning, DataWarning, warn

Compute = Callable[[list[Delayed]], list[Any]]

_CHUNK_ROWS = 131_072
_CHUNK_BYTES = 64 * 2**20
_UNORDERED_STEPS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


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
    if not hasattr(X, "columns"):
        return None
    return [plain(name) for name in (X.columns if isinstance(X.columns, list) else X.columns.tolist())]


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
        values = _from_polars(values)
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
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = [_as_array(row, what) for row in values]  # NumPy would drop their masks
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} is not a rectangular array: {error}") from None
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)  # or numbers beside text would become text
    return array


def _from_polars(values: Any) -> Any:
    """A Polars frame or Series in pandas. Arrow, by which it goes, has no integers of 128 bits."""
    polars = sys.modules["polars"]
    if isinstance(values, polars.Series):
        return _from_polars(values.to_frame()).iloc[:, 0]
    wide = [name for name, dtype in values.schema.items() if str(dtype).endswith("Int128")]
    try:
        return (values.cast(dict.fromkeys(wide, polars.Int64)) if wide else values).to_pandas()
    except polars.exceptions.InvalidOperationError:
        return values.cast(dict.fromkeys(wide, polars.Float64)).to_pandas()


def take_rows(values: Any, rows: Any) -> Any:
    """Some rows of an in-memory array or frame, as NumPy or pandas."""
    if isinstance(values, pd.DataFrame | pd.Series | Columns):
        if isinstance(rows, slice) and rows.indices(len(values)) == (0, len(values), 1):
            return values
        return values[rows] if isinstance(values, Columns) else values.iloc[rows]
    if is_a(values, "polars", "DataFrame"):
        return _from_polars(values[rows])
    return _as_array(values[rows], "X") if isinstance(values, np.ma.MaskedArray) else values[rows]


def join_rows(pieces: list[Any]) -> Any:
    """In-memory arrays, Series or frames, end to end."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    return pd.concat(_with_common_categories(pieces))


def _with_common_categories(frames: list[Any]) -> list[Any]:
    """pandas would turn categoricals whose categories differ into plain values."""
    if isinstance(frames[0], pd.Series):
        return [frame.iloc[:, 0] for frame in _with_common_categories([one.to_frame() for one in frames])]
    common = {}
    for name, dtype in frames[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and any(frame[name].dtype != dtype for frame in frames):
            orders = [frame[name].astype("category").cat.categories.tolist() for frame in frames]
            common[name] = pd.CategoricalDtype(merge_orders(orders), dtype.ordered)
    return [frame.astype(common) for frame in frames] if common else frames


def chunk_rows(width: int) -> int:
    """The most rows that a chunk of so many columns holds."""
    rows = dask.config.get("dmmi.chunk-rows", _CHUNK_ROWS)
    if not isinstance(rows, int | np.integer) or rows < 1:
        raise ValueError(f'The Dask setting "dmmi.chunk-rows" must be a positive integer; got {rows!r}.')
    return max(1, min(int(rows), _CHUNK_BYTES // (8 * max(1, width))))


def chunk_bounds(n_rows: int, width: int) -> list[tuple[int, int]]:
    """Where the chunks of a table of this shape start and stop: as few as may be, of equal length."""
    count = -(-n_rows // chunk_rows(width))
    return list(pairwise(n_rows * index // max(1, count) for index in range(count + 1)))


def task(function: Callable[..., Any], *dependencies: Any) -> Delayed:
    """A task under a key of its own, so that no other fit shares or cancels it."""
    name = getattr(function, "func", function).__name__.strip("_")
    key = f"dmmi_{name}-{uuid.uuid4().hex}"
    return delayed(function, name=key, traverse=False)(*dependencies, dask_key_name=key)


def compute_now(tasks: list[Delayed]) -> list[Any]:
    return list(dask.compute(*tasks))


@dataclass(frozen=True)
class Partitions:
    """An array or a frame as consecutive pieces, each in memory or a `Delayed`, to be cut at any row."""

    pieces: Sequence[Any]
    starts: Sequence[int]
    """Where each piece starts, and last the number of rows."""

    @staticmethod
    def of(pieces: Sequence[Any], lengths: Sequence[int]) -> "Partitions":
        return Partitions(pieces, np.cumsum([0, *lengths]).tolist())

    def __len__(self) -> int:
        return self.starts[-1]

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.pieces[0], Delayed)

    def cut(self, start: int, stop: int) -> Any:
        """These rows as NumPy or pandas, or a `Delayed` of them."""
        if not self.is_lazy:
            return take_rows(self.pieces[0], slice(start, stop))
        cuts = []
        pieces = []
        for index in range(bisect_right(self.starts, start) - 1, bisect_right(self.starts, stop - 1)):
            begin, end = self.starts[index : index + 2]
            if end > begin:
                cuts.append((slice(max(start - begin, 0), stop - begin), end - begin))
                pieces.append(self.pieces[index])
        return task(partial(_cut, cuts), *pieces)


def _cut(cuts: Sequence[tuple[slice, int]], *pieces: Any) -> Any:
    for (_, length), piece in zip(cuts, pieces, strict=True):
        if len(piece) != length:
            raise ValueError(
                f"A Dask chunk has {len(piece):,} rows where {length:,} were expected. Its declared sizes "
                "are wrong, or it changes from one computation to the next: persist it first."
            )
    return join_rows([take_rows(piece, rows) for (rows, _), piece in zip(cuts, pieces, strict=True)])


def pieces_of(values: Any) -> tuple[list[Any], list[Any]]:
    """The partitions of an array or a frame, and their lengths: NaN where unknown."""
    if not is_lazy(values):
        return [values], [len(values)]
    if is_a(values, "dask.array", "Array"):
        return values.to_delayed().ravel().tolist(), list(values.chunks[0])
    # Optimised one by one, X and y would each repeat a shuffle that they share, in different orders.
    pieces = values.to_delayed(optimize_graph=False)
    return pieces, [np.nan] * len(pieces)


def open_partitions(arguments: dict[str, Any], compute: Compute) -> dict[str, Partitions]:
    """X and its companions, which must be as long as it. `compute` counts unknown lengths in one pass."""
    pieces, lengths = zip(*map(pieces_of, arguments.values()), strict=True)
    _warn_if_shuffled_apart([first for first, *_ in pieces if isinstance(first, Delayed)])
    unknown = [(i, j) for i, sizes in enumerate(lengths) for j, size in enumerate(sizes) if np.isnan(size)]
    if unknown:
        for (i, j), size in zip(unknown, compute([task(len, pieces[i][j]) for i, j in unknown]), strict=True):
            lengths[i][j] = size
    opened = dict(zip(arguments, map(Partitions.of, pieces, lengths), strict=True))
    for role, partitions in opened.items():
        check_length(len(opened["X"]), len(partitions), role)
    return opened


def check_length(n_rows: int, length: int, role: str) -> None:
    if length != n_rows:
        raise ValueError(
            f"X and {role} have inconsistent numbers of samples: X has {n_rows} rows and {role} has {length}."
        )


def _warn_if_shuffled_apart(samples: Sequence[Delayed]) -> None:
    """Each `.values` of a shuffled frame repeats the shuffle, which puts rows in no fixed order."""
    shuffles, barriers = set(), set()
    for sample in samples:
        names = {str(key[0] if isinstance(key, tuple) else key) for key in sample.dask}
        if steps := frozenset(name for name in names if any(step in name for step in _UNORDERED_STEPS)):
            shuffles.add(steps)
            barriers.add(frozenset(name for name in names if "barrier" in name))
    if len(shuffles) > 1 and len(barriers) > 1:  # either may differ for one and the same shuffle
        warn(
            "X and y (or another argument) come from separate Dask shuffles, so their rows may be "
            "paired wrongly. Pass the frame and its columns, not their arrays, or persist the frame first.",
            DataWarning,
        )

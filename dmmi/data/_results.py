"""A fitted model's functions applied to the user's rows, with results labelled and lazy as the rows are."""

import math
import operator
import uuid
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data._columns import Columns
from dmmi.data._containers import (
    as_matrix,
    compute_now,
    fresh,
    is_a,
    is_lazy,
    is_xarray,
    open_partitions,
    pieces_of,
    select_columns,
    task,
)
from dmmi.data._encode import Encoder, RowFunction
from dmmi.data._inputs import fitted_columns
from dmmi.data._labels import label_index, plain
from dmmi.data._ranges import Ranges
from dmmi.data._schema import Schema
from dmmi.data.names import distinct

if TYPE_CHECKING:
    import xarray as xr

    from dmmi.data._grids import Field, Variables

# The labels along each axis of one row's result, by the axis's name.
Axes = dict[str, Sequence[Any]]


def apply_to_rows(
    function: Callable[[Floats, Floats | None], Any],
    X: Any,
    schema: Schema,
    *,
    axes: Axes | None = None,
    offset: Any = None,
    ranges: Ranges | None = None,
    as_frame: bool = False,
    units: str | None = None,
) -> Any:
    """`function` of X's encoded rows and their offsets, chunk by chunk. It must not change them.

    The result is a NumPy array, a Dask array or a DataArray in `units`, with the `axes` after X's own.
    With `as_frame`, a frame gives a frame of its own kind. `offset` is values, a column's name or None.
    """
    axes = axes or {}
    apply = RowFunction(function, Encoder(schema, ranges), tuple(map(len, axes.values())))
    if is_xarray(X):
        return _apply_to_grid(apply, X, offset, axes, units)
    X, places, offset = fitted_columns(as_matrix(X), schema, offset)
    if isinstance(X, pd.DataFrame) and places is not None:
        X = Columns.of(X, places)
    else:
        X = select_columns(X, places)
    if as_frame and is_a(X, "polars", "DataFrame"):
        names = [": ".join(map(str, labels)) for labels in product(*axes.values())]
        return type(X)(dict(zip(names, apply(X, offset).reshape(len(X), len(names)).T, strict=True)))
    call = partial(_as_frame, apply, axes) if as_frame and hasattr(X, "index") else apply
    if not is_lazy(X):
        return call(X, offset)
    meta = np.empty((0, *apply.shape)) if call is apply else call(X._meta)
    if not (offset is None or np.isscalar(offset)):
        return _apply_in_pairs(call, X, offset, meta)
    call = partial(call, offset=offset)
    if is_a(X, "dask.dataframe", "DataFrame"):
        return X.map_partitions(call, meta=meta, enforce_metadata=False)
    new_axes = list(range(1, meta.ndim))
    chunks = (X.chunks[0], *((size,) for size in apply.shape))
    return X.map_blocks(call, chunks=chunks, drop_axis=1, new_axis=new_axes or None, name=_name(), meta=meta)


def on_rows(values: Any, X: Any, axes: Axes) -> "xr.DataArray":
    """What `apply_to_rows` gave for X, as a DataArray. A table's rows lie along "row", with any index."""
    import xarray as xr

    if is_xarray(values):
        return values
    if np.isnan(values.shape[0]):  # xarray needs the length
        values = _with_lengths(values, as_matrix(X))
    (dim,) = distinct(["row"], taken=list(axes))
    coords: dict[str, Any] = {name: _coordinate(labels) for name, labels in axes.items()}
    if isinstance(X, pd.DataFrame):
        coords[dim] = (dim, X.index.to_flat_index().rename(dim))
    return xr.DataArray(values, coords, [dim, *axes], name="values")


def _with_lengths(values: Any, X: Any) -> Any:
    """Counting X's rows is cheaper than computing the values, and serves if they have its partitions."""
    import dask.array

    lengths = np.diff(open_partitions({"X": X}, compute_now)["X"].starts).tolist()
    if len(lengths) != values.numblocks[0]:
        return values.compute_chunk_sizes()
    return dask.array.Array(values.dask, values.name, (tuple(lengths), *values.chunks[1:]), meta=values._meta)


def _coordinate(labels: Sequence[Any]) -> np.ndarray:
    return label_index(labels).infer_objects().to_numpy()


def as_classes(codes: Any, classes: np.ndarray) -> Any:
    """The labels of class codes that `apply_to_rows` gave. On a grid, a masked cell stays NaN."""
    if is_xarray(codes):
        if is_lazy(codes.data) or np.isnan(codes.data).any():
            classes = np.append(classes.astype(float if classes.dtype.kind in "biuf" else object), np.nan)
        return codes.copy(data=as_classes(codes.data, classes))
    if is_lazy(codes):
        meta = np.empty((0,) * codes.ndim, classes.dtype)
        return codes.map_blocks(partial(as_classes, classes=classes), name=_name(), meta=meta)
    return np.asarray(classes[np.where(np.isnan(codes), -1, codes).astype(np.intp)], classes.dtype)


def _name() -> str:
    return f"dmmi_apply-{uuid.uuid4().hex}"


def _as_frame(apply: RowFunction, axes: Axes, X: pd.DataFrame | Columns, offset: Any = None) -> pd.DataFrame:
    levels = [label_index(labels).infer_objects() for labels in axes.values()]
    columns = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels, names=list(axes))
    values = apply(X, offset).reshape(len(X), len(columns))
    return pd.DataFrame(values, index=X.index, columns=columns, copy=False)


def _apply_in_pairs(call: Callable[..., Any], X: Any, offset: Any, meta: Any) -> Any:
    """`call` of each partition of a lazy X and its offsets."""
    pieces, lengths = pieces_of(X)
    offsets, offset_lengths = pieces_of(offset)
    # Partitions of unknown length that are as many are taken to match, as a frame's own column does.
    if len(pieces) != len(offsets) or not np.array_equal(lengths, offset_lengths, equal_nan=True):
        opened = open_partitions({"X": X, "offset": offset}, compute_now)
        starts = opened["X"].starts
        offsets = [opened["offset"].cut(a, b) if a < b else np.empty(0) for a, b in pairwise(starts)]
        lengths = np.diff(starts).tolist()
    tasks = [task(partial(operator.call, call), *pair) for pair in zip(pieces, offsets, strict=True)]
    if isinstance(meta, pd.DataFrame):
        import dask.dataframe

        return dask.dataframe.from_delayed(tasks, meta, X.divisions, verify_meta=False)
    import dask.array

    blocks = [
        dask.array.from_delayed(t, (n, *meta.shape[1:]), meta=meta)
        for t, n in zip(tasks, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks)


def _apply_to_grid(apply: RowFunction, X: Any, offset: Any, axes: Axes, units: str | None) -> Any:
    import xarray as xr

    from dmmi.data._grids import as_field, fitted_features, grid_offset

    schema = apply.encoder.schema
    features = fitted_features(X, schema)
    apply = replace(apply, encoder=replace(apply.encoder, masking=masking_features(features, schema)))
    dims = result_dims(X, features, schema.sample_dims)
    offsets = [] if offset is None else [grid_offset(X, offset, dims)]
    dims = [dim for one in offsets for dim in one.dims if dim not in dims] + dims
    fields = features.fields(dims) + [as_field(one, dims) for one in offsets]
    shape = tuple(X.sizes[dim] for dim in dims)
    if any(is_lazy(field.data) for field in fields):
        values = _apply_lazily(apply, fields, bool(offsets), shape)
    elif (chunks := _chunks_of(X, dims)) and all(one.size < math.prod(shape) for one in features.variables):
        # Features that only broadcast, as coordinates do, are no sign that the result would fit in memory.
        values = _apply_lazily(apply, [_chunked(field, chunks) for field in fields], bool(offsets), shape)
        values = values.rechunk(dict(enumerate(chunks)))
    else:
        values = _apply_to_cells(apply, fields, bool(offsets), shape)
    coords = X.coords.to_dataset()
    coords = coords.drop_dims([name for name in coords.dims if name not in dims])
    for dim, labels in axes.items():
        while dim in dims or dim in coords.variables:
            dim += "_"
        dims.append(dim)
        coords = coords.assign_coords({dim: (dim, _coordinate(labels))})
    attrs = {} if units is None else {"units": units}
    result = xr.DataArray(values, coords.coords, dims, name=schema.target.label, attrs=attrs)
    return result.transpose(*dims)  # for coordinates of several dimensions


def masking_features(features: "Variables", schema: Schema) -> Sequence[int]:
    """The features that are all missing in a masked cell.

    Coordinates have values there. So has a variable that broadcasts, such as one of time alone. A model
    that takes no missing values would refuse those cells, though it was fitted on this very grid.
    """
    if schema.accepts.missing or features.is_stacked:
        return schema.maskable
    most = max(features.variables[j].ndim for j in schema.maskable)
    return [j for j in schema.maskable if features.variables[j].ndim == most]


def result_dims(X: Any, features: "Variables", sample_dims: Sequence[Any]) -> list[Hashable]:
    """The features' new dimensions, then those of the training y, in its order."""
    known = {plain(dim): dim for dim in X.dims if dim != features.feature_dim}
    new = [dim for dim in features.dims if plain(dim) not in sample_dims]
    return new + [known[dim] for dim in sample_dims if dim in known]


def _chunks_of(X: Any, dims: Sequence[Hashable]) -> list[tuple[int, ...]] | None:
    """Along each of `dims`, the chunks of the widest of X's variables that has any. None if none has."""
    variables = sorted(getattr(X, "data_vars", {"X": X}).values(), key=lambda variable: variable.ndim)
    found = {dim: sizes for variable in variables for dim, sizes in variable.chunksizes.items()}
    return [found.get(dim, (X.sizes[dim],)) for dim in dims] if found.keys() & set(dims) else None


def _chunked(field: "Field", chunks: Sequence[tuple[int, ...]]) -> "Field":
    import dask.array

    cuts = tuple(sizes if size > 1 else (size,) for sizes, size in zip(chunks, field.data.shape, strict=True))
    return replace(field, data=dask.array.from_array(field.data, cuts, name=False))


def _apply_to_cells(
    apply: RowFunction, fields: Sequence["Field"], has_offset: bool, shape: tuple[int, ...]
) -> Floats:
    """With `has_offset`, the last field is the offset."""
    from dmmi.data._grids import Cells

    if has_offset:
        values = apply(Cells(fields[:-1], shape), Cells(fields[-1:], shape, is_vector=True))
    else:
        values = apply(Cells(fields, shape))
    return values.reshape(shape + apply.shape)


def _apply_to_blocks(
    apply: RowFunction, hollow: Sequence["Field"], has_offset: bool, ndim: int, *blocks: Any
) -> Floats:
    fields = [replace(field, data=np.asarray(block)) for field, block in zip(hollow, blocks, strict=True)]
    shape = np.broadcast_shapes(*(field.data.shape[:ndim] for field in fields))
    return _apply_to_cells(apply, fields, has_offset, shape)


def _apply_lazily(
    apply: RowFunction, fields: Sequence["Field"], has_offset: bool, shape: tuple[int, ...]
) -> Any:
    import dask.array

    ndim = len(shape)
    arguments = []
    for field in fields:
        array = (
            fresh(field.data) if is_lazy(field.data) else dask.array.from_array(field.data, -1, name=False)
        )
        arguments += [array, tuple(range(array.ndim))]
    # Axis `ndim` may hold the features, and those after it are the result's own.
    new_axes = dict(enumerate(apply.shape, ndim + 1))
    values = dask.array.blockwise(
        partial(_apply_to_blocks, apply, [replace(field, data=None) for field in fields], has_offset, ndim),
        (*range(ndim), *new_axes),
        *arguments,
        name=_name(),
        new_axes=new_axes,
        concatenate=True,
        dtype=np.float64,
        meta=np.empty((0,) * (ndim + len(new_axes))),
    )
    return dask.array.broadcast_to(values, shape + apply.shape)

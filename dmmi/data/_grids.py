"""A Dataset or a DataArray as a table with a row a cell: its features, found by name, and their cells."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dmmi.data._containers import Partitions, as_vector, chunk_rows, fresh, is_lazy, task
from dmmi.data._inputs import Grid, Header, Inputs, check_index, check_shape, lacks_offset
from dmmi.data._labels import listing, plain, sort_key
from dmmi.data._schema import Offset, Schema
from dmmi.exceptions import UnitsWarning, warn

# Longest first: on a grid of years and months, only the years follow each other.
_TIME_NAMES = ("time", "date", "decade", "year", "season", "quarter", "month", "week", "day", "hour")


def grid_inputs(X: Any, given: dict[str, Any], schema: Schema | None, coords: Sequence[str]) -> Inputs:
    """Line up labelled arrays. With a schema, X's features are those of the fitted model."""
    y = _labelled(X, given["y"], "y", None)
    arrays = {role: y if role == "y" else _labelled(X, v, role, y.sizes) for role, v in given.items()}
    for role, values in arrays.items():
        _check_dims(role, values, y.dims)
    for pair in combinations({"X": X, **arrays}.items(), 2):
        _check_coordinates(*pair[0], *pair[1])

    if schema is None:
        features = _training_features(X, y.dims, _taken(X, given, y), coords)
    else:
        features = fitted_features(X, schema)
        _check_dims("X", features, y.dims)
    positions = list(range(len(features.units)))
    varying = [name for name, values in X.coords.items() if values.size > 1 and {*values.dims} <= {*y.dims}]
    spare = tuple(plain(name) for name in varying if name not in coords)
    check_shape(y.size, len(positions), spare)

    # In order of name, so that a cell's position, and with it its fold, ignores how the input is transposed.
    dims = sorted(y.dims, key=str)
    shape = tuple(y.sizes[dim] for dim in dims)
    limit = chunk_rows(len(positions))
    # Features that only broadcast, as coordinates do, are no sign that a chunked y would fit in memory.
    stays_lazy = any(is_lazy(v.data) for v in arrays.values()) and all(
        v.size < y.size for v in features.variables
    )
    arguments = {"X": _partition_cells(features.fields(dims), shape, limit, False, stays_lazy)}
    for role, values in arrays.items():
        field = as_field(values.variable, dims)
        if is_lazy(field.data) and not arguments["X"].is_lazy:
            field = Field(field.data.compute())
        arguments[role] = _partition_cells([field], shape, limit, is_vector=True)
    feature_dim = None if features.feature_dim is None else plain(features.feature_dim)
    offset = given.get("offset")
    header = Header(
        features.names or positions,
        named=features.names not in (None, positions),
        target="y" if y.name is None else plain(y.name),
        target_units=_units_of(y),
        units=features.units,
        grid=Grid(shape, tuple(map(plain, y.dims)), feature_dim, _time_axis(y, dims), spare),
        offset=None if offset is None else Offset(offset if isinstance(offset, str) else None),
    )
    return Inputs(arguments, header)


def grid_offset(X: Any, offset: Any, dims: Sequence[Hashable]) -> xr.Variable:
    """The offset of new cells, which lie along `dims`."""
    if isinstance(offset, str) and offset not in getattr(X, "variables", X.coords):
        raise lacks_offset(offset)
    values = _labelled(X, offset, "offset", {dim: X.sizes[dim] for dim in dims})
    _check_coordinates("X", X, "offset", values)
    if extra := [dim for dim in values.dims if dim not in X.dims]:
        raise ValueError(f"offset has the dimension {listing(extra)}, which X lacks.")
    return values.variable


def _labelled(X: Any, values: Any, role: str, sizes: Any) -> xr.DataArray:
    """A companion of X as a DataArray. `sizes` are the sample dimensions', or None if y is yet to tell."""
    if isinstance(values, str):
        return _look_up(X, values, f"{role}={values!r} names")
    if isinstance(values, xr.Dataset):
        if len(values.data_vars) != 1:
            raise ValueError(f"{role} must be one variable; got {listing(list(values.data_vars))}.")
        (values,) = values.data_vars.values()
    if isinstance(values, xr.DataArray):
        return values
    if role == "offset" and isinstance(values, Real):
        return xr.DataArray(values)
    if sizes is None:
        dims = list(X.dims if isinstance(X, xr.Dataset) else X.dims[:-1])
        if len(dims) != 1:
            raise ValueError(f"y must be a DataArray or a name, since X has the dimensions {tuple(X.dims)}.")
        sizes = {dims[0]: X.sizes[dims[0]]}
    sizes = dict(sizes)
    values = as_vector(values, role) if len(sizes) == 1 else values
    name = None
    coords = {}
    if isinstance(values, pd.Series):
        name = values.name
        if values.index.name in sizes:
            coords = {values.index.name: values.index}
        elif [len(values)] == list(sizes.values()):
            check_index(X.indexes.get(*sizes), values, role)
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array()
    if not is_lazy(values):
        values = np.asarray(values)
    elif np.isnan(values.size):
        values = values.copy().compute_chunk_sizes()
    if values.shape != tuple(sizes.values()):
        raise ValueError(f"{role} has the shape {values.shape}, but the samples have the shape {sizes}.")
    return xr.DataArray(values, coords, list(sizes)).rename(name)  # or it takes a Dask array's key


def _look_up(X: Any, name: str, what: str) -> xr.DataArray:
    """A variable, a coordinate, or a part of a date such as "time.month"."""
    try:
        return X[name]
    except (KeyError, AttributeError, TypeError):
        known = listing([*getattr(X, "data_vars", ()), *X.coords])
        raise ValueError(f"{what} no variable or coordinate of X, which has {known}.") from None


def _taken(X: Any, given: dict[str, Any], y: xr.DataArray) -> set[Hashable]:
    """The variables that are not features: those given by name, and y itself."""
    taken: set[Hashable] = {values for values in given.values() if isinstance(values, str)}
    if isinstance(X, xr.Dataset) and X.variables.get(y.name) is y.variable:
        taken.add(y.name)
    return taken


def _check_dims(what: str, values: Any, sample_dims: Collection[Hashable]) -> None:
    if extra := [dim for dim in values.dims if dim not in sample_dims]:
        raise ValueError(
            f"{what} has the dimension {listing(extra)}, which y lacks: y has {tuple(sample_dims)}. "
            "Select or average along it, or rename it to match."
        )


def _check_coordinates(one: str, first: Any, other: str, second: Any) -> None:
    """Scalar coordinates may differ: they tell where a field was taken, such as at which height."""
    shared = [dim for dim in second.dims if dim in first.dims]
    if uneven := [dim for dim in shared if first.sizes[dim] != second.sizes[dim]]:
        found = ", ".join(f"{dim!r} ({first.sizes[dim]} and {second.sizes[dim]} long)" for dim in uneven)
        raise ValueError(
            f"The coordinates of {one} and {other} disagree along {found}. "
            'Keep the cells that they share with xarray.align(..., join="inner").'
        )
    ours, theirs = first.coords.variables, second.coords.variables
    names = [name for name in theirs if name in ours and ours[name].ndim and theirs[name].ndim]
    if differing := [name for name in names if not ours[name].broadcast_equals(theirs[name])]:
        way = f"Put them on the same labels in the same order, as with {other}.reindex_like({one})."
        if all(_are_close(ours[name], theirs[name]) for name in differing):  # reindexing would mask these
            way = f"They differ only by rounding: copy them from {one} with {other}.assign_coords."
        raise ValueError(f"The coordinates of {one} and {other} disagree in {listing(differing)}. {way}")


def _are_close(one: xr.Variable, other: xr.Variable) -> bool:
    return one.dtype.kind == other.dtype.kind == "f" and bool(abs(one - other).max() <= 1e-6 * abs(one).max())


def _time_axis(y: xr.DataArray, dims: Sequence[Hashable]) -> int | None:
    """The dimension named "time", else the only one of datetimes, else the longest unit of time by name."""
    timed = [dim for dim in dims if isinstance(y.indexes.get(dim), pd.DatetimeIndex | xr.CFTimeIndex)]
    timed = [dim for dim in dims if dim == "time"] or timed
    for name in _TIME_NAMES:
        timed = timed or [dim for dim in dims if str(dim).casefold() in (name, f"{name}s")]
    return dims.index(timed[0]) if len(timed) == 1 else None


@dataclass(frozen=True)
class Variables:
    """Features as one variable each, or as a single one that holds them along `feature_dim`."""

    variables: Sequence[xr.Variable]
    names: list[Any] | None
    units: list[str | None]
    feature_dim: Hashable | None = None

    @property
    def is_stacked(self) -> bool:
        return any(self.feature_dim in variable.dims for variable in self.variables)

    @property
    def dims(self) -> list[Hashable]:
        """The sample dimensions, in the order of the widest variables."""
        widest_first = sorted(self.variables, key=lambda variable: -variable.ndim)
        return list(dict.fromkeys(d for v in widest_first for d in v.dims if d != self.feature_dim))

    def fields(self, dims: Sequence[Hashable]) -> list["Field"]:
        dims = [*dims, self.feature_dim] if self.is_stacked else dims
        return [as_field(variable, dims) for variable in self.variables]

    def with_coords(self, X: Any, coords: Sequence[str]) -> "Variables":
        """These features, and after them those of `coords` that are not among them."""
        names = self.names or list(range(len(self.units)))
        if not (absent := [name for name in coords if name not in names]):
            return self
        added = [_look_up(X, name, f"coords has {name!r}, which is").variable for name in absent]
        # A date's part may carry the attributes of the date.
        units = [None if "." in name else _units_of(one) for name, one in zip(absent, added, strict=True)]
        variables = self.variables
        if self.is_stacked:
            variables = [self.variables[0].isel({self.feature_dim: place}) for place in range(len(names))]
        return Variables([*variables, *added], [*names, *absent], [*self.units, *units], self.feature_dim)

    def select(self, places: Sequence[int] | None) -> "Variables":
        if places is None:
            return self
        if self.is_stacked:
            variables = [self.variables[0].isel({self.feature_dim: places})]
        else:
            variables = [self.variables[place] for place in places]
        return Variables(variables, None, [self.units[place] for place in places], self.feature_dim)


def _training_features(
    X: Any, sample_dims: Collection[Hashable], taken: Collection[Hashable], coords: Sequence[str]
) -> Variables:
    """The features of a fit. `taken` names the variables that have another role."""
    if isinstance(X, xr.Dataset):
        features = _named(X, [name for name in _data_names(X) if name not in taken])
    elif len(extra := [dim for dim in X.dims if dim not in sample_dims]) == 1:
        features = _along(X, extra[0])
    else:
        raise ValueError(
            f"X must have one dimension that y lacks, to hold the features; X has {X.dims} and y has "
            f"{tuple(sample_dims)}. Pass a Dataset for one feature a variable, "
            "or stack the features' dimensions."
        )
    features = features.with_coords(X, coords)
    if not features.is_stacked:
        for name, variable in zip(features.names or (), features.variables, strict=True):
            _check_dims(f"Variable {name!r} of X", variable, sample_dims)
    return features


def fitted_features(X: Any, schema: Schema) -> Variables:
    """The features of a fitted model, in its order. In a Dataset they may be coordinates too."""
    if isinstance(X, xr.DataArray):
        found = _along(X, _feature_dim(X, schema))
    elif schema.named:
        found = _named(X, [name for name in X.variables if plain(name) in schema.labels] or list(X.variables))
    else:
        found = _named(X, _data_names(X))
        if len(found.units) > 1 and found.names != list(range(len(found.units))):
            raise ValueError(
                "The model was fitted on columns without names, and a Dataset's variables have no order. "
                "List them in the order of training: X[[...]].to_dataarray()."
            )
    found = found.with_coords(X, schema.coords)
    found = found.select(schema.locate(found.names, len(found.units)))
    changes = [
        f"{feature.label!r} is in {units!r} and was in {feature.units!r}"
        for feature, units in zip(schema.features, found.units, strict=True)
        if units and feature.units and units != feature.units
    ]
    if changes:
        warn(
            f"X's units differ from those of training, and are not converted: {'; '.join(changes[:5])}. "
            "Convert the values, or correct the attribute.",
            UnitsWarning,
        )
    return found


def _data_names(X: xr.Dataset) -> list[Hashable]:
    """The data variables, but for those that the CF conventions mark as describing the grid.

    They are sorted, since a Zarr store lists them in no fixed order.
    """
    keys = ("bounds", "climatology", "grid_mapping")
    helpers = {str(v.attrs[key]) for v in X.variables.values() for key in keys if key in v.attrs}
    return sorted(set(X.data_vars) - helpers, key=lambda name: sort_key(plain(name)))


def _named(X: xr.Dataset, names: Sequence[Hashable]) -> Variables:
    variables = [X.variables[name] for name in names]
    return Variables(variables, [plain(name) for name in names], [_units_of(v) for v in variables])


def _along(X: xr.DataArray, dim: Hashable) -> Variables:
    names = [plain(name) for name in X.indexes[dim]] if dim in X.indexes else None
    return Variables([X.variable], names, [_units_of(X)] * X.sizes[dim], dim)


def _units_of(values: Any) -> str | None:
    units = values.attrs.get("units")
    return None if units is None else str(units)


def _feature_dim(X: xr.DataArray, schema: Schema) -> Hashable:
    labels = set(schema.labels)
    new = [dim for dim in X.dims if plain(dim) not in schema.sample_dims]
    short = [dim for dim in new if dim in X.indexes and X.sizes[dim] <= 100 * len(labels)]
    guesses = (
        [dim for dim in X.dims if plain(dim) == schema.feature_dim],
        [dim for dim in short if schema.named and labels & set(map(plain, X.indexes[dim]))],
        new if schema.sample_dims else [],
        X.dims[1:] if X.ndim == 2 and not schema.sample_dims else [],
    )
    for dims in guesses:
        if len(dims) == 1:
            return dims[0]
    way = "label one with their names" if schema.feature_dim is None else f"name it {schema.feature_dim!r}"
    raise ValueError(
        f"None of X's dimensions {X.dims} is known to hold the features {listing(schema.labels)}: "
        f"{way}, or pass a Dataset."
    )


@dataclass(frozen=True)
class Field:
    """A NumPy or Dask array with an axis for each of the grid's, of length 1 where it broadcasts.

    One more axis, if there is one, holds features.
    """

    data: Any
    categories: pd.CategoricalDtype | None = None
    """Where `data` holds a categorical's codes."""


def as_field(variable: xr.Variable, dims: Sequence[Hashable]) -> Field:
    data: Any = variable.data
    categories = None
    if isinstance(variable.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(data)
        data, categories = categorical.codes, categorical.dtype
    elif not is_lazy(data):
        data = np.asarray(data)
    data = data.transpose([variable.dims.index(dim) for dim in dims if dim in variable.dims])
    return Field(data[(*(slice(None) if dim in variable.dims else None for dim in dims), ...)], categories)


@dataclass(frozen=True)
class Cells:
    """In-memory fields as rows in C order. Only the rows that are asked for are broadcast."""

    fields: Sequence[Field]
    shape: tuple[int, ...]
    is_vector: bool = False

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, rows: slice) -> Any:
        index = np.unravel_index(np.arange(*rows.indices(len(self))), (1, *self.shape))
        columns = [self._take(field, index) for field in self.fields]
        if len(columns) == 1 and (self.is_vector or columns[0].ndim == 2):
            return columns[0]
        # Left to infer, pandas would type a column of objects anew in each chunk.
        return pd.DataFrame(
            {
                j: pd.Series(c, dtype=object, copy=False) if c.dtype == object else c
                for j, c in enumerate(columns)
            },
            copy=False,
        )

    def _take(self, field: Field, index: tuple[np.ndarray, ...]) -> Any:
        values = np.broadcast_to(field.data, (1, *self.shape, *field.data.shape[len(self.shape) :]))[index]
        if field.categories is None:
            return values
        return pd.Series(pd.Categorical.from_codes(values, dtype=field.categories))


def _with_blocks(fields: Sequence[Field], blocks: Sequence[Any]) -> list[Field]:
    return [replace(field, data=block) for field, block in zip(fields, blocks, strict=True)]


def _partition_cells(
    fields: Sequence[Field], shape: tuple[int, ...], limit: int, is_vector: bool, lazily: bool = False
) -> Partitions:
    """The cells as rows. If asked, or if a field is lazy, they are lazy pieces of at most `limit` rows."""
    if not (lazily or any(is_lazy(field.data) for field in fields)):
        return Partitions.of([Cells(fields, shape, is_vector)], [math.prod(shape)])
    slabs = _slabs(shape, limit)
    blocks = [_blocks(field.data, slabs) for field in fields]
    hollow = _with_blocks(fields, [None] * len(fields))
    pieces, lengths = [], []
    for place in np.ndindex(*map(len, slabs)):
        sizes = tuple(chunks[i] for chunks, i in zip(slabs, place, strict=True))
        pieces.append(task(partial(_read_cells, hollow, sizes, is_vector), *(b[place] for b in blocks)))
        lengths.append(math.prod(sizes))
    return Partitions.of(pieces, lengths)


def _slabs(shape: tuple[int, ...], limit: int) -> list[tuple[int, ...]]:
    """Chunks of the grid whose blocks are runs of consecutive cells."""
    slabs = []
    for axis, size in enumerate(shape):
        step = min(size, max(1, limit // math.prod(shape[axis + 1 :])))
        slabs.append(tuple(min(step, size - start) for start in range(0, size, step)))
    return slabs


def _blocks(data: Any, slabs: Sequence[tuple[int, ...]]) -> np.ndarray:
    """The `Delayed` that holds each slab's values."""
    import dask.array

    chunks = [(1,) if size == 1 else sizes for size, sizes in zip(data.shape, slabs, strict=False)]
    chunks += [(size,) for size in data.shape[len(slabs) :]]
    array = (
        fresh(data).rechunk(tuple(chunks), method="tasks")
        if is_lazy(data)
        else dask.array.from_array(data, tuple(chunks), name=False)
    )
    blocks = array.to_delayed().reshape(array.numblocks[: len(slabs)])
    return np.broadcast_to(blocks, tuple(map(len, slabs)))


def _read_cells(hollow: Sequence[Field], shape: tuple[int, ...], is_vector: bool, *blocks: Any) -> Any:
    return Cells(_with_blocks(hollow, [np.asarray(block) for block in blocks]), shape, is_vector)[:]

"""The features of a Dataset or DataArray, found by name."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dmmi.data._cells import Field
from dmmi.data._containers import is_lazy
from dmmi.data._labels import listing, plain, sort_key
from dmmi.data._schema import Schema
from dmmi.exceptions import UnitsWarning, warn


@dataclass(frozen=True)
class Variables:
    """Features as one variable each, or as a single one that holds them along `feature_dim`."""

    variables: Sequence[xr.Variable]
    names: list[Any] | None
    units: list[str | None]
    feature_dim: Hashable | None = None

    @property
    def dims(self) -> list[Hashable]:
        """The sample dimensions, in the order of the widest variables."""
        widest_first = sorted(self.variables, key=lambda variable: -variable.ndim)
        return list(dict.fromkeys(d for v in widest_first for d in v.dims if d != self.feature_dim))

    def fields(self, dims: Sequence[Hashable]) -> list[Field]:
        dims = dims if self.feature_dim is None else [*dims, self.feature_dim]
        return [as_field(variable, dims) for variable in self.variables]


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


def units_of(values: Any) -> str | None:
    units = values.attrs.get("units")
    return None if units is None else str(units)


def training_features(X: Any, sample_dims: Collection[Hashable], taken: Collection[Hashable]) -> Variables:
    """The features of a fit. `taken` names the variables that are y, weights or groups."""
    if isinstance(X, xr.DataArray):
        extra = [dim for dim in X.dims if dim not in sample_dims]
        if len(extra) != 1:
            raise ValueError(
                f"X must have one dimension that y lacks, to hold the features; X has {X.dims} and y has "
                f"{tuple(sample_dims)}. Pass a Dataset for one feature a variable, "
                "or stack the features' dimensions."
            )
        return _along(X, extra[0])
    names = [name for name in _data_names(X) if name not in taken]
    for name in names:
        check_dims(f"Variable {name!r} of X", X[name], sample_dims)
    return _named(X, names)


def check_dims(what: str, values: Any, sample_dims: Collection[Hashable]) -> None:
    if extra := [dim for dim in values.dims if dim not in sample_dims]:
        raise ValueError(
            f"{what} has the dimension {listing(extra)}, which y lacks: y has {tuple(sample_dims)}. "
            "Select or average along it, or rename it to match."
        )


def fitted_features(X: Any, schema: Schema) -> Variables:
    """The features of a fitted model, in its order. In a Dataset they may be coordinates too."""
    if isinstance(X, xr.DataArray):
        dim = _feature_dim(X, schema)
        places = schema.locate(_along(X, dim).names, X.sizes[dim])
        found = _along(X if places is None else X.isel({dim: places}), dim)
    else:
        names = list(X.variables) if schema.named else _data_names(X)
        labels = [plain(name) for name in names]
        if not schema.named and len(labels) > 1 and labels != list(range(len(labels))):
            raise ValueError(
                "The model was fitted on columns without names, and a Dataset's variables have no order. "
                "List them in the order of training: X[[...]].to_dataarray()."
            )
        places = schema.locate(labels, len(names))
        found = _named(X, names if places is None else [names[place] for place in places])
    changes = [
        f"{feature.label!r} is in {units!r} and was in {feature.units!r}"
        for feature, units in zip(schema.features, found.units, strict=True)
        if units and feature.units and units != feature.units
    ]
    if changes:
        warn(
            f"X's units differ from those of training, and are not converted: {'; '.join(changes[:5])}.",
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
    return Variables(variables, [plain(name) for name in names], [units_of(v) for v in variables])


def _along(X: xr.DataArray, dim: Hashable) -> Variables:
    names = [plain(name) for name in X.indexes[dim]] if dim in X.indexes else None
    return Variables([X.variable], names, [units_of(X)] * X.sizes[dim], dim)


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

"""X and its companions (y, weights, offset and groups), checked against each other and lined up by row."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from dmmi._types import Floats, Ints
from dmmi.data._columns import NUMBER, parse_column, parse_numbers
from dmmi.data._containers import (
    Compute,
    Partitions,
    as_vector,
    column_names,
    is_a,
    is_lazy,
    open_partitions,
    select_columns,
    take_rows,
    task,
    width_of,
)
from dmmi.data._labels import listing, plain
from dmmi.data._schema import Offset, Schema, suggest_coords


@dataclass(frozen=True)
class Grid:
    """How the rows lie on the dimensions of xarray input."""

    shape: tuple[int, ...]
    """The rows are the cells of this shape, in C order."""
    sample_dims: tuple[Any, ...]
    """As y has them, which need not be the order of `shape`."""
    feature_dim: Any
    time_axis: int | None
    spare_coords: tuple[Any, ...]
    """The coordinates that could be features and are not."""


@dataclass(frozen=True)
class Header:
    """What is known of the input before any row is read."""

    labels: Sequence[Any]
    named: bool
    target: Any = "y"
    target_units: str | None = None
    units: Sequence[str | None] | None = None
    grid: Grid | None = None
    """For xarray input, where NaN in y marks a masked cell."""
    offset: Offset | None = None

    @property
    def y_name(self) -> str:
        return "y" if self.target == "y" else f"y ({self.target!r})"


@dataclass(frozen=True)
class RawChunk:
    """The rows of a chunk that count: those with weight, and not masked. X and groups are as given."""

    X: Any
    y: Floats
    weight: Floats
    offset: Floats | None
    groups: dict[str, Any]
    """By each grouping's role."""
    position: Ints
    classes: dict[Any, np.ndarray]
    """Where y holds class codes: the plain label of each, with an array that holds the user's own."""
    uncut: tuple[Any, Any]
    """y and the first grouping in every row, for a splitter."""
    grades: Sequence[Any] = ()
    """Where y is an ordered categorical: the labels that it declares."""

    def without(self, dropped_classes: Collection[Any]) -> "RawChunk":
        """As if the rows of these classes had no weight."""
        kept_codes = [code for code, label in enumerate(self.classes) if label not in dropped_classes]
        classes = {label: given for label, given in self.classes.items() if label not in dropped_classes}
        kept = np.flatnonzero(np.isin(self.y, kept_codes))
        y = np.searchsorted(kept_codes, self.y[kept]).astype(np.float64)
        X = take_rows(self.X, kept)
        offset = None if self.offset is None else self.offset[kept]
        groups = {role: take_rows(values, kept) for role, values in self.groups.items()}
        position = self.position[kept]
        return RawChunk(X, y, self.weight[kept], offset, groups, position, classes, self.uncut, self.grades)


@dataclass(frozen=True)
class Inputs:
    arguments: dict[str, Partitions]
    """"X", those of "y", "sample_weight" and "offset" that were given, and a role for each grouping."""
    header: Header

    @property
    def X(self) -> Partitions:
        return self.arguments["X"]

    def visit(self, function: Callable[[RawChunk], Any], start: int, stop: int, has_classes: bool) -> Any:
        """`function` of these rows: a `Delayed` if X is lazy, and else a call to make."""
        cuts = {role: partitions.cut(start, stop) for role, partitions in self.arguments.items()}
        lazy = {role: cuts[role] for role in cuts if isinstance(cuts[role], Delayed)}
        held = cuts | dict.fromkeys(lazy)  # which keeps the groupings in their order
        call = partial(_visit, function, partial(_read, self.header, start, has_classes), held, list(lazy))
        return task(call, *lazy.values()) if self.X.is_lazy else call


def table_inputs(
    X: Any, given: dict[str, Any], compute: Compute, schema: Schema | None, coords: Sequence[str]
) -> Inputs:
    if is_a(X, "dask.dataframe", "DataFrame") and not any(map(is_lazy, given.values())):
        X = X.optimize()  # once for all the columns named, so that a file's other columns are not read
    vectors = {role: vector_of(X, v, role) for role, v in given.items() if role != "offset" or schema is None}
    source = None
    if schema is None:
        X, source = _training_features(X, given, coords)
    else:
        X, places, offset = fitted_columns(X, schema, given.get("offset"))
        X = select_columns(X, places)
        vectors |= {} if offset is None else {"offset": offset}
    names = column_names(X)
    positions = list(range(width_of(X)))
    target = _target(given["y"], vectors["y"])
    header = Header(names or positions, names not in (None, positions), *target, offset=source)
    constants = {role: vectors.pop(role) for role in list(vectors) if isinstance(vectors[role], Real)}
    arguments = open_partitions({"X": X, **vectors}, compute)
    for role, value in constants.items():
        arguments[role] = Partitions.of([np.broadcast_to(value, len(arguments["X"]))], [len(arguments["X"])])
    for role, vector in vectors.items():
        check_index(getattr(X, "index", None), vector, role)
    return Inputs(arguments, header)


def vector_of(X: Any, values: Any, role: str) -> Any:
    """One value for each row of X, given as such or by a column's name. It is lazy only if X is."""
    if isinstance(values, str):
        names = column_names(X)
        if names is None or values not in names:
            known = "has no names" if names is None else f"has {listing(names)}"
            raise ValueError(f"{role}={values!r} is not the name of a column of X, which {known}.")
        values = X[values]
    if role in ("sample_weight", "offset") and isinstance(values, Real):
        noun = role.removeprefix("sample_")
        raise ValueError(f"{role} must hold one {noun} a row; got the single number {values!r}.")
    vector = as_vector(values, role)
    return vector.compute() if is_lazy(vector) and not is_lazy(X) else vector


def _training_features(X: Any, given: dict[str, Any], coords: Sequence[str]) -> tuple[Any, Offset | None]:
    """X with the `coords` and without the columns that have another role, and where the offset is."""
    if coords and column_names(X) is None:
        raise ValueError(
            f"coords={list(coords)!r} needs a Dataset, a DataArray or a DataFrame; X is an array."
        )
    X = _with_coords(X, coords)
    names = column_names(X) or []
    column = given.get("offset")
    taken = {values for values in given.values() if isinstance(values, str)}
    offset = None if column is None else Offset()
    if isinstance(column, str):
        offset = Offset(column, sum(name not in taken for name in names[: names.index(column)]))
    places = [place for place, name in enumerate(names) if name not in taken]
    return select_columns(X, places if taken else None), offset


def fitted_columns(X: Any, schema: Schema, offset: Any) -> tuple[Any, list[int] | None, Any]:
    """X with any coordinates, where a fitted model's features are in it, and the offset of its rows.

    The offset is a vector, a single number or None.
    """
    names, width = column_names(X), width_of(X)
    is_bare = names in (None, list(range(width)))
    if schema.coords and not is_bare:
        X = _with_coords(X, schema.coords)
        names, width = column_names(X), width_of(X)
    place = None if schema.offset is None else schema.offset.position
    if is_bare and place is not None and width == len(schema.features) + 1:  # as tools such as shap pass it
        if isinstance(offset, str):
            offset = select_columns(X, [place])
        X = select_columns(X, [j for j in range(width) if j != place])
        names = None
        width = width - 1
    elif isinstance(offset, str) and offset not in (names or ()):
        raise lacks_offset(offset)
    if not (offset is None or isinstance(offset, Real)):
        offset = vector_of(X, offset, "offset")
    return X, schema.locate(names, width), offset


def lacks_offset(name: str) -> ValueError:
    return ValueError(f"X lacks the offset's column {name!r}. Add it, or pass its values as offset=.")


def _with_coords(frame: Any, coords: Sequence[str]) -> Any:
    """A frame with a column for each of `coords`: a level of its index, or a date's part as in xarray."""
    absent = [name for name in coords if name not in frame.columns]
    if not absent:
        return frame
    if is_lazy(frame):
        return frame.map_partitions(_with_coords, absent, meta=_with_coords(frame._meta, absent))
    if is_a(frame, "polars", "DataFrame"):
        frame = take_rows(frame, slice(None))
    return frame.assign(**{name: _coordinate(frame, name) for name in absent})


def _coordinate(frame: pd.DataFrame, name: str) -> Any:
    if name in frame.index.names:
        return frame.index.get_level_values(name)
    base, _, part = name.partition(".")
    if base not in (*frame.columns, *frame.index.names):
        raise ValueError(f"coords names {name!r}, but X has no column or index named {base!r}.")
    import xarray as xr

    times = pd.Index(frame[base]) if base in frame.columns else frame.index.get_level_values(base)
    times = times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times
    try:
        return getattr(xr.DataArray(times.to_numpy()).dt, part).to_numpy()
    except (AttributeError, TypeError):
        raise ValueError(f"coords names {name!r}, but {base!r} holds no dates with a {part!r}.") from None


def _target(given: Any, vector: Any) -> tuple[Any, str | None]:
    """The name and units of y."""
    name, units = None, None
    if is_a(given, "xarray", "DataArray"):
        name, units = given.name, given.attrs.get("units")
    elif not is_a(vector, "dask.array", "Array"):  # whose name is a key
        name = getattr(vector, "name", None)
    return "y" if name is None or name == "" else plain(name), None if units is None else str(units)


def check_shape(n_rows: int, n_features: int, spare_coords: Sequence[Any] = ()) -> None:
    if n_rows == 0 or n_features == 0:
        what, advice = ("feature", suggest_coords(spare_coords)) if n_rows else ("sample", "")
        raise ValueError(
            f"X has 0 {what}(s) (shape={n_rows, n_features}) while a minimum of 1 is required.{advice}"
        )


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


def _visit(
    function: Callable[[RawChunk], Any],
    read: Callable[..., RawChunk],
    held: dict[str, Any],
    lazy_roles: Sequence[str],
    *computed: Any,
) -> Any:
    arguments = held | dict(zip(lazy_roles, computed, strict=True))
    if computed:
        for role, values in arguments.items():
            check_index(getattr(arguments["X"], "index", None), values, role)
    return function(read(**arguments))


def _read(
    header: Header,
    start: int,
    has_classes: bool,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    **groups: Any,
) -> RawChunk:
    what = header.y_name
    labels = y if has_classes else None
    y, reading = parse_column(y, what, as_levels=True) if has_classes else (parse_numbers(y, what), NUMBER)
    weight = np.ones(len(y)) if sample_weight is None else parse_numbers(sample_weight, "sample_weight")
    offset = None if offset is None else parse_numbers(offset, "offset")
    position = np.arange(start, start + len(y))
    uncut = (labels if has_classes else y, next(iter(groups.values()), None))
    if header.grid is not None:
        weight = np.where(np.isnan(y), 0.0, weight)
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        found = "NaN" if np.isnan(weight[bad][0]) else weight[bad][0]
        raise ValueError(
            f"sample_weight must be finite and not negative; row {position[bad][0]} has the weight {found}."
        )
    if not weight.all():
        kept = np.flatnonzero(weight)
        y, weight, position = y[kept], weight[kept], position[kept]
        X, labels, offset = (None if each is None else take_rows(each, kept) for each in (X, labels, offset))
        groups = {role: take_rows(values, kept) for role, values in groups.items()}
    if (bad := ~np.isfinite(y)).any():
        found = "infinity" if np.isinf(y[bad][0]) else "NaN, a missing label" if has_classes else "NaN"
        raise ValueError(
            f"Input {what} contains {found}, as in row {position[bad][0]}. "
            "Drop such rows or give them weight 0."
        )
    if offset is not None:
        check_offset(offset, position)
    y, classes = _number_classes(y, labels, what) if has_classes else (y, {})
    grades = reading.labels if reading.kind == "ordered" else ()
    return RawChunk(X, y, weight, offset, groups, position, classes, uncut, grades)


def check_offset(offset: Floats, position: Ints | None = None) -> None:
    if (bad := ~np.isfinite(offset)).any():
        value = offset[bad][0]
        where = "" if position is None else f" in row {position[bad][0]}"
        cause = ", as the log of an exposure of 0 is" if value == -np.inf else ""
        raise ValueError(
            f"offset must be finite; it is {'NaN' if np.isnan(value) else value}{where}{cause}. "
            "Drop such rows, or fill them in."
        )


def _number_classes(codes: Floats, labels: Any, what: str) -> tuple[Floats, dict[Any, np.ndarray]]:
    """Codes without gaps, and their classes as `RawChunk` holds them."""
    _, first, dense = np.unique(codes, return_index=True, return_inverse=True)
    classes = np.asarray(take_rows(labels, first))
    if not isinstance(labels.dtype, pd.CategoricalDtype):
        for label in classes.tolist():
            if isinstance(label, float) and not label.is_integer():
                raise ValueError(
                    f"Unknown label type: {what} is continuous, with values such as {label:g}, and a "
                    "classifier needs classes. Use a regressor, or make y a categorical if these are labels."
                )
    return dense.astype(np.float64), {plain(label): classes[[code]] for code, label in enumerate(classes)}

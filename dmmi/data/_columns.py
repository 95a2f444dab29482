"""From rows of any dtype, in NumPy or pandas, to float64."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data._labels import label_index, plain


@dataclass(frozen=True)
class Column:
    """How to read a column's floats. Datetimes are seconds since 1970 (UTC), and timedeltas seconds."""

    kind: str
    labels: Sequence[Any] = ()
    """For levels: the label of each code. These codes hold for one block only."""
    zone: str | None = None


NUMBER = Column("number")


@dataclass(frozen=True)
class Block:
    """Some rows as a C-ordered matrix, which may be the user's own memory."""

    values: Floats
    columns: dict[int, Column] = field(default_factory=dict)
    """The columns that are not plain numbers."""


def parse_block(rows: Any, names: Sequence[Any], as_levels: Collection[int] = ()) -> Block:
    """Read a 2-D array or a DataFrame. The columns in `as_levels` are labels, whatever their dtype."""
    is_frame = isinstance(rows, pd.DataFrame)
    if is_frame:
        others = [j for j, dtype in enumerate(rows.dtypes) if j in as_levels or not _is_plain(dtype)]
    else:
        others = list(as_levels if _is_plain(rows.dtype) else range(rows.shape[1]))
    if not others:
        return Block(np.ascontiguousarray(rows.to_numpy(np.float64) if is_frame else rows, dtype=np.float64))
    values, columns = np.empty(rows.shape), {}
    cells = rows.iloc if is_frame else rows
    if len(others) < len(names):
        numbers = np.delete(np.arange(len(names)), others)
        values[:, numbers] = cells[:, numbers]
    for j in others:
        values[:, j], column = parse_column(cells[:, j], f"Column {names[j]!r} of X", j in as_levels)
        if column is not NUMBER:
            columns[j] = column
    return Block(values, columns)


def parse_column(values: Any, what: str, as_levels: bool = False) -> tuple[Floats, Column]:
    """Read a 1-D array or a Series. `what` names it in messages."""
    if isinstance(values, pd.Series):
        values = _without_arrow(values)
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(values)
        return _levels(categorical.codes, categorical.categories, "ordered" if dtype.ordered else "levels")
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    if as_levels or dtype.kind in "UST" or isinstance(dtype, pd.StringDtype):
        return _factorize(values, what)
    if dtype.kind in "biuf":
        if not isinstance(dtype, np.dtype):
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.ascontiguousarray(values, np.float64), Column("boolean") if dtype.kind == "b" else NUMBER
    if isinstance(dtype, pd.PeriodDtype):
        return _times(pd.PeriodIndex(values).to_timestamp())
    if dtype.kind in "mM":
        return _times(pd.Index(values))
    return _objects(np.asarray(values, dtype=object), what)


def as_numbers(values: Floats, column: Column, what: str) -> tuple[Floats, Column]:
    """Read levels by what their labels are, so that a categorical of numbers gives those numbers."""
    if column.kind not in ("levels", "ordered"):
        return values, column
    numbers, inner = _objects(label_index(column.labels).to_numpy(), what)
    return recode(values, numbers), inner


def recode(codes: Floats, new: np.ndarray) -> Floats:
    """`new[codes]`, where NaN stays NaN."""
    return np.append(new, np.nan)[np.where(np.isnan(codes), -1, codes).astype(np.intp)]


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _without_arrow(values: pd.Series) -> pd.Series:
    if not isinstance(values.dtype, pd.ArrowDtype) or values.dtype.kind in "biuf":
        return values
    import pyarrow

    return pyarrow.array(values).to_pandas()


def _factorize(values: Any, what: str) -> tuple[Floats, Column]:
    try:
        codes, labels = pd.factorize(values.astype(object) if values.dtype.kind in "UST" else values)
    except TypeError as error:
        raise TypeError(
            f"{what} holds a container ({error}). Each value of the argument must be a string or a number."
        ) from None
    return _levels(codes, labels, "levels")


def _levels(codes: np.ndarray, labels: Any, kind: str) -> tuple[Floats, Column]:
    labels = labels.tolist() if labels.dtype.kind not in "mM" else list(labels)
    # Labels that differ only in type, such as "a" and b"a", become one.
    merged, distinct = pd.factorize(label_index([plain(label) for label in labels]).to_numpy())
    return np.append(merged, np.nan)[codes], Column(kind, distinct.tolist())


def _times(times: Any) -> tuple[Floats, Column]:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[times.unit]
    # Whole seconds and fractions apart, so that the result is the same at every resolution.
    ticks = times.asi8
    fraction = np.fmod(ticks, per_second)
    seconds = np.where(times.isna(), np.nan, (ticks - fraction) // per_second + fraction / per_second)
    if isinstance(times, pd.TimedeltaIndex):
        return seconds, Column("timedelta")
    return seconds, Column("datetime", zone=None if times.tz is None else _zone_name(times.tz))


def _zone_name(zone: Any) -> str:
    try:
        pd.Timestamp(0, tz=str(zone))
    except (KeyError, ValueError):  # a zone without a name, which serves only to label plots
        return "UTC"
    return str(zone)


def _objects(values: np.ndarray, what: str) -> tuple[Floats, Column]:
    """Read Python objects by the types of those that are not missing."""
    present = ~pd.isna(values)
    seen = values[present]
    types = set(map(type, seen))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(kind, kinds) for kind in types)

    if types and all_are(timedelta, np.timedelta64):
        numbers, column = _times(pd.to_timedelta(seen))
    elif all_are(Real, Decimal, np.bool_):
        numbers = seen.astype(np.float64)
        column = Column("boolean") if types and all_are(bool, np.bool_) else NUMBER
    elif all_are(date, np.datetime64):
        zoned = {getattr(moment, "tzinfo", None) is not None for moment in seen}
        if len(zoned) > 1:
            raise ValueError(f"{what} mixes datetimes with and without a time zone. Give them all one.")
        numbers, column = _times(pd.to_datetime(seen, utc=zoned.pop()))
    elif all_are(time):
        numbers = np.array([t.hour * 3600 + t.minute * 60 + t.second + t.microsecond / 1e6 for t in seen])
        column = Column("timedelta")
    elif all_are(Complex):
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    else:
        return _factorize(values, what)
    result = np.full(len(values), np.nan)
    result[present] = numbers
    return result, column

"""From columns of any dtype, in NumPy or pandas, to float64, and from times back to dates."""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta, timezone
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data._labels import listing, objects, plain

DAY = 86_400
_EPOCH = "seconds since 1970-01-01"
YEAR_DAYS = {"noleap": 365, "all_leap": 366, "360_day": 360, "julian": 365.25}


@dataclass(frozen=True)
class Reading:
    """What a column's floats stand for. Datetimes are seconds since 1970 (UTC), and timedeltas seconds."""

    kind: str
    labels: Sequence[Any] = ()
    """For levels: the label of each code. These codes hold for one chunk only."""
    zone: str | None = None
    calendar: str | None = None


NUMBER = Reading("number")


@dataclass(frozen=True)
class Columns:
    """A pandas frame's columns as bare arrays. For a few rows, pandas' indexing would be most of the cost."""

    arrays: Sequence[Any]
    index: pd.Index

    @staticmethod
    def of(frame: pd.DataFrame, places: Sequence[int] | None = None) -> "Columns":
        # The public way builds a Series for each column, which takes ten times as long.
        quick = getattr(frame, "_iter_column_arrays", None)
        arrays = list(quick()) if quick else [series.array for _, series in frame.items()]
        return Columns(arrays if places is None else [arrays[place] for place in places], frame.index)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice) -> "Columns":
        return Columns([array[rows] for array in self.arrays], self.index[rows])


def parse_rows(
    rows: Any, names: Sequence[Any], as_levels: Collection[int] = ()
) -> tuple[Floats, dict[int, Reading]]:
    """A 2-D array, a DataFrame or its `Columns` as a C-ordered matrix, perhaps in the user's own memory.

    The readings are those of the columns that are not plain numbers. The columns in `as_levels` are
    labels, whatever their dtype.
    """
    if isinstance(rows, pd.DataFrame):
        is_plain = not as_levels and all(map(_is_plain, rows.dtypes.to_numpy()))
        rows = rows.to_numpy(np.float64) if is_plain else Columns.of(rows)
    if isinstance(rows, np.ndarray) and not as_levels and _is_plain(rows.dtype):
        return np.ascontiguousarray(rows, dtype=np.float64), {}
    values = np.empty((len(rows), len(names)))
    readings = {}
    for j, column in enumerate(rows.arrays if isinstance(rows, Columns) else rows.T):
        values[:, j], reading = parse_column(column, f"Column {names[j]!r} of X", j in as_levels)
        if reading is not NUMBER:
            readings[j] = reading
    return values, readings


def parse_column(values: Any, what: str, as_levels: bool = False) -> tuple[Floats, Reading]:
    """Read a 1-D array or a Series. `what` names it in messages."""
    if isinstance(values, pd.Series):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    dtype = values.dtype
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf":
        import pyarrow

        return parse_column(pyarrow.array(values).to_pandas(), what, as_levels)
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    if as_levels and len(values) == 1 and isinstance(label := values[0], str | int):
        return np.zeros(1), Reading("levels", [plain(label)])  # one row needs no hash table
    if isinstance(dtype, pd.CategoricalDtype):
        return _categories(values)
    if isinstance(values, np.ndarray) and not dtype.isnative:  # as from a netCDF-3 or FITS file
        values = values.astype(dtype.newbyteorder("="))
    if as_levels or dtype.kind in "UST" or isinstance(dtype, pd.StringDtype):
        return _factorize(values, what)
    if dtype.kind in "biuf":
        if not isinstance(values, np.ndarray):
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.ascontiguousarray(values, np.float64), Reading("boolean") if dtype.kind == "b" else NUMBER
    if isinstance(dtype, pd.PeriodDtype):
        return _times(pd.PeriodIndex(values).to_timestamp())
    if dtype.kind in "mM":
        return _times(pd.Index(values))
    return _objects(np.asarray(values, dtype=object), what)


def parse_numbers(values: Any, what: str) -> Floats:
    """A column that must hold numbers, such as y or the weights."""
    numbers, reading = as_numbers(*parse_column(values, what), what)
    if reading.kind not in ("number", "boolean") and not np.isnan(numbers).all():
        # One odd cell makes a reader leave the whole column as text, so show those first.
        odd = np.isnan(pd.to_numeric([str(label) for label in reading.labels], errors="coerce"))
        examples = [reading.labels[place] for place in np.argsort(~odd, kind="stable")[:3]]
        found = f"text such as {listing(examples)}" if examples else f"{reading.kind}s"
        raise ValueError(f"{what} must hold numbers; it holds {found}.")
    return numbers


def as_numbers(values: Floats, reading: Reading, what: str) -> tuple[Floats, Reading]:
    """Read levels by what their labels are, so that a categorical of numbers gives those numbers."""
    if reading.kind not in ("levels", "ordered"):
        return values, reading
    numbers, inner = _objects(objects(reading.labels), what)
    return recode(values, numbers), inner


def recode(codes: Floats, new: np.ndarray) -> Floats:
    """`new[codes]`, where NaN stays NaN."""
    return np.append(new, np.nan)[np.where(np.isnan(codes), -1, codes).astype(np.intp)]


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _categories(values: pd.Categorical) -> tuple[Floats, Reading]:
    codes, labels = values.codes, values.categories
    if not values.ordered and len(codes) < len(labels):  # so that a few rows do not pay for all levels
        used = np.unique(codes[codes >= 0])
        codes, labels = np.where(codes < 0, -1, np.searchsorted(used, codes)), labels.take(used)
    return _levels(codes, labels, "ordered" if values.ordered else "levels")


def _factorize(values: Any, what: str) -> tuple[Floats, Reading]:
    try:
        codes, labels = pd.factorize(values.astype(object) if values.dtype.kind in "UST" else values)
    except TypeError as error:
        raise TypeError(
            f"{what} holds a container ({error}). Each value of the argument must be a string or a number."
        ) from None
    return _levels(codes, labels, "levels")


def _levels(codes: np.ndarray, labels: Any, kind: str) -> tuple[Floats, Reading]:
    # Labels that differ only in type, such as "a" and b"a", become one.
    distinct: dict[Any, int] = {}
    labels = labels.tolist() if labels.dtype.kind not in "mM" else labels
    merged = [distinct.setdefault(plain(label), len(distinct)) for label in labels]
    return np.array([*merged, np.nan])[codes], Reading(kind, list(distinct))


def _objects(values: np.ndarray, what: str) -> tuple[Floats, Reading]:
    """Read Python objects by the types of those that are not missing."""
    present = ~pd.isna(values)
    seen = values[present]
    types = set(map(type, seen))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(kind, kinds) for kind in types)

    if types and all_are(timedelta, np.timedelta64):
        numbers, reading = _times(pd.to_timedelta(seen))
    elif all_are(Real, Decimal, np.bool_):
        numbers = seen.astype(np.float64)
        reading = Reading("boolean") if types and all_are(bool, np.bool_) else NUMBER
    elif all_are(date, np.datetime64):
        zoned = {getattr(moment, "tzinfo", None) is not None for moment in seen}
        if len(zoned) > 1:
            raise ValueError(f"{what} mixes datetimes with and without a time zone. Give them all one.")
        numbers, reading = _times(pd.to_datetime(seen, utc=zoned.pop()))
    elif "cftime" in sys.modules and all_are(sys.modules["cftime"].datetime):
        numbers, reading = _calendar_times(seen, what)
    elif all_are(time):
        numbers = np.array([t.hour * 3600 + t.minute * 60 + t.second + t.microsecond / 1e6 for t in seen])
        reading = Reading("timedelta")
    elif all_are(Complex):
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    else:
        return _factorize(values, what)
    result = np.full(len(values), np.nan)
    result[present] = numbers
    return result, reading


def _times(times: Any) -> tuple[Floats, Reading]:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[times.unit]
    # Whole seconds and fractions apart, so that the result is the same at every resolution.
    ticks = times.asi8
    fraction = np.fmod(ticks, per_second)
    seconds = np.where(times.isna(), np.nan, (ticks - fraction) // per_second + fraction / per_second)
    if isinstance(times, pd.TimedeltaIndex):
        return seconds, Reading("timedelta")
    return seconds, Reading("datetime", zone=None if times.tz is None else _zone_name(times.tz))


def _zone_name(zone: Any) -> str:
    """A name by which pandas finds the zone again, on any machine."""
    name = str(zone)
    if path := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.+)'\)", name):  # dateutil's
        name = path[1]
    try:
        pd.Timestamp(0, tz=name)
    except (KeyError, ValueError):
        return str(timezone(zone.utcoffset(None) or timedelta(0)))
    return name


def _calendar_times(moments: np.ndarray, what: str) -> tuple[Floats, Reading]:
    # A grid repeats the same few objects in every cell, and converting one is slow.
    _, first, repeats = np.unique(np.fromiter(map(id, moments), np.int64), True, True)
    calendar, *others = sorted({moment.calendar for moment in moments[first]})
    if others:
        raise ValueError(f"{what} mixes the calendars {listing([calendar, *others])}. Convert them to one.")
    seconds = sys.modules["cftime"].date2num(moments[first], _EPOCH, calendar).astype(np.float64)
    return seconds[repeats], Reading("datetime", calendar=calendar if calendar in YEAR_DAYS else None)


def as_timedeltas(seconds: Floats) -> np.ndarray:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def as_datetimes(seconds: Floats, zone: str | None, calendar: str | None) -> np.ndarray:
    """NumPy's datetimes on the zone's clock. On another calendar, cftime's, with None where missing."""
    if calendar is not None:
        import cftime

        dates = cftime.num2date(np.nan_to_num(seconds), _EPOCH, calendar)
        return np.where(np.isnan(seconds), np.array(None), dates)
    moments = np.datetime64(0, "us") + as_timedeltas(seconds)
    if zone is None:
        return moments
    local = pd.DatetimeIndex(moments.ravel(), tz="UTC").tz_convert(zone).tz_localize(None)
    return local.to_numpy().reshape(seconds.shape)


def as_years(seconds: Floats, zone: str | None, calendar: str | None) -> Floats:
    if calendar is not None:
        return 1970 + seconds / (DAY * YEAR_DAYS[calendar])
    moments = as_datetimes(seconds, zone, None)
    year = moments.astype("datetime64[Y]")
    start, end = year.astype(moments.dtype), (year + np.timedelta64(1, "Y")).astype(moments.dtype)
    return 1970 + year.astype(np.int64) + (moments - start) / (end - start)

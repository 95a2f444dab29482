"""Names of columns, levels and classes, as plain values that can be compared, sorted and stored."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

_SHOWN = 5
# By the name of a type, the way back from `plain`.
_REBUILDERS: dict[str, Callable[[Any], Any]] = {
    "bytes": str.encode,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Decimal": lambda number: Decimal(str(number)),
    "float": float,
    "timedelta": pd.Timedelta,
    "Timedelta": pd.Timedelta,
    "Timestamp": pd.Timestamp,
}


def plain(label: Any) -> Any:
    """A str, bool, int, finite float or tuple of those, which is the same for equal labels of any dtype."""
    if type(label) in (str, int):
        return label
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, timedelta | np.timedelta64):
        return str(pd.Timedelta(label))
    if isinstance(label, datetime | np.datetime64):
        moment = pd.Timestamp(label)
        return str(moment if moment.tz is None else moment.tz_convert("UTC"))
    if isinstance(label, Integral):
        return int(label)
    if isinstance(label, Real | Decimal) and math.isfinite(label):
        return int(float(label)) if float(label).is_integer() else float(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    if isinstance(label, tuple):
        return tuple(map(plain, label))
    return str(label)


def objects(labels: Sequence[Any]) -> np.ndarray:
    """An array that takes each label as it is, tuples included."""
    return np.fromiter(labels, dtype=object, count=len(labels))


def label_index(labels: Sequence[Any]) -> pd.Index:
    return pd.Index(objects(labels), dtype=object, tupleize_cols=False)


def code_book(levels: Sequence[Any]) -> dict[Any, int]:
    """Each level's code, by the level and by its text."""
    return {str(level): code for code, level in enumerate(levels)} | {x: c for c, x in enumerate(levels)}


def level_codes(labels: Sequence[Any], book: Mapping[Any, int]) -> np.ndarray:
    """Each label's code, or −1.

    Failing all else it is matched as text: whether a file's 1 is read as "1" depends on its other rows.
    """
    return np.array([book[x] if x in book else book.get(str(x), -1) for x in labels], dtype=np.int64)


def sort_key(label: Any) -> tuple[int, Any]:
    """Orders plain labels of mixed types: numbers first, then text."""
    return (0, label) if isinstance(label, int | float) else (1, str(label))


def merge_orders(orders: Sequence[Sequence[Any]]) -> list[Any]:
    """One order of the levels that several partitions of an ordered categorical declare."""
    levels = list(dict.fromkeys(chain(*orders)))
    if len(longest := max(orders, key=len)) == len(levels):
        return list(longest)
    keys = {level: sort_key(level if isinstance(level, Real) else plain(level)) for level in levels}
    if all(keys[low] <= keys[high] for order in orders for low, high in pairwise(order)):
        return sorted(levels, key=keys.__getitem__)  # each partition inferred its own
    sorter: TopologicalSorter[Any] = TopologicalSorter(dict.fromkeys(levels, ()))
    for order in orders:
        for low, high in pairwise(order):
            sorter.add(high, low)
    try:
        return list(sorter.static_order())
    except CycleError:  # they contradict each other, and pandas then takes the first
        return levels


def sort_classes(examples: Mapping[Any, np.ndarray]) -> tuple[tuple[Any, ...], np.ndarray]:
    """The plain labels and the user's own, in `np.unique`'s order. `examples` holds one value of each."""
    labels = list(examples)
    classes = np.concatenate(list(examples.values()))
    try:
        order = np.argsort(classes).tolist()
    except TypeError:
        order = sorted(range(len(labels)), key=lambda place: sort_key(labels[place]))
    return tuple(labels[place] for place in order), classes[order]


def type_of_classes(classes: np.ndarray) -> str:
    """What `rebuild_classes` needs besides the plain labels: a NumPy dtype, or the name of a type."""
    if classes.dtype.kind not in "OT":
        return classes.dtype.str
    first, *others = {type(label).__name__ for label in classes}
    return first if first in _REBUILDERS and not others else "object"


def rebuild_classes(labels: Sequence[Any], class_type: str) -> np.ndarray:
    if class_type in _REBUILDERS:
        return objects([_REBUILDERS[class_type](label) for label in labels])
    dtype = np.dtype(class_type)
    if dtype.kind == "m":
        return pd.to_timedelta(list(labels)).to_numpy().astype(dtype)
    return objects([label.encode() for label in labels] if dtype.kind == "S" else labels).astype(dtype)


def listing(labels: Sequence[Any]) -> str:
    """The first few labels, for a message."""
    more = f" and {len(labels) - _SHOWN:,} more" if len(labels) > _SHOWN else ""
    return ", ".join(map(repr, labels[:_SHOWN])) + more


def name_columns(labels: Sequence[Any]) -> str:
    return f"column{'s' if len(labels) > 1 else ''} {listing(labels)}"

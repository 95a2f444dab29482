"""Names of columns and labels of levels, as plain values that can be compared, sorted and stored."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

_SHOWN = 5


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


def label_index(labels: Sequence[Any]) -> pd.Index:
    """An index that takes each label as it is, tuples included."""
    return pd.Index(np.fromiter(labels, dtype=object, count=len(labels)), dtype=object, tupleize_cols=False)


def level_codes(labels: Sequence[Any], levels: Sequence[Any]) -> np.ndarray:
    """Each label's place among the levels, or −1.

    Failing that, it is matched as text: whether a file's 1 is read as "1" depends on its other rows.
    """
    codes = label_index(levels).get_indexer(label_index(labels))
    if len(unseen := np.flatnonzero(codes < 0)):
        as_text = {str(level): code for code, level in enumerate(levels)}
        codes[unseen] = [as_text.get(str(labels[place]), -1) for place in unseen.tolist()]
    return codes


def sort_key(label: Any) -> tuple[int, Any]:
    """Orders plain labels of mixed types: numbers first, then text."""
    return (0, label) if isinstance(label, int | float) else (1, str(label))


def listing(labels: Sequence[Any]) -> str:
    """The first few labels, for a message."""
    more = f" and {len(labels) - _SHOWN:,} more" if len(labels) > _SHOWN else ""
    return ", ".join(map(repr, labels[:_SHOWN])) + more


def name_columns(labels: Sequence[Any]) -> str:
    return f"column{'s' if len(labels) > 1 else ''} {listing(labels)}"

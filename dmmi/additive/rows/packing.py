"""The rows of a table that the workers must spill, in as few bytes as hold them exactly."""

from dataclasses import dataclass

import numpy as np

from dmmi.additive.rows.observed import Observed, Units
from dmmi.data.table import Table
from dmmi.runtime import Resident, Rows


@dataclass(frozen=True)
class _Packed(Resident):
    arrays: dict[str, np.ndarray]
    """A constant has one row."""
    dtypes: dict[str, np.dtype]
    n_rows: int


def observed_rows(table: Table, units: Units) -> Rows[Observed]:
    rows = table.rows.lazily(units.observe)
    if rows.is_streamed or rows.runtime.can_keep(8.0 * table.n_rows * (len(table.features) + 3)):
        return rows
    return rows.derive(_pack).lazily(_unpack)


def _pack(rows: Observed) -> _Packed:
    arrays = vars(rows)
    return _Packed(
        {name: _narrowed(values) for name, values in arrays.items()},
        {name: values.dtype for name, values in arrays.items()},
        len(rows.y),
    )


def _narrowed(values: np.ndarray) -> np.ndarray:
    if (values == values[0]).all():
        return values[:1].copy()
    for dtype in (np.int8, np.int32, np.float32):
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(dtype)
        if np.array_equal(narrow, values, equal_nan=True):
            return narrow
    return values


def _unpack(packed: _Packed) -> Observed:
    return Observed(
        **{
            name: np.broadcast_to(values, (packed.n_rows, *values.shape[1:])).astype(packed.dtypes[name], "C")
            for name, values in packed.arrays.items()
        }
    )

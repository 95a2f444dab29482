"""The arrays that the public functions take: their checks, and their units."""

import math
from numbers import Real
from typing import Any

import numpy as np

from dmmi._parameters import refuse
from dmmi._types import Floats

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)


def power_of_two(size: float) -> float:
    """A unit near `size`. Dividing by it keeps sums and squares in range, and changes no digit."""
    return math.ldexp(1.0, math.frexp(size)[1] - 1)


def as_floats(name: str, values: Any) -> Floats:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Remove or fill them.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cSU":
            raise TypeError(f"got values of type {array.dtype}")
        if array.dtype == object and any(isinstance(value, str | bytes) for value in array.flat):
            raise TypeError("got text")
        if array.dtype.kind in "mM":
            array = np.where(np.isnat(array), np.nan, array.astype(np.float64))
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of real numbers, none missing: {error}.") from error


def check_finite(name: str, values: Floats) -> None:
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(values))[0]
        where = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False))
        kind = "NaN" if np.isnan(values[tuple(place)]) else "inf"
        raise ValueError(f"{name} contains {kind}, first at {where}. Remove or fill such values.")


def as_matrix(name: str, values: Any, min_rows: int = 1) -> Floats:
    """A matrix with a row for each point. A vector is one column."""
    matrix = as_floats(name, values)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise ValueError(f"{name} must have shape (rows,) or (rows, columns); got {matrix.shape}.")
    if len(matrix) < min_rows:
        raise ValueError(f"{name} has too few rows: {len(matrix)}, where at least {min_rows} are needed.")
    check_finite(name, matrix)
    return matrix


def as_vector(name: str, values: Any, n_rows: int) -> Floats:
    vector = as_floats(name, values)
    if vector.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} must hold one value for each of {n_rows} rows; got shape {vector.shape}.")
    check_finite(name, vector)
    return vector.ravel()


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weight = as_vector("sample_weight", sample_weight, n_rows)
    if weight.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weight.min()} at row {weight.argmin()}.")
    if weight.max() == 0:
        raise ValueError("sample_weight is zero for every row. At least one weight must be positive.")
    return weight


def as_bounds(bounds: Any) -> Bounds:
    """`(low, high)`, with infinities for None."""
    if bounds is None:
        return UNBOUNDED
    if isinstance(bounds, tuple | list | np.ndarray) and len(np.array(bounds, dtype=object, ndmin=1)) == 2:
        low, high = (free if end is None else end for end, free in zip(bounds, UNBOUNDED, strict=True))
        if isinstance(low, Real) and isinstance(high, Real):
            ends = float(low), float(high)
            if ends[0] <= ends[1] and ends[0] < np.inf and ends[1] > -np.inf:
                return ends
    raise refuse("bounds", bounds, "a pair (low, high) with low <= high, of which either may be None")

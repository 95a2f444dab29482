"""Telling copies of a row, as a join leaves them, from rows that are equal by chance.

A *cell* is the rows that agree in all but y. Where the signs are unclear, repeats are taken for chance.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from dmmi._types import Bools, Floats
from dmmi.data._repeats import Repeats

EVERY_REPEAT = np.inf

_LEAST_SHARE = 0.05  # fewer repeats than this share of the rows change no fit much
_LEAST_SIGNS = 20  # so many coincidences, each of a chance below a half, are no accident
_BEYOND_CHANCE = 5.0


def copies_of_a_row(repeats: Repeats, has_levels: Sequence[bool], has_classes: bool) -> float:
    """How many equal rows make one observation: 1 if they repeat by chance, or `EVERY_REPEAT`."""
    count = repeats.count
    if np.maximum(count - 1, 0).sum() < _LEAST_SHARE * count.sum():
        return 1
    if (times := _times_stacked(repeats)) > 1:
        return times
    is_level = np.ones(repeats.columns.shape[1], bool)  # weights, offsets and groups are only told apart
    is_level[: len(has_levels)] = has_levels
    if _is_lookup(repeats.columns, is_level):
        return 1
    if _cells_are_unanimous(repeats, is_level, has_classes):
        return EVERY_REPEAT
    return EVERY_REPEAT if not has_classes and _fine_y_recurs(repeats) else 1


def _times_stacked(repeats: Repeats) -> int:
    """The common divisor of all counts. A design may fix a cell's size, but not how y splits it."""
    count = repeats.count
    if len(count) - len(np.unique(repeats.cell)) < _LEAST_SIGNS or (count % 1).any() or count.max() > 2**53:
        return 1
    return int(np.gcd.reduce(count.astype(np.int64)))


def _is_lookup(columns: Floats, is_level: Bools) -> bool:
    """Whether y is given for each level, as in a price list, with no number to learn it from instead."""
    sizes = np.array([len(np.unique(column)) for column in columns.T])
    return bool(sizes.max() == len(columns) and not (sizes[~is_level] > 1).any())


def _cells_are_unanimous(repeats: Repeats, is_level: Bools, has_classes: bool) -> bool:
    """Whether the rows of a cell agree in y far more often than the nearest other rows do."""
    _, cell, n_values = np.unique(repeats.cell, return_inverse=True, return_counts=True)
    unanimous = np.flatnonzero((n_values[cell] == 1) & (repeats.count > 1))
    n_split = int(np.count_nonzero(n_values > 1))
    # Where rounding makes ties, it makes near misses as often. Any other class is a near miss.
    steps = np.diff(np.unique(repeats.y, return_inverse=True)[1])
    is_near_miss = (np.diff(cell) == 0) & (has_classes | (steps == 1))
    needed = max(_LEAST_SIGNS, n_split, _BEYOND_CHANCE * len(np.unique(cell[1:][is_near_miss])))
    if len(unanimous) < needed:
        return False
    ties = np.array([_chance_of_a_tie(column) for column in repeats.columns.T])
    if _is_crowded(repeats.count, ties.prod() * _chance_of_a_tie(repeats.y)):
        return False
    nearest = _nearest(repeats.columns, unanimous, is_level, -np.log(np.maximum(ties, 1 / len(cell))))
    in_nearest = (cell == cell[nearest, None]) * repeats.count
    agreement = np.average(repeats.y == repeats.y[unanimous, None], axis=1, weights=in_nearest)
    return bool(np.sum(1 - agreement) >= max(needed, _BEYOND_CHANCE * n_split * agreement.mean()))


def _is_crowded(count: Floats, chance: float) -> bool:
    """Whether rows would be equal about this often with independent columns, as in a table of few factors."""
    share = count / count.sum()
    tied = share @ np.maximum(share - 1 / count.sum(), 0)
    return bool(tied < 2 * _BEYOND_CHANCE * chance * (1 - share @ share))


def _chance_of_a_tie(values: Floats) -> float:
    sizes = np.unique(values, return_counts=True)[1]
    return float(sizes @ (sizes - 1) / (len(values) * (len(values) - 1)))


def _nearest(columns: Floats, rows: np.ndarray, is_level: Bools, importance: Floats) -> np.ndarray:
    """For each of `rows`, the other row that is most like it."""
    ranks = rankdata(np.nan_to_num(columns, nan=np.inf), axis=0) / len(columns)
    numbers = ranks[:, ~is_level] * importance[~is_level]
    distance = cdist(numbers[rows], numbers, "cityblock")
    for j in np.flatnonzero(is_level & (importance > 0)):
        distance += importance[j] * (ranks[rows, j, None] != ranks[:, j])
    distance[np.arange(len(rows)), rows] = np.inf
    return distance.argmin(axis=1)


def _fine_y_recurs(repeats: Repeats) -> bool:
    """Whether many values of y recur within one cell only, though y is not rounded and has no mass."""
    count = repeats.count
    if np.count_nonzero(count > 1) < max(_LEAST_SIGNS, len(count) / 4):
        return False
    values = np.unique(repeats.y)
    is_shared = len(values) < 0.9 * len(count)
    has_mass = count.max() > 10 * count.mean()
    if is_shared or has_mass:
        return False
    # Successive gaps are this alike in 1 case of 40 if y is continuous, and in over a quarter if rounding
    # made so many ties. That holds for the logarithm of a rounded number too.
    are_alike = np.abs(np.diff(np.log(np.diff(values)))) < 0.05
    return bool(are_alike.mean() < 0.125)

"""A tall table's discounts. Its sample has too few rows of one group, or in a row, to show what they share.

So all rows are cut into batches: unions of groups, or a splitter's held-out sets and stretches of the table.
A feature's discount is how much more its slopes vary between batches than independent rows would let them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from dmmi._types import Floats
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.search.discounts import excess_scatter, slope_probes
from dmmi.additive.search.state import Search
from dmmi.runtime import Rows
from dmmi.terms import Axis, read_functions

# Many short stretches measure brief dependence precisely, and a few long ones show what lasts.
_MANY_BATCHES, _FEW_BATCHES = 200, 20


def discounts_on_all_rows(search: Search, rows: Rows[Linearised], n_rows: int) -> Floats:
    """For each feature. None is under the fit's present one."""
    discounts = search.discounts.copy()
    groupings = search.settings.groupings
    positions = [position for position in search.axes.varying if position not in groupings]
    if not positions or not (groupings or search.axes.sample.test.shape[1]):
        return discounts
    probes = [
        (search.axes.marginals[number].axis, functions)
        for number, functions in (slope_probes(search, position) for position in positions)
    ]
    for position, cuts in zip(positions, rows.sum(_batch_sums, probes, groupings, n_rows), strict=True):
        discounts[position] = max(discounts[position], *(_discount(*sums) for sums in cuts))
    return discounts


def _batch_sums(
    chunk: Linearised, probes: Sequence[tuple[Axis, Floats]], groupings: tuple[int, ...], n_rows: int
) -> tuple[tuple[Floats, ...], ...]:
    """By feature and by cut, (2, batches, slopes): the sums of the rows' scores, and of their squares."""
    rows = chunk.rows
    folds = rows.test.shape[1]
    batches = [(np.nan_to_num(rows.X[:, j]).astype(int) % _MANY_BATCHES, _MANY_BATCHES) for j in groupings]
    if folds:
        batches.append((rows.fold, folds + 1))
        batches += [(rows.rank * count // n_rows, count) for count in (_MANY_BATCHES, _FEW_BATCHES)]
    size = len(rows.y)
    residual = rows.weight * chunk.gradient
    sums = []
    cuts = [csr_array((np.ones(size), (batch, np.arange(size))), (n, size)) for batch, n in batches]
    for axis, functions in probes:
        values = read_functions(functions, axis.places(rows.X[:, axis.feature]))
        scores = (residual[:, None] * values).reshape(-1, size).T
        squares = scores**2 / rows.repeats[:, None]
        sums.append(tuple(np.array([cut @ scores, cut @ squares]) for cut in cuts))
    return tuple(sums)


def _discount(scores: Floats, squares: Floats) -> float:
    """Cochran's statistic over its mean. What all batches share is a term that the model still lacks."""
    seen = squares > 1e-9 * squares.mean(axis=0)
    apart = scores - squares * scores.sum(axis=0) / (squares.sum(axis=0) + 1e-300)
    return excess_scatter(np.sum(apart[seen] ** 2 / squares[seen]), seen.sum() - seen.any(axis=0).sum())

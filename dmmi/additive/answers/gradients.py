"""How a sum over rows depends on the model's tables, in a form that adds up over chunks.

A *gradient* is a sparse row with a column for the intercept, and for each term one for each of its cells, its
two edge slopes and its patches of doubt. Only at the end is it taken to the terms' functions.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from dmmi._types import Floats
from dmmi.additive.model.cells import Bins, cell_places, sum_onto_cells
from dmmi.additive.model.posterior import Combinations, Posterior, TermPosterior
from dmmi.additive.prior.basis import Indicators
from dmmi.losses import Loss

_TILE_VALUES = 2**21


@dataclass(frozen=True)
class Reading:
    """One term at rows of its features, times amounts, which are (many, rows)."""

    term: int
    columns: Floats
    amounts: Floats


def gradients(posterior: Posterior, intercept: Floats, readings: Iterable[Reading], bins: Bins) -> csr_array:
    """(bins × many, columns), for the readings plus the intercept times its own amounts."""
    height = bins.count * len(intercept)
    parts = [csr_array((height, sum(_widths(term)))) for term in posterior.terms if term]
    for reading in readings:
        term = posterior.term(reading.term)
        places = term.places(reading.columns)
        cells = sum_onto_cells(places, [axis.size for axis in term.basis.axes], reading.amounts, bins)
        edges = np.zeros((height, 2))
        if term.edge_slopes is not None:
            past = term.past_edges(reading.columns)
            edges = np.column_stack([bins.sum(reading.amounts * side).ravel() for side in past])
        doubts = term.doubt_on_patches(places, reading.amounts, bins, with_unseen=True)
        parts[reading.term] += hstack([cells, csr_array(edges), doubts], format="csr")
    return csr_array(hstack([csr_array(bins.sum(intercept).reshape(-1, 1)), *parts], format="csr"))


def variances(posterior: Posterior, loss: Loss, gradient: csr_array) -> Floats:
    """In units of `scale` squared, for each run of rows of `gradient` that has one for each output."""
    terms = [term for term in posterior.terms if term]
    dense = [_widths(term)[0] for term in terms if not isinstance(term.basis, Indicators)]
    step = max(1, _TILE_VALUES // max([1000, *dense]) // posterior.n_outputs) * posterior.n_outputs
    tiles = (gradient[first : first + step] for first in range(0, gradient.shape[0], step))
    return np.concatenate([posterior.variance_over_outputs(_combined(terms, tile), loss) for tile in tiles])


def _widths(term: TermPosterior) -> tuple[int, int, int]:
    return math.prod(axis.size for axis in term.basis.axes), 2, term.n_patches


def _combined(terms: list[TermPosterior], gradient: csr_array) -> Combinations:
    functions, doubts = {}, {}
    first = 1
    for number, term in enumerate(terms):
        a, b, last = (first + np.cumsum(_widths(term))).tolist()
        functions[number] = term.widening * _on_functions(term, gradient[:, first:a], gradient[:, a:b]).T
        doubts[number] = gradient[:, b:last].T
        first = last
    return Combinations(gradient[:, :1].toarray()[:, 0], functions, doubts)


def _on_functions(term: TermPosterior, cells: csr_array, edges: csr_array) -> Floats | csr_array:
    basis = term.basis
    if isinstance(basis, Indicators):
        return cells[:, : len(basis)]
    sums = cells.toarray() * ~term.is_unseen(cell_places(basis.axes, basis.axes))
    values = basis.project(sums) - np.outer(sums.sum(axis=1), term.means)
    return values if term.edge_slopes is None else values + edges @ term.edge_slopes.T

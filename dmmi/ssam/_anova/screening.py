"""Finds the pairs that best explain a residual, without holding all pairs.

Each feature has a few *probes*: its leading principal functions. A pair's score is the sum of the
residual's squared correlations with the products of its features' probes.
"""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.ssam._anova.atoms import Atoms
from dmmi.ssam._anova.basis import AnovaBasis
from dmmi.ssam._anova.fold import Fold
from dmmi.ssam._anova.knots import LassoAxis
from dmmi.ssam._anova.products import AtomProducts
from dmmi.ssam._lasso.basis import BasisChunk, row_tiles
from dmmi.ssam._lasso.placement import RowValues
from dmmi.ssam.tuning import Tuning
from dmmi.terms import TermSum

_STRIP_CELLS = 1 << 21
_TILE_CELLS = 1 << 21
_MOST_LEADERS = 128
# So many of the strongest features meet all others, whatever the budget.
_ALWAYS_LEADING = 32


def strips(n_features: int, n_rows: int, tuning: Tuning) -> list[range]:
    """The features, by rank, that each pass pairs with all later ones. The budget may leave out the last."""
    found = []
    first = 0
    spent = 0.0
    products = len(tuning.probe_weights) ** 2
    while first < n_features - 1 and (spent < tuning.screening_budget or first < _ALWAYS_LEADING):
        partners = n_features - first
        leaders = min(partners, _MOST_LEADERS, max(1, _STRIP_CELLS // (partners * products)))
        found.append(range(first, first + leaders))
        first = first + leaders
        spent = spent + n_rows * leaders * partners * products
    return found


def screen_pairs(fold: Fold, mains: TermSum, features: list[int]) -> list[tuple[int, ...]]:
    """The best pairs of `features`, which come strongest first."""
    count = fold.tuning.screened_pairs
    each = len(fold.tuning.probe_weights)
    probes = [[_probes(fold, fold.knots.pair[feature])] for feature in features]
    basis = AnovaBasis.of(probes, np.ones(len(features)), fold.knots.sizes)
    functions = basis.functions(basis.pick(np.arange(each * len(features))))
    residual = fold.residual(mains)
    pairs, scores = np.empty((0, 2), np.int64), np.empty(0)
    for leaders in strips(len(features), fold.shared.n_rows, fold.tuning):
        partners = replace(functions, spans=functions.spans[leaders.start * each :])
        sums = fold.rows.sum(_correlations, residual, fold.number, partners, len(leaders) * each)
        by_leader = sums.reshape(len(leaders), each, -1)
        squares = np.einsum("lpq,lpq->lq", by_leader, by_leader)
        strip = np.triu(squares.reshape(len(leaders), -1, each) @ np.ones(each), 1)  # (leaders, partners)
        best = np.argpartition(-strip, min(count, strip.size - 1), axis=None)[:count]
        found = np.column_stack(np.unravel_index(best[strip.flat[best] > 0], strip.shape))
        pairs, scores = np.vstack([pairs, found + leaders.start]), np.r_[scores, strip[tuple(found.T)]]
    best = np.argsort(-scores.astype(np.float32), kind="stable")[:count]  # rounded, so that twins tie
    return [tuple(sorted((features[a], features[b]))) for a, b in pairs[best]]


def _probes(fold: Fold, axis: LassoAxis) -> Atoms:
    """Uncorrelated functions that span most of an axis's atoms, above all those with a low penalty."""
    weights = np.array(fold.tuning.probe_weights)
    root = np.sqrt(fold.mass(axis) / fold.mass(axis).sum())
    atoms = fold.atoms(axis).values * root
    # An atom's size is 1 over its penalty. Raising that to the fifth power lets the smooth atoms lead.
    atoms *= (atoms**2).sum(axis=1, keepdims=True) ** 2
    strength, functions = np.linalg.eigh(atoms.T @ atoms)
    rank = min(len(weights), np.count_nonzero(strength > 1e-10 * strength[-1]))
    values = np.zeros((len(weights), len(root)))
    values[:rank] = functions.T[::-1][:rank] * weights[:rank, None] / np.where(root > 0, root, np.inf)
    return Atoms(axis.number, values, np.zeros(len(values), bool), np.full(len(values), np.nan))


def _correlations(
    chunk: BasisChunk, residual: RowValues, fold: int | None, probes: AtomProducts, leading: int
) -> Floats:
    """The weighted residual's sums with the products of each of the `leading` probes and each probe."""
    v = residual(chunk) * chunk.training_weight(fold)
    total = np.zeros((leading, len(probes)))
    step = min(len(v), max(64, _TILE_CELLS // len(probes)))
    for rows, values in row_tiles(probes, chunk.coordinates, np.empty(len(probes) * step)):
        total += (values[:leading] * v[rows]) @ values.T
    return total

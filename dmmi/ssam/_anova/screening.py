"""Finds the pairs that best explain a residual, without holding all pairs."""

from collections.abc import Callable, Sequence

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.runtime import Rows
from dmmi.ssam._anova.atoms import Dictionary
from dmmi.ssam._anova.tables import AtomProducts, Grid
from dmmi.ssam._lasso.basis import Piece, row_tiles

# A feature's probes are its leading principal functions, the later ones counting for less.
_PROBE_WEIGHTS = np.array([1.0, 0.7, 0.5])
_STRIP_CELLS = 1 << 21
_TILE_CELLS = 1 << 21
# Multiply-adds that a screening may take. Past it, only the stronger features lead a pair.
_BUDGET = 3e10


def _probes(dictionary: Dictionary, masses: Sequence[Floats], axes: Ints) -> AtomProducts:
    """Three uncorrelated functions of each axis that span most of its cheap atoms."""
    probes = []
    for axis in axes:
        root = np.sqrt(masses[axis][0] / masses[axis][0].sum())
        atoms = dictionary.of_axis(axis) * root
        atoms *= (atoms**2).sum(axis=1, keepdims=True) ** 2  # shrinks the dear ones further
        strength, functions = np.linalg.eigh(atoms.T @ atoms)
        rank = min(len(_PROBE_WEIGHTS), np.count_nonzero(strength > 1e-10 * strength[-1]))
        own = np.zeros((len(_PROBE_WEIGHTS), len(root) + 1))
        own[:rank, :-1] = (
            functions.T[::-1][:rank] * _PROBE_WEIGHTS[:rank, None] / np.where(root > 0, root, np.inf)
        )
        probes.append(own)
    lengths = np.repeat(dictionary.sizes[axes] + 1, len(_PROBE_WEIGHTS))
    ends = np.cumsum(lengths)
    grid = Grid.of(np.column_stack([axes, np.full(len(axes), -1)]), dictionary.sizes)
    term = np.repeat(np.arange(len(axes)), len(_PROBE_WEIGHTS))
    spans = np.column_stack([ends - lengths, ends - 1, ends])
    return AtomProducts(grid, term, spans, np.concatenate(probes, axis=None))


def _correlations(
    piece: Piece, residual: Callable[[Piece], Floats], probes: AtomProducts, leading: int
) -> Floats:
    v = residual(piece)
    total = np.zeros((leading, len(probes)))
    step = min(len(v), max(64, _TILE_CELLS // len(probes)))
    for rows, values in row_tiles(probes, piece.coordinates, np.empty(len(probes) * step)):
        total += (values[:leading] * v[rows]) @ values.T
    return total


def best_pairs(
    rows: Rows[Piece],
    residual: Callable[[Piece], Floats],
    dictionary: Dictionary,
    masses: Sequence[Floats],
    axes: Ints,
    count: int,
    n_rows: float,
) -> Ints:
    """(pairs, 2): the pairs of `axes`, which come strongest first, whose probes' products best match."""
    probes, each = _probes(dictionary, masses, axes), len(_PROBE_WEIGHTS)
    pairs, scores = np.empty((0, 2), np.int64), np.empty(0)
    first, spent = 0, 0.0
    while first < len(axes) - 1 and (spent < _BUDGET or first < 32):
        partners = len(axes) - first
        leading = min(partners, max(1, min(128, _STRIP_CELLS // (partners * each**2))))
        rest = slice(first * each, None)
        strip = AtomProducts(probes.grid, probes.term[rest], probes.spans[rest], probes.atoms)
        sums = rows.sum(_correlations, residual, strip, leading * each)
        by_leader = sums.reshape(leading, each, -1)
        squares = np.einsum("lpq,lpq->lq", by_leader, by_leader)
        norms = np.triu(squares.reshape(leading, partners, each) @ np.ones(each), 1)
        best = np.argpartition(-norms, min(count, norms.size - 1), axis=None)[:count]
        found = np.column_stack(np.unravel_index(best[norms.flat[best] > 0], norms.shape))
        pairs, scores = np.vstack([pairs, found + first]), np.r_[scores, norms[tuple(found.T)]]
        first, spent = first + leading, spent + n_rows * sums.size
    return np.sort(axes[pairs[np.argsort(-scores.astype(np.float32), kind="stable")[:count]]], axis=1)

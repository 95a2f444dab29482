"""The normal equations of the linearised model, as sums over chunks of rows.

The parameters are the link's coefficients, then the calibrations' values, then the loadings. A row
touches 4ᵏ of the first and two a feature of the second, so those parts are summed entry by entry.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature
from dmmi.mmi._smooth.problem import Task, standard_response
from dmmi.mmi._smooth.state import State

_TILE = 4096


@dataclass(frozen=True)
class Layout:
    """Which parameters are free, and where each lies in the vector of all."""

    shapes: Ints
    """Like `Shapes.values`: positions, or −1 for a value that is held."""
    loadings: Ints
    """Like `State.loadings`, in the same way."""
    size: int


@dataclass(frozen=True)
class Equations:
    """With J the Jacobian, W the weights and r the residuals."""

    gram: Floats
    """JᵀWJ."""
    moment: Floats
    """JᵀWr."""
    rss: float
    n: float


def normal_equations(task: Task, state: State, layout: Layout) -> Equations:
    products, n = task.rows.sum(_products, task.problem.target, task.fold, state, layout)
    products = task.problem.weight_unit * products
    return Equations(products[:-1, :-1], products[:-1, -1], products[-1, -1], task.problem.weight_unit * n)


def residual_squares(task: Task, state: State) -> float:
    return task.problem.weight_unit * task.rows.sum(_squares, task.problem.target, task.fold, state)


def training_tiles(
    chunk: Chunk, target: Feature, fold: int | None, columns: Ints, size: int = _TILE
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield some columns of X, the standardised y and the weights, for a few training rows at a time."""
    weight = chunk.training_weight(fold)
    kept = np.flatnonzero(weight)
    for start in range(0, len(kept), size):
        rows = kept[start : start + size]
        yield _gather(chunk.X, rows, columns), standard_response(chunk.y[rows], target), weight[rows]


def _gather(X: Floats, rows: Ints, columns: Ints) -> Floats:
    if X.shape[1] > 4 * len(columns):
        return X.take(rows[:, None] * X.shape[1] + columns)
    return X.take(rows, axis=0).take(columns, axis=1)


def _squares(chunk: Chunk, target: Feature, fold: int | None, state: State) -> float:
    total, calibrations = 0.0, state.shapes.calibrations
    for used, y, weight in training_tiles(chunk, target, fold, calibrations.columns):
        total += float(weight @ (y - state.link(calibrations.locate(used)[0] @ state.loadings.T)) ** 2)
    return total


def _products(
    chunk: Chunk, target: Feature, fold: int | None, state: State, layout: Layout
) -> tuple[Floats, float]:
    """The weighted products of (J, r) with itself, and the weights' sum."""
    index, feature = np.nonzero(layout.loadings >= 0)
    bent = np.flatnonzero(layout.shapes[:, 0] >= 0)
    split, calibrations = layout.size - len(index), state.shapes.calibrations
    sparse, mixed = np.zeros((split + 1, split + 1)), np.zeros((split + 1, len(index) + 1))
    dense, n = np.zeros((len(index) + 1, len(index) + 1)), 0.0
    # Held values are summed into one spare place, which is then dropped.
    slots = np.where(layout.shapes >= 0, layout.shapes, split)
    for used, y, weight in training_tiles(chunk, target, fold, calibrations.columns):
        mapped, cells, shares = calibrations.locate(used)
        fitted, gradient, places, basis = state.link.expand(mapped @ state.loadings.T)
        rest = np.empty((len(y), len(index) + 1))
        rest[:, :-1], rest[:, -1] = gradient[:, index] * mapped[:, feature], y - fitted
        slopes = gradient @ state.loadings
        _accumulate(sparse, mixed, weight, places, basis, bent, slots, cells, shares, slopes, rest)
        rest *= np.sqrt(weight)[:, None]
        dense += rest.T @ rest
        n += weight.sum()
    products = np.empty((layout.size + 1, layout.size + 1))
    products[:split, :split] = sparse[:-1, :-1] + sparse[:-1, :-1].T
    products[:split, split:], products[split:, :split] = mixed[:-1], mixed[:-1].T
    products[split:, split:] = dense
    return products, n


@compiled
def _accumulate(
    sparse: Floats,
    mixed: Floats,
    weight: Floats,
    places: Ints,
    basis: Floats,
    bent: Ints,
    slots: Ints,
    cells: Ints,
    shares: Floats,
    slopes: Floats,
    rest: Floats,
) -> None:
    """Add to `sparse` half of the sparse part's products, and to `mixed` its products with `rest`."""
    n_link = places.shape[1]
    count = n_link + 2 * len(bent)
    place, entry = np.empty(count, np.uint64), np.empty(count)
    for row in range(len(weight)):
        for a in range(n_link):
            place[a], entry[a] = places[row, a], basis[row, a]
        filled = n_link
        for j in bent:
            for side in range(2):
                share = shares[row, j] if side else 1.0 - shares[row, j]
                if share:
                    place[filled], entry[filled] = slots[j, cells[row, j] + side], slopes[row, j] * share
                    filled += 1
        others = rest[row]
        for a in range(filled):
            scaled, line, cross = weight[row] * entry[a], sparse[place[a]], mixed[place[a]]
            line[place[a]] += 0.5 * scaled * entry[a]
            for b in range(a):
                line[place[np.uint64(b)]] += scaled * entry[np.uint64(b)]
            for b in range(len(others)):
                cross[b] += scaled * others[b]

"""The normal equations of the linearised model, as sums over chunks of rows.

A row touches 4ᵏ of the link's coefficients and two values of each calibration, so those parts are summed
entry by entry. Only the loadings' part is dense.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.losses import Loss, Spline
from dmmi.mmi._smooth.calibration import Calibration
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.response import Misfit, Outcomes, Response
from dmmi.mmi._smooth.state import State
from dmmi.runtime import Rows
from dmmi.terms import Axes, Layout

_TILE_ROWS = 4096


@dataclass(frozen=True)
class Equations:
    """With J the Jacobian, and W and r the working weights and residuals of Fisher scoring."""

    gram: Floats
    """JᵀWJ."""
    moment: Floats
    """JᵀWr."""
    information: float
    """The sum of W."""


class _Tile(NamedTuple):
    """A few rows, on the axes of the features in use."""

    places: Floats
    outcomes: Outcomes
    weight: Floats


class _Flat(NamedTuple):
    """All that a pass needs of a state."""

    layout: Layout
    values: Floats
    loadings: Floats
    link: Spline
    loss: Loss

    def calibrated(self, tile: _Tile) -> Floats:
        return self.layout.each(tile.places, self.values).T


class Design:
    """A task's rows, placed on some calibrations' axes once for all the passes of a descent."""

    def __init__(self, task: Task, calibrations: tuple[Calibration, ...]) -> None:
        axes = Axes([calibration.basis.axis for calibration in calibrations])
        self._layout = Layout([(j,) for j in range(len(calibrations))], axes.sizes)
        self._response = task.problem.response
        if task.whole is None:
            self._rows = Rows.of(_tiles(task.training, axes, self._response))
        else:  # placed again in each pass, so that no second copy of the table is kept
            self._rows = task.whole.lazily(_tiles, axes, self._response)

    def _flat(self, state: State) -> _Flat:
        values = np.concatenate([calibration.values for calibration in state.calibrations])
        return _Flat(self._layout, values, state.loadings, state.link, state.loss)

    def misfit(self, state: State) -> Misfit:
        return Misfit(*self._rows.sum(_misfit, self._flat(state), self._response))

    def equations(self, state: State, parameters: Parameters) -> Equations:
        return Equations(*self._rows.sum(_products, self._flat(state), parameters))


def _tiles(chunk: Chunk, axes: Axes, response: Response) -> list[_Tile]:
    tiles = (chunk.take(slice(first, first + _TILE_ROWS)) for first in range(0, len(chunk.y), _TILE_ROWS))
    return [_Tile(axes.places(rows.X), response.outcomes(rows), rows.weight) for rows in tiles]


def _misfit(tiles: list[_Tile], flat: _Flat, response: Response) -> Floats:
    sums = np.zeros(len(Misfit._fields))
    for tile in tiles:
        fitted, _ = flat.link.with_gradient(flat.calibrated(tile) @ flat.loadings.T)
        sums += response.misfit(flat.loss, tile.outcomes, tile.weight, fitted)
    return sums


def _products(tiles: list[_Tile], flat: _Flat, parameters: Parameters) -> tuple[Floats, Floats, float]:
    """The fields of `Equations`. The residuals ride along as one more column of J's dense part."""
    index, feature = np.nonzero(parameters.free_loadings)
    bent = np.array([(j, s.start, s.stop) for j, s in parameters.calibrations.items()], dtype=np.int64)
    n_sparse, n_dense = parameters.loadings.start, len(index) + 1
    sparse = np.zeros((n_sparse, n_sparse))
    mixed = np.zeros((n_sparse, n_dense))
    dense = np.zeros((n_dense, n_dense))
    information = 0.0
    for tile in tiles:
        calibrated = flat.calibrated(tile)
        fitted, slopes, positions, basis = flat.link.expand(calibrated @ flat.loadings.T)
        gradient, curvature = flat.loss.derivatives(tile.outcomes.y, fitted + tile.outcomes.offset)
        weight = tile.weight * curvature
        rest = np.empty((len(fitted), n_dense))
        rest[:, :-1] = slopes[:, index] * calibrated[:, feature]
        rest[:, -1] = -gradient / curvature
        by_feature = slopes @ flat.loadings
        _accumulate(
            sparse, mixed, weight, positions, basis, bent.reshape(-1, 3), tile.places, by_feature, rest
        )
        rest *= np.sqrt(weight)[:, None]
        dense += rest.T @ rest
        information += weight.sum()
    gram = np.empty((parameters.size, parameters.size))
    np.add(sparse, sparse.T, out=gram[:n_sparse, :n_sparse])
    gram[:n_sparse, n_sparse:], gram[n_sparse:, :n_sparse] = mixed[:, :-1], mixed[:, :-1].T
    gram[n_sparse:, n_sparse:] = dense[:-1, :-1]
    return gram, np.concatenate([mixed[:, -1], dense[:-1, -1]]), information


@compiled
def _accumulate(
    sparse: Floats,
    mixed: Floats,
    weight: Floats,
    positions: Ints,
    basis: Floats,
    bent: Ints,
    places: Floats,
    slopes: Floats,
    rest: Floats,
) -> None:
    """Add to `sparse` half of the sparse part's products, and to `mixed` its products with `rest`.

    `bent` has a row for each free calibration: its axis, and where its parameters start and stop.
    """
    n_link = positions.shape[1]
    count = n_link + 2 * len(bent)
    position, entry = np.empty(count, np.uint64), np.empty(count)
    for row in range(len(weight)):
        for a in range(n_link):
            position[a], entry[a] = positions[row, a], basis[row, a]
        filled = n_link
        for free in range(len(bent)):
            axis, start, stop = bent[free, 0], bent[free, 1], bent[free, 2]
            knot = int(places[axis, row])
            onward = places[axis, row] - knot
            for side in range(2):
                share = onward if side else 1.0 - onward
                if share and start + knot + side < stop:
                    position[filled], entry[filled] = start + knot + side, slopes[row, axis] * share
                    filled += 1
        others = rest[row]
        for a in range(filled):
            scaled = weight[row] * entry[a]
            line = sparse[position[a]]
            cross = mixed[position[a]]
            line[position[a]] += 0.5 * scaled * entry[a]
            for b in range(a):
                line[position[np.uint64(b)]] += scaled * entry[np.uint64(b)]
            for b in range(len(others)):
                cross[b] += scaled * others[b]

"""The free parameters of a state as one vector, and the constraints that keep the model monotone."""

from dataclasses import replace

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.mmi._smooth.order_program import ZERO
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING


class Parameters:
    """The link's coefficients, then the free calibrations' values, then the free loadings.

    It serves every state with the same features and knots as `state`.
    """

    def __init__(self, state: State, free_loadings: Bools, free_calibrations: bool) -> None:
        self.size = 0
        self.link = self._next(state.link.coefficients.size)
        self.calibrations: dict[int, slice] = {}
        """By place among the state's features: its values at the knots, then at a missing value if any."""
        for j in _bendable(state) if free_calibrations else []:
            self.calibrations[j] = self._next(state.calibrations[j].basis.n_fitted)
        self.free_loadings = free_loadings
        self.loadings = slice(self.size, self.size + int(free_loadings.sum()))
        self.indices = [self._next(count) for count in free_loadings.sum(axis=1).tolist() if count]
        """The same loadings, index by index."""

    def _next(self, count: int) -> slice:
        self.size += count
        return slice(self.size - count, self.size)

    def loading_positions(self, which: Bools) -> Ints:
        """Where the loadings of a mask, all of them free, lie in the vector."""
        return self.loadings.start + np.flatnonzero(which[self.free_loadings])

    def order(self, state: State) -> Ints:
        """Pairs of positions, the first of which must hold at least as much as the second."""
        loadings = np.arange(self.loadings.start, self.loadings.stop)
        pairs = [state.link.order(), np.column_stack([loadings, np.full_like(loadings, ZERO)])]
        for j, span in self.calibrations.items():
            if sign := state.calibrations[j].sign:
                rising = span.start + np.arange(state.calibrations[j].basis.n_knots)[::sign]
                pairs.append(np.column_stack([rising[1:], rising[:-1]]))
        return np.vstack(pairs)

    def pack(self, state: State) -> Floats:
        values = [state.calibrations[j].values[: s.stop - s.start] for j, s in self.calibrations.items()]
        return np.concatenate([state.link.coefficients.ravel(), *values, state.loadings[self.free_loadings]])

    def unpack(self, state: State, vector: Floats) -> State:
        """`state` with these parameters, which then meet every constraint exactly."""
        calibrations, loadings = list(state.calibrations), state.loadings.copy()
        for j, span in self.calibrations.items():
            values = calibrations[j].values.copy()
            values[: span.stop - span.start] = vector[span]
            calibrations[j] = calibrations[j].standardised(values)
        loadings[self.free_loadings] = np.maximum(vector[self.loadings], 0.0)
        link = state.link.with_coefficients(vector[self.link])
        return replace(state, link=link, calibrations=tuple(calibrations), loadings=loadings)


def _bendable(state: State) -> list[int]:
    """The calibrations that a mean and a variance do not fix, but of curves only the strongest."""
    strength = state.loadings.sum(axis=0)
    bases = [calibration.basis for calibration in state.calibrations]
    ranked = [
        j for j in np.argsort(-strength, kind="stable").tolist() if strength[j] and bases[j].n_fitted > 2
    ]
    curves = [j for j in ranked if bases[j].n_knots > 2 and not bases[j].axis.discrete]
    return sorted(set(ranked) - set(curves[TUNING.max_bent :]))

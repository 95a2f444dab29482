"""Working weights for noise that grows or shrinks with the prediction, as that of prices does.

They depend on a row's features and not on its y, so the fit still estimates the conditional mean.
"""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING


@dataclass(frozen=True)
class _Weights:
    """The noise's relative spread is a straight line in the pilot's prediction."""

    pilot: Formula
    centre: float
    slope: float
    norm: float = 1.0

    def at(self, fitted: Floats) -> Floats:
        spread = np.maximum(1 + self.slope * (fitted - self.centre), TUNING.least_spread)
        return spread**-TUNING.weight_power / self.norm

    def __call__(self, chunk: Chunk) -> Chunk:
        return replace(chunk, weight=chunk.weight * self.at(self.pilot.predict(chunk.X)))


def reweighted(task: Task, state: State) -> Task:
    """`task` with less weight where the residuals of `state` are large, and the same weight in all."""
    if not state.loss.is_quadratic:  # any other loss has its own view of the noise
        return task
    rows = task.training
    pilot = state.formula
    fitted = pilot.predict(rows.X)
    share = rows.weight / rows.weight.sum()
    centre = float(share @ fitted)
    distance = np.abs(task.problem.response.outcomes(rows).y - fitted)
    products = (fitted - centre) * (distance / (share @ distance + 1e-4) - 1)
    trend = share @ products
    n = rows.weight.sum()
    z2 = n * trend**2 / (share @ (products - trend) ** 2 + 1e-12)
    trust = z2 / (z2 + TUNING.price)  # the slope is shrunk where it may be chance
    weights = _Weights(pilot, centre, float(trust * trend / (share @ (fitted - centre) ** 2 + 1e-12)))
    weights = replace(weights, norm=float(share @ weights.at(fitted)))
    return task.changed(weights)

"""Working weights for noise that grows or shrinks with the prediction, as that of prices does.

They depend on a row's features and not on its y, so the fit still estimates the conditional mean.
"""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.state import State

# A power of 2 would be efficient if the model were exact. Less keeps its misfit small where y is large.
_POWER = 1.25
_LEAST_SPREAD = 0.4


@dataclass(frozen=True)
class _Weights:
    """The noise's relative spread is a straight line in the pilot's prediction."""

    pilot: State
    centre: float
    slope: float
    norm: float = 1.0

    def at(self, fitted: Floats) -> Floats:
        return np.maximum(1 + self.slope * (fitted - self.centre), _LEAST_SPREAD) ** -_POWER / self.norm

    def __call__(self, chunk: Chunk) -> Chunk:
        return replace(chunk, weight=chunk.weight * self.at(self.pilot.predict(chunk.X)))


def reweighted(task: Task, pilot: State) -> Task:
    """`task` with less weight where the pilot's residuals are large, and the same weight in all."""
    mapped, y, weight = task.training_sample(pilot.shapes)
    fitted, share = pilot.link(mapped @ pilot.loadings.T), weight / weight.sum()
    centre, distance = float(share @ fitted), np.abs(y - fitted)
    terms = (fitted - centre) * (distance / (share @ distance + 1e-4) - 1)
    trend = share @ terms
    z2 = weight.sum() * trend**2 / (share @ (terms - trend) ** 2 + 1e-12)
    slope = trend / (share @ (fitted - centre) ** 2 + 1e-12) * z2 / (z2 + 2)  # shrunk, where it may be chance
    weights = _Weights(pilot, centre, float(slope))
    weights = replace(weights, norm=float(share @ weights.at(fitted)))
    # Made again in each pass, since Dask would count kept chunks as a second copy of the table.
    whole = None if task.whole is None else task.whole.derive(weights, n_bytes=np.inf)
    return replace(task, sample=weights(task.sample), whole=whole)

"""Working weights for noise that grows or shrinks with the prediction, as that of prices does."""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk, Feature
from dmmi.mmi._smooth.problem import Task, standard_response
from dmmi.mmi._smooth.state import State

_POWER = 1.5
_LEAST_SPREAD = 0.4
_HUBER = 100.0


@dataclass(frozen=True)
class _Weights:
    pilot: State
    target: Feature
    centre: float
    size: float
    slope: float
    norm: float = 1.0

    def of(self, fitted: Floats, y: Floats) -> Floats:
        spread = np.maximum(1 + self.slope * (fitted - self.centre), _LEAST_SPREAD)
        far = np.abs(y - fitted) / (spread * self.size * 1.25)
        return spread**-_POWER / np.maximum(far / _HUBER, 1) / self.norm

    def __call__(self, chunk: Chunk) -> Chunk:
        factor = self.of(self.pilot.predict(chunk.X), standard_response(chunk.y, self.target))
        return replace(chunk, weight=chunk.weight * factor)


def reweighted(task: Task, pilot: State) -> Task:
    used, y, weight = task.training_sample(pilot.shapes.columns)
    fitted = pilot.link(pilot.shapes.calibrations.locate(used)[0] @ pilot.loadings.T)
    share, n = weight / weight.sum(), weight.sum()
    centre, distance = share @ fitted, np.abs(y - fitted)
    size = share @ distance + 1e-4
    centred = fitted - centre
    terms = centred * (distance / size - 1)
    trend = share @ terms
    z2 = n * trend**2 / (share @ (terms - trend) ** 2 + 1e-12)
    slope = trend / (share @ centred**2 + 1e-12) * z2 / (z2 + 2)
    weights = _Weights(pilot, task.problem.target, centre, size, slope)
    weights = replace(weights, norm=share @ weights.of(fitted, y))
    return replace(task, rows=task.rows.derive(weights), sample=weights(task.sample))

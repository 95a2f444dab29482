"""A model while it is being fitted. It predicts `(y − mean) / sd`."""

from dataclasses import replace

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.mmi._smooth.calibration import Shapes
from dmmi.mmi._smooth.spline import Spline


@record("mmi.smooth.state")
class State:
    """`link(calibrated(X) @ loadings.T)`, with the weights of its penalties."""

    shapes: Shapes
    loadings: Floats
    """(indices, used features), nonnegative."""
    link: Spline
    link_smoothing: Floats
    """One weight for each of the link's curvatures."""
    ridge: float
    """The weight of the penalty on differences between an index's loadings."""
    noise: float
    """The residuals' variance."""
    n_steps: int = 0
    last_gain: float = 0.0
    """The share by which the last step lowered the objective, or 0 if the descent then ended by itself."""

    def indices(self, X: Floats) -> Floats:
        return self.shapes.calibrations(X) @ self.loadings.T

    def predict(self, X: Floats) -> Floats:
        return self.link(self.indices(X))

    def take(self, features: Ints) -> "State":
        return replace(self, shapes=self.shapes.take(features), loadings=self.loadings[:, features])

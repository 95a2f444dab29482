"""A model while it is being fitted. It predicts on the link's scale, standardised."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.losses import Loss, Spline
from dmmi.mmi._smooth.calibration import Calibration
from dmmi.mmi._smooth.model import Formula


@record("mmi.state")
class State:
    """`link(calibrated features @ loadings.T)`, with the weights of its penalties."""

    calibrations: tuple[Calibration, ...]
    loadings: Floats
    """(indices, used features), nonnegative."""
    link: Spline
    link_smoothing: Floats
    """One weight for each of the link's curvatures."""
    ridge: float
    """The weight of the penalty on differences between an index's loadings."""
    loss: Loss
    dispersion: float
    """Under squared error, the residuals' variance."""
    deviance: float = np.inf
    """Over the rows that it was last fitted on."""
    freedom: float = 0.0
    """Its effective number of parameters."""
    n_steps: int = 0
    last_gain: float = 0.0
    """By how much a row the last step lowered the objective, or 0 if the descent then ended by itself."""

    @property
    def n_indices(self) -> int:
        return len(self.loadings)

    @property
    def formula(self) -> Formula:
        return Formula(tuple(one.term for one in self.calibrations), self.loadings, self.link)

    def take(self, used: Iterable[int]) -> "State":
        """With only some of its features, given by their place among `calibrations`."""
        used = list(used)
        calibrations = tuple(self.calibrations[j] for j in used)
        return replace(self, calibrations=calibrations, loadings=np.take(self.loadings, used, axis=1))

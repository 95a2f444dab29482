"""The size of a row's noise beside the other rows'."""

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.intervals import Noise
from dmmi.terms import TermSum


@record("additive.local-scale")
class LocalScale:
    """A function of a row's features and of an earlier fit's prediction, but never of its y."""

    noise: Noise
    pilot: TermSum
    """The earlier fit. Its prediction is the last column of `noise`."""

    def at(self, X: Floats, offset: Floats) -> Floats:
        return self.noise.scale(np.column_stack([X, self.pilot.total(X) + offset]))

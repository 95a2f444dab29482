"""A fitted near-net model, and the results of its candidates."""

import numpy as np

from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.isotonic._interpolation import Interpolant
from dmmi.losses import SquaredError
from dmmi.mmi._indices import project


@record("near-net.candidates")
class Candidates:
    """One entry a candidate. Losses are in units of y's variance."""

    vectors: Ints
    """(candidates, indices): the positions in the net of R's columns."""
    support: Ints
    """(candidates, sparsity)."""
    loss: Floats
    """The weighted sum of squares on the rows that the candidate was fitted on."""
    held_out_mse: Floats
    """NaN in the paper's variant."""
    optimal: Bools

    @staticmethod
    def join(*parts: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @staticmethod
    def none() -> "Candidates":
        no_rows = np.empty((0, 0), np.int64)
        return Candidates(no_rows, no_rows, np.empty(0), np.empty(0), np.empty(0, bool))


@record("near-net.scaling")
class Scaling:
    """From the user's units to standard scores. Values are first held within `low` and `high`."""

    mean: Floats
    sd: Floats
    """1 for a constant column."""
    low: Floats
    high: Floats

    def __call__(self, values: Floats, features: Ints | int | slice = slice(None)) -> Floats:
        held = np.clip(values, self.low[features], self.high[features])
        return (held - self.mean[features]) / self.sd[features]

    def indices(self, values: Floats, features: Ints, M: Floats) -> Floats:
        """`values` and M hold only the columns and rows of `features`."""
        return project(self(values, features), M)


@record("near-net.model")
class NearNetModel:
    """`link(standard scores @ coef.T)`."""

    scaling: Scaling
    coef: Floats
    link: Interpolant
    index_range: Floats
    feature_importances: Floats
    subspace: Floats
    candidates: Candidates
    best: int | None
    """The chosen candidate. None where nothing varied, so that there was nothing to choose."""
    timed_out: int
    """How many candidates met the time limit."""

    loss = SquaredError()
    terms = sums = extends = ()

    @property
    def directions(self) -> Ints:
        return np.ones(self.coef.shape[1], np.int64)

    def knots(self, feature: int) -> Floats:
        return np.empty(0)

    def calibrated(self, feature: int, values: Floats) -> Floats:
        return self.scaling(values, feature)

    def indices(self, X: Floats) -> Floats:
        used = np.flatnonzero(self.coef.any(axis=0))
        return self.scaling.indices(X[:, used], used, self.coef.T[used])

    def predict(self, X: Floats) -> Floats:
        return self.link(self.indices(X))

    predict_link = predict

"""The distribution of a new y, given a row's `columns`: its features, any offset, and last its prediction.

There is one for each kind of support: `Shifted` here, `Amounts`, `Counts` and `Shares`. Each takes its shape
from the ranks of the held-out rows, so y need not follow the distribution that the loss suggests.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.intervals._noise import Noise, fit_noise
from dmmi.intervals._ranks import Ranks


@dataclass(frozen=True)
class Observed:
    """The rows to which a distribution is fitted."""

    columns: Floats
    fitted: Floats
    """The final model's predictions. Those in `columns` are held out."""
    y: Floats
    weight: Floats
    has_levels: Sequence[bool]
    has_offset: bool

    @property
    def prediction(self) -> Floats:
        return self.columns[:, -1]

    @property
    def fitted_columns(self) -> Floats:
        return np.column_stack([self.columns[:, :-1], self.fitted])


class Quantile(NamedTuple):
    """A value of y for each row, and where it lies in the row's distribution."""

    value: Floats
    below: Floats
    """The chance of a smaller y."""
    up_to: Floats
    """The chance of a y that is no larger. It is more than `below` at a count, or at an amount of 0."""


class Distribution(Protocol):
    def given(self, columns: Floats) -> Callable[[Floats], Quantile]:
        """The quantile function of these rows, which takes a share for each."""


@record("intervals.shifted")
class Shifted:
    """Any real number: the prediction + scale(x) · residual. The residuals need not be centred on 0."""

    noise: Noise
    residuals: Ranks

    def given(self, columns: Floats) -> Callable[[Floats], Quantile]:
        prediction = columns[:, -1]
        scale = self.noise.scale(columns)
        return lambda shares: Quantile(prediction + scale * self.residuals.quantile(shares), shares, shares)


def fit_shifted(rows: Observed) -> tuple[Shifted, Quantile]:
    """The distribution, and where the rows' own y lie in it."""
    errors = rows.y - rows.prediction
    noise, scales = fit_noise(rows.columns, rows.fitted, rows.has_levels, abs(errors))
    residuals = errors / scales
    ranks = Ranks.of(residuals, rows.weight)
    return Shifted(noise, ranks), Quantile(rows.y, ranks.below(residuals), ranks.up_to(residuals))

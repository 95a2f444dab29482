"""The distribution of a y that is positive or zero, such as a cost or a number of claims a year."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from dmmi._records import record
from dmmi._types import Floats
from dmmi.intervals._distributions import Observed, Quantile, Shifted, fit_shifted

_LOG_RATES = (-30.0, 30.0)


@record("intervals.zeros")
class Zeros:
    """The chance of a zero is exp(−rate), as for a Poisson number of claims, each of any size.

    The rate's logarithm is linear in any offset and in the prediction's logarithm.
    """

    intercept: float
    slopes: Floats

    def chance(self, columns: Floats) -> Floats:
        inputs = _rate_inputs(columns, len(self.slopes))
        return np.exp(-np.exp(np.clip(self.intercept + inputs @ self.slopes, *_LOG_RATES)))


@record("intervals.amounts")
class Amounts:
    """Zero, or a positive number whose logarithm is shifted from that of its expected size."""

    zeros: Zeros | None
    logarithms: Shifted

    def given(self, columns: Floats) -> Callable[[Floats], Quantile]:
        zero, log_columns = _split(self.zeros, columns)
        logarithm = self.logarithms.given(log_columns)

        def quantile(shares: Floats) -> Quantile:
            is_positive = shares >= zero
            value = np.exp(logarithm((shares - zero) / (1 - zero)).value)
            return Quantile(value * is_positive, shares * is_positive, np.maximum(shares, zero))

        return quantile


def fit_amounts(rows: Observed) -> tuple[Amounts, Quantile]:
    """The distribution, and where the rows' own y lie in it. At least one y is positive."""
    positive = rows.y > 0
    zeros = None if positive.all() else _fit_zeros(rows)
    zero, log_columns = _split(zeros, rows.columns)
    _, log_fitted = _split(zeros, rows.fitted_columns)
    logarithms, among_positive = fit_shifted(
        replace(
            rows,
            columns=log_columns[positive],
            fitted=log_fitted[positive, -1],
            y=np.log(rows.y[positive]),
            weight=rows.weight[positive],
        )
    )
    below, up_to = zero * positive, zero.copy()
    below[positive] += (1 - zero[positive]) * among_positive.below
    up_to[positive] += (1 - zero[positive]) * among_positive.up_to
    return Amounts(zeros, logarithms), Quantile(rows.y, below, up_to)


def _split(zeros: Zeros | None, columns: Floats) -> tuple[Floats, Floats]:
    """The chance of a zero, and the columns with the log of a positive y's mean as their prediction."""
    zero = np.zeros(len(columns)) if zeros is None else zeros.chance(columns)
    return zero, np.column_stack([columns[:, :-1], np.log(columns[:, -1]) - np.log1p(-zero)])


def _rate_inputs(columns: Floats, count: int) -> Floats:
    return np.column_stack([columns[:, -count:-1], np.log(columns[:, -1])])


def _fit_zeros(rows: Observed) -> Zeros:
    """On the held-out predictions, with no more slope in them than the fitted predictions show too.

    A row's own y pushes its held-out prediction one way, and its fitted one the other.
    """
    slope = _likeliest_zeros(rows, rows.fitted_columns, (-np.inf, np.inf)).slopes[-1]
    return _likeliest_zeros(rows, rows.columns, (min(slope, 0.0), max(slope, 0.0)))


def _likeliest_zeros(rows: Observed, columns: Floats, slope_limits: tuple[float, float]) -> Zeros:
    """Maximum likelihood, with a unit ridge that keeps the slopes finite where they separate the zeros."""
    inputs = _rate_inputs(columns, 1 + rows.has_offset)
    weight = rows.weight / rows.weight.mean()
    centre = inputs.mean(axis=0)
    is_zero = rows.y == 0
    inputs -= centre

    def objective(coef: Floats) -> tuple[float, Floats]:
        slopes = coef[1:]
        rate = np.exp(np.clip(coef[0] + inputs @ slopes, *_LOG_RATES))
        some = -np.expm1(-rate)
        loss = weight @ np.where(is_zero, rate, -np.log(some)) + slopes @ slopes / 2
        change = weight * np.where(is_zero, rate, rate - rate / some)
        return loss, np.r_[change.sum(), change @ inputs + slopes]

    bounds = [(-np.inf, np.inf)] * len(centre) + [slope_limits]
    coef = minimize(objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Zeros(float(coef[0] - centre @ coef[1:]), coef[1:])

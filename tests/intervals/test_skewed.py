"""Intervals under each loss, around predictions that are true, so that only the intervals are tested."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from dmmi.losses import REGRESSION_LOSSES, named_loss
from tests.intervals.rows import intervals_from

N_HELD_OUT = 3000


class Drawn(NamedTuple):
    y: np.ndarray
    prediction: np.ndarray
    offset: np.ndarray | None = None
    weight: np.ndarray | None = None


def claims(rng, mean, power=1.5, dispersion=2.0, exposure=1.0):
    """Tweedie's distribution: a Poisson number of gamma claims."""
    rate, shape = exposure * mean ** (2 - power) / (dispersion * (2 - power)), (2 - power) / (power - 1)
    return rng.gamma(shape * rng.poisson(rate), exposure * mean / (rate * shape))


def draw(name, rng, X):
    n, mean, sd = len(X), np.exp(3 * X[:, 0] - 1), 0.2 + X[:, 1]
    years = np.exp(rng.uniform(-2, 1, n))
    return {
        "skewed": lambda: Drawn(mean + sd * (rng.exponential(size=n) - 1), mean),
        "heavy tails": lambda: Drawn(mean + sd * rng.standard_t(1.5, n), mean),
        "upper decile": lambda: Drawn(mean + sd * rng.normal(size=n), mean + 1.2816 * sd),
        "counts": lambda: Drawn(rng.poisson(mean), mean),
        "large counts": lambda: Drawn(rng.poisson(1e3 * mean), 1e3 * mean),
        "narrow counts": lambda: Drawn(
            rng.binomial(np.ceil(4 * mean).astype(int), 0.7), 0.7 * np.ceil(4 * mean)
        ),
        "wide counts": lambda: Drawn(rng.poisson(5 * mean * rng.exponential(size=n)), 5 * mean),
        "counts by exposure": lambda: Drawn(rng.poisson(years * mean), years * mean, np.log(years)),
        "rates": lambda: Drawn(rng.poisson(years * mean) / years, mean, weight=years),
        "costs": lambda: Drawn(rng.gamma(sd**-2, mean * sd**2), mean),
        "whole dollars": lambda: Drawn(np.ceil(100 * mean * rng.lognormal(-2, 2, n)), 100 * mean),
        "claims": lambda: Drawn(claims(rng, mean), mean),
        "claims by exposure": lambda: Drawn(claims(rng, mean, exposure=years), years * mean, np.log(years)),
    }[name]()


LOSSES = {
    "skewed": "squared_error",
    "heavy tails": "huber",
    "upper decile": "quantile",
    "counts": "poisson",
    "large counts": "poisson",
    "narrow counts": "poisson",
    "wide counts": "negative_binomial",
    "counts by exposure": "poisson",
    "rates": "poisson",
    "costs": "gamma",
    "whole dollars": "gamma",
    "claims": "tweedie",
    "claims by exposure": "tweedie",
}
every_case = pytest.mark.parametrize("name", LOSSES)


@cache
def case(name):
    """The intervals of some rows, and new rows."""
    rng = np.random.default_rng(0)
    X, X_new = rng.random((N_HELD_OUT, 3)), rng.random((6000, 3))
    old = draw(name, rng, X)
    intervals = intervals_from(X, old.y, old.prediction, named_loss(LOSSES[name]), old.weight, old.offset)
    return intervals, X_new, draw(name, rng, X_new)


@cache
def bounds(name, coverage=0.9):
    intervals, X, new = case(name)
    return intervals.at(coverage)(X, new.prediction, new.offset).T


def test_every_loss_has_a_case():
    assert set(LOSSES.values()) == set(REGRESSION_LOSSES)


@every_case
def test_new_rows_are_covered_over_all_and_in_each_part(name):
    (_, X, new), (lower, upper) = case(name), bounds(name)
    covered = (lower <= new.y) & (new.y <= upper)
    weight = np.ones(len(X)) if new.weight is None else new.weight
    assert 0.88 < np.average(covered, weights=weight) < 0.92
    for x in [X[:, 0], X[:, 1], *([] if new.offset is None else [new.offset])]:
        for part in np.array_split(np.argsort(x), 3):
            assert 0.84 < np.average(covered[part], weights=weight[part]) < 0.96


@every_case
def test_intervals_are_nested_and_inside_the_support(name):
    (lower, upper), (inner_lower, inner_upper) = bounds(name, 0.99), bounds(name, 0.3)
    ends = np.array([lower, bounds(name)[0], inner_lower, inner_upper, bounds(name)[1], upper])
    assert (np.diff(ends, axis=0) >= 0).all()
    assert lower.min() >= named_loss(LOSSES[name]).lowest
    assert LOSSES[name] != "gamma" or lower.min() > 0
    assert np.all(ends % 1 == 0) == ("counts" in name)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("skewed", lambda mean, sd: stats.expon(mean - sd, sd)),
        ("upper decile", lambda mean, sd: stats.norm(mean, sd)),
        ("large counts", lambda mean, sd: stats.norm(1e3 * mean, np.sqrt(1e3 * mean))),
        ("costs", lambda mean, sd: stats.gamma(sd**-2, scale=mean * sd**2)),
    ],
)
def test_each_end_is_near_the_true_quantile(name, truth):
    X = case(name)[1]
    distribution = truth(np.exp(3 * X[:, 0] - 1), 0.2 + X[:, 1])
    lower, upper = bounds(name)
    assert distribution.cdf(lower).mean() == pytest.approx(0.05, abs=0.012)
    assert distribution.sf(upper).mean() == pytest.approx(0.05, abs=0.012)


def test_where_zero_is_likely_the_upper_tail_takes_all_the_misses():
    (_, X, new), (lower, upper) = case("claims"), bounds("claims")
    often_zero = X[:, 0] < 0.7
    assert not lower[often_zero].any()
    assert np.mean((new.y > upper)[often_zero]) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_among_rare_events_a_risky_row_still_gets_more_than_zero(loss):
    rng = np.random.default_rng(0)
    X = rng.random((5000, 1))
    mean = 0.6 * np.exp(-20 * X[:, 0])
    y = rng.poisson(mean) if loss == "poisson" else rng.gamma(rng.poisson(mean))
    assert np.mean(y == 0) > 0.95
    lower, upper = intervals_from(X, y, mean, named_loss(loss)).at(0.9)(X, mean, None).T
    assert not lower.any()
    assert not upper[mean < 0.1].any()
    assert upper[mean > 0.4].all()


def test_few_rows_cover_as_often_as_asked_on_average():
    rng, X, zero = np.random.default_rng(0), np.zeros((19, 1)), np.zeros(19)
    loss = named_loss("squared_error")
    ends = [intervals_from(X, rng.random(19), zero, loss).at(0.8)(X[:1], zero[:1], None) for _ in range(300)]
    assert np.diff(ends).mean() == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "tweedie"])
@pytest.mark.parametrize(
    "y", [np.zeros(40), np.full(40, 3.0), np.r_[np.zeros(39), 2.5], np.r_[np.ones(39), 1e12]]
)
def test_degenerate_rows_and_far_predictions_give_ordered_finite_ends(loss, y):
    X = np.linspace(0, 1, 40)[:, None]
    intervals = intervals_from(X, y, np.full(40, max(np.median(y), 0.01)), named_loss(loss))
    lower, upper = intervals.at(0.8)(X[:3], np.exp([-300.0, 0.0, 300.0]), None).T
    assert np.isfinite([lower, upper]).all()
    assert (lower <= upper).all()

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from dmmi.datasets import make_additive, make_monotone

LINKS = {
    "softplus": lambda a, b: np.log1p(np.exp(2 * a)) + np.log1p(np.exp(2 * b)),
    "min": np.minimum,
    "sigmoid": lambda a, b: expit(2 * a) * expit(2 * b),
}


@pytest.mark.parametrize("link", LINKS)
def test_monotone_signal_is_the_link_of_the_indices(link):
    data = make_monotone(link, 5000, 12, sparsity=6)
    assert_allclose(data.signal, LINKS[link](*data.coef @ data.X.T), atol=1e-12)
    assert data.features == tuple(np.flatnonzero(data.coef.any(axis=0)))
    assert_array_equal((data.coef > 0).sum(axis=1), [3, 3])
    assert_allclose(np.linalg.norm(data.coef, axis=1), 1)
    assert np.std(data.y - data.signal) == pytest.approx(0.2 * data.signal.std(), rel=0.05)


@pytest.mark.parametrize(("distribution", "correlation"), [("beta", 0.0), ("gaussian", 0.5)])
def test_monotone_features_have_the_stated_moments(distribution, correlation):
    X = make_monotone(n_samples=40_000, n_features=5, distribution=distribution).X
    assert_allclose(X.mean(axis=0), 0, atol=0.03)
    assert_allclose(np.cov(X.T), correlation ** np.abs(np.arange(5)[:, None] - np.arange(5)), atol=0.03)


@pytest.mark.parametrize("function", "abcefg")
def test_shuffling_moves_the_truth_with_the_columns(function):
    plain, moved = (make_additive(function, shuffle=shuffle) for shuffle in (False, True))
    place = [int(np.flatnonzero(moved.X[0] == value)[0]) for value in plain.X[0]]
    assert_array_equal(moved.y, plain.y)
    assert set(moved.features) == {place[j] for j in plain.features}
    assert set(moved.pairs) == {tuple(sorted((place[a], place[b]))) for a, b in plain.pairs}


def test_additive_formula_and_correlation():
    data = make_additive("b", 20_000, eta=1.0)
    assert_allclose(data.signal, (2 * data.X[:, 0] - 1) * (2 * data.X[:, 1] - 1))
    assert np.corrcoef(data.X.T)[0, 1] == pytest.approx(0.5, abs=0.03)
    assert np.std(data.y - data.signal) == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize("make", [make_additive, make_monotone])
def test_the_seed_decides_the_draw(make):
    assert_array_equal(make(random_state=1).y, make(random_state=1).y)
    assert not np.array_equal(make(random_state=1).y, make(random_state=2).y)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (make_additive, "function", "d"),
        (make_additive, "n_features", 2),
        (make_monotone, "sparsity", 21),
        (make_monotone, "noise", -1),
    ],
)
def test_bad_parameters_are_named(make, name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make(**{name: value})

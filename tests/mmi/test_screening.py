import numpy as np
import pytest
from scipy.optimize import nnls

from dmmi.data.table import Chunk, Feature
from dmmi.mmi._screening import screen_features
from dmmi.runtime import Rows


def describe(values):
    return Feature(0, "number", values.mean(), values.std(), values.min(), values.max())


def screen(X, y, n_chunks=1, weight=None, **options):
    n = len(y)
    no_folds = np.zeros((0, n), dtype=bool)
    whole = Chunk(X, y, np.ones(n) if weight is None else weight, np.arange(n), 0, no_folds, no_folds)
    rows = Rows.of(*(whole.take(part) for part in np.array_split(np.arange(n), n_chunks)))
    mean, sd = X.mean(axis=0), X.std(axis=0)
    scale = np.where(sd > 0, sd, np.inf)
    return screen_features(rows, lambda tile: np.nan_to_num((tile - mean) / scale), describe(y), **options)


def problem(seed, n=200, d=80):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + 0.7 * rng.normal(size=(n, 1))
    return X, X[:, [3, 50, 70]] @ [1.0, 0.6, 0.4] - X[:, 9] + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("seed", range(3))
def test_matches_forward_selection_by_scipy_nnls(seed):
    X, y = problem(seed)
    Z, t = (X - X.mean(0)) / X.std(0), (y - y.mean()) / y.std()
    chosen, rss = [], t @ t
    while True:
        after, best = min((nnls(Z[:, [*chosen, j]], t)[1] ** 2, j) for j in range(80) if j not in chosen)
        if 200 * np.log(rss / after) <= 2 * np.log(80):
            break
        chosen, rss = [*chosen, best], after
    found = screen(X, y, n_chunks=7)
    assert found.features.tolist() == chosen
    np.testing.assert_allclose(found.coef, nnls(Z[:, chosen], t)[0], atol=1e-10)


def test_learns_signs_and_ignores_copies_and_constants():
    X, y = problem(0)
    X[:, 4], X[:, 5] = X[:, 3] + 5, 2.0
    found = screen(X, y, signs=np.zeros(80, dtype=int), threshold=20)
    assert dict(zip(found.features, np.sign(found.coef), strict=True)) == {3: 1, 9: -1, 50: 1, 70: 1}


def test_bounds_on_the_count():
    X, y = problem(1)
    assert len(screen(X, y, max_features=1).features) == 1
    assert len(set(screen(X, y, min_features=12).features)) == 12
    assert len(screen(X, np.ones(200)).features) == 0


def test_weights_are_repeated_rows():
    X, y = problem(2)
    counts = np.arange(200) % 3 + 1
    repeated = screen(X.repeat(counts, axis=0), y.repeat(counts))
    assert screen(X, y, weight=counts * 1.0).features.tolist() == repeated.features.tolist()

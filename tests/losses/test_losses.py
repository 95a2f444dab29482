import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics

from dmmi import losses

RNG = np.random.default_rng(0)
ETA = RNG.normal(size=200)
REAL, COUNTS, COSTS = RNG.normal(size=200), RNG.poisson(2.0, 200).astype(float), RNG.gamma(2, size=200)
CLASSES, SCORES = RNG.integers(3, size=200).astype(float), RNG.normal(size=(200, 3))
CASES = [
    (losses.SquaredError(), REAL),
    (losses.Huber(0.7), REAL),
    (losses.Quantile(0.9, 0.2), REAL),
    (losses.Poisson(), COUNTS),
    (losses.NegativeBinomial(1.7), COUNTS),
    (losses.Gamma(), COSTS),
    (losses.Tweedie(1.3), COUNTS * COSTS),
    (losses.Logistic(), CLASSES % 2),
]


@pytest.mark.parametrize(("loss", "y"), CASES)
def test_the_gradient_matches_differences(loss, y):
    slope = (loss.deviance(y, ETA + 1e-6) - loss.deviance(y, ETA - 1e-6)) / 4e-6
    assert_allclose(loss.derivatives(y, ETA)[0], slope, atol=1e-6)


@pytest.mark.parametrize("loss", [loss for loss, _ in CASES])
def test_the_means_derivative_matches_differences(loss):
    slope = (loss.mean(ETA + 1e-6) - loss.mean(ETA - 1e-6)) / 2e-6
    assert_allclose(loss.mean_derivative(ETA), slope[:, None, None], atol=1e-6)


@pytest.mark.parametrize("loss", [loss for loss, _ in CASES if loss.dispersion != "sandwich"])
def test_fishers_curvature_is_the_gradients_slope_where_y_is_its_mean(loss):
    y = loss.mean(ETA)
    slope = (loss.derivatives(y, ETA + 1e-6)[0] - loss.derivatives(y, ETA - 1e-6)[0]) / 2e-6
    assert_allclose(loss.derivatives(y, ETA)[1], slope, atol=1e-6)


@pytest.mark.parametrize("loss", [losses.Huber(1.345), losses.Quantile(0.9, 0.05)])
def test_a_robust_curvature_is_near_the_gradients_slope_on_average(loss):
    y = stats.norm.ppf(np.linspace(0, 1, 20_001)[1:-1])
    eta = np.full(len(y), loss.start(y, np.ones(len(y)))[0])
    loss = loss.refitted(y, eta, np.ones(len(y)))
    slope = (loss.derivatives(y, eta + 1e-3)[0] - loss.derivatives(y, eta - 1e-3)[0]).mean() / 2e-3
    assert loss.derivatives(y, eta)[1].mean() == pytest.approx(slope, rel=0.12)


def test_softmax_derivatives_match_differences():
    loss, step = losses.Softmax(3), 1e-6 * np.random.default_rng(1).normal(size=SCORES.shape)
    gradient, curvature = loss.derivatives(CLASSES, SCORES)
    change = (loss.deviance(CLASSES, SCORES + step) - loss.deviance(CLASSES, SCORES - step)) / 4
    assert_allclose((gradient * step).sum(axis=1), change, atol=1e-13)
    moved = loss.derivatives(CLASSES, SCORES + step)[0] - gradient
    assert_allclose(loss.curvature_times(curvature, SCORES, step), moved, atol=1e-11)


def test_errors_match_scikit_learn_and_scipy():
    mean = np.exp(ETA)

    def log_pmf(mean):
        return stats.nbinom.logpmf(COUNTS, 1.7, 1.7 / (1.7 + mean))

    expected = [
        metrics.mean_squared_error(REAL, ETA),
        metrics.mean_squared_error(REAL, ETA),
        metrics.mean_pinball_loss(REAL, ETA, alpha=0.9),
        metrics.mean_poisson_deviance(COUNTS, mean),
        2 * np.mean(log_pmf(COUNTS) - log_pmf(mean)),
        metrics.mean_gamma_deviance(COSTS, mean),
        metrics.mean_tweedie_deviance(COUNTS * COSTS, mean, power=1.3),
        metrics.log_loss(CLASSES % 2, special.expit(ETA)),
    ]
    assert_allclose([loss.error(y, ETA).mean() for loss, y in CASES], expected)
    assert_allclose(losses.Huber(0.7).deviance(REAL, ETA), 2 * special.huber(0.7, REAL - ETA))
    log_loss = metrics.log_loss(CLASSES, special.softmax(SCORES, axis=1))
    assert losses.Softmax(3).error(CLASSES, SCORES).mean() == pytest.approx(log_loss)


def test_the_negative_binomials_shape_is_recovered():
    rng = np.random.default_rng(2)
    eta = rng.normal(1, 0.5, 20_000)
    y = rng.negative_binomial(3, 3 / (3 + np.exp(eta))).astype(float)
    assert losses.NegativeBinomial().refitted(y, eta, np.ones(len(y))).shape == pytest.approx(3, rel=0.05)

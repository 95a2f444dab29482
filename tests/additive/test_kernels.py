import numpy as np
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern

from dmmi.additive._kernels import KERNELS, Marginal
from dmmi.terms import Axis


def test_the_silky_kernel_is_a_line_and_scikit_learns_matern():
    knots = np.array([0, 0.1, 0.3, 0.45, 0.7, 0.8, 1])
    factors = Marginal(Axis(0, knots), np.r_[np.full(7, 10.0), 0, 0], False).factors("silky")
    z, centring = (knots - knots.mean()) / knots.std(), np.eye(7) - 1 / 7
    expected = KERNELS["silky"]["tamed"] * np.outer(z, z) + Matern(3.0, nu=3.5)(z[:, None])
    expected = centring @ expected @ centring
    functions = factors.values[:, :7]
    assert_allclose(
        functions.T * factors.variances @ functions, expected / expected.diagonal().mean(), atol=1e-8
    )

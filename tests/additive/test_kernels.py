from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import zscore
from sklearn.gaussian_process.kernels import Matern

from dmmi.additive.prior.catalogue import Catalogue
from dmmi.additive.prior.kernels import ROUGH, SILKY, SMOOTH, VALUES
from dmmi.additive.tuning import TUNING
from dmmi.terms import Axis, Cycle, Term
from tests.additive.tables import without_gaps


def test_the_silky_kernel_is_a_line_and_scikit_learns_matern():
    knots = np.array([0, 0.1, 0.3, 0.45, 0.7, 0.8, 1])
    factors = without_gaps(Axis(0, knots), np.full(7, 10.0)).factors(SILKY)
    z, centring = (knots - knots.mean()) / knots.std(), np.eye(7) - 1 / 7
    expected = SILKY.parts["tamed"] * np.outer(z, z) + Matern(3.0, nu=3.5)(z[:, None])
    expected = centring @ expected @ centring
    functions = factors.values[:, :7]
    assert_allclose(
        functions.T * factors.variances @ functions, expected / expected.diagonal().mean(), atol=1e-8
    )


@pytest.mark.parametrize("outlier", [1.2, 10.0, 1e3, 1e6])
def test_a_far_outlier_is_drawn_in_to_the_log_of_its_distance(outlier):
    knots = np.r_[np.linspace(0, 1, 300), outlier]
    tamed = without_gaps(Axis(0, knots), np.r_[np.full(300, 20.0), 1]).tamed
    # The middle 98% of the rows end at 0.99, and the axis stays straight for a third of their width more.
    reach = 0.98 / 3
    straight = np.minimum(knots, 0.99 + reach)
    expected = straight + reach * np.log1p((knots - straight) / reach)
    assert_allclose((tamed - tamed[0]) / (tamed[299] - tamed[0]), expected, rtol=0.01)


def test_a_cycles_functions_close_exactly_and_are_zero_off_the_knots():
    axis = Axis(0, np.array([0.0, 1, 3, 4, 8, 12]), cycle=Cycle(0.0, 12.0))
    for kernel in (SMOOTH, ROUGH, VALUES):
        values = without_gaps(axis, [9, 5, 20, 3, 8, 1]).factors(kernel).values
        assert np.array_equal(values[:, 0], values[:, 5])
        assert not values[:, 6:].any()


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_a_curve_enters_its_interactions_kernel_with_one_weight_whatever_its_size(size):
    axis, curve = Axis(0, np.arange(5.0)), np.array([0.0, 3, 4, 1, 2])
    priors = Catalogue(SimpleNamespace(features=[0]), settings=None)
    priors.set_curves([Term((axis,), size * np.r_[curve, 0, 0])])
    shape = priors._shape(without_gaps(axis, np.full(5, 10.0)))
    assert_allclose(shape, np.sqrt(TUNING.curve_weight) * zscore(curve), atol=1e-12)

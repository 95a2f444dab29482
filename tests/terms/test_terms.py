import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator

from dmmi.additive.search.gram import CellGram
from dmmi.terms import Axes, Axis, Cycle, Layout, Term, TermSum, read_functions


def random_term(rng, order):
    axes = tuple(Axis(j, np.sort(rng.normal(size=3 + j))) for j in range(order))
    return Term(axes, rng.normal(size=[axis.size for axis in axes]))


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_term_interpolates_and_holds_its_edges(order):
    rng = np.random.default_rng(order)
    term, X = random_term(rng, order), rng.normal(size=(700, order))
    knots = [axis.knots for axis in term.axes]
    held = X.clip([k[0] for k in knots], [k[-1] for k in knots])
    assert_allclose(term.at(X), RegularGridInterpolator(knots, term.on_knots)(held), atol=1e-12)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_sums_and_gram_are_those_of_the_dense_matrix(order):
    rng = np.random.default_rng(order)
    axes, X = Axes(random_term(rng, order).axes), rng.normal(size=(600, order))
    X[rng.random(X.shape) < 0.1] = np.nan
    layout, places, weight = Layout([range(order)], axes.sizes), axes.places(X), rng.random(600)
    dense = np.array([layout.total(places, unit) for unit in np.eye(layout.starts[-1])])
    assert_allclose(layout.sum_rows(places, weight), dense @ weight, atol=1e-12)
    gram = CellGram(layout.moments(0, places, weight)[None])
    assert_allclose(
        [gram.times(unit[None])[0] for unit in np.eye(len(dense))], dense * weight @ dense.T, atol=1e-12
    )


def test_missing_and_unseen_values_have_slots_of_their_own():
    axis = Axis(0, np.array([0.0, 2.0]), discrete=True)
    places = axis.places(np.array([2, np.nan, 1, -1, 0]))
    assert places.tolist() == [1, axis.missing, axis.unseen, axis.unseen, 0]
    assert read_functions(np.array([[5.0, 6, 7, 0]]), places).tolist() == [[6, 7, 0, 0, 5]]


def test_the_last_slot_reads_nothing_past_its_own_table():
    layout, values = Layout([[0], [0]], [3]), np.array([5.0, 6, 7, *[np.nan] * 3])
    assert layout.each(np.array([[2.0]]), values)[0].tolist() == [7]


def test_a_sum_adds_its_terms_and_extends_a_curve():
    rng = np.random.default_rng(0)
    curve = Term((Axis(1, np.array([0.0, 1.0])),), np.array([0.0, 1, 9, 0]), edge_slopes=(2.0, 3.0))
    model = TermSum(0.5, (random_term(rng, 3), curve, random_term(rng, 2)))
    X = np.array([[0, -1, 0], [0, 3, 1], [1, np.nan, 0.0]])
    assert model.each(X)[:, 1].tolist() == [-2, 7, 9]
    assert_allclose(model.total(X), 0.5 + model.each(X).sum(axis=1))


def test_cycles_wrap_numbers_and_calendar_years():
    assert Cycle(0.0, 360.0).wrap(np.array([-90.0, 450.0])).tolist() == [270, 90]
    dates = pd.to_datetime(["1969-01-01 00:00", "2023-07-02 12:00", "2024-07-02 00:00"]).as_unit("s")
    wrapped = Cycle(0.0, 1.0, gregorian_year=True).wrap(np.append(dates.asi8, np.nan))
    assert_allclose(wrapped, [0, 0.5, 0.5, np.nan])

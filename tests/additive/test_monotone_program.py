"""The monotone guarantee against predictions, and its quadratic program against cvxpy."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dmmi.additive.monotone.guarantee import is_monotone, repaired
from dmmi.additive.monotone.inequalities import LinearTerm, cholesky
from dmmi.additive.monotone.program import constrained_mode
from dmmi.additive.prior.basis import Basis
from dmmi.terms import Axis, Term, TermSum


def number(feature, *knots):
    return Axis(feature, np.array(knots, dtype=float))


def levels(feature, *codes):
    return Axis(feature, np.array(codes, dtype=float), discrete=True)


A, COARSE_A, OTHER_A = number(0, 0, 1, 1.5, 3, 4, 7), number(0, 0, 1.5, 4), number(0, -2, 0.5, 3.5, 9)
B, COARSE_B = number(1, -3, -1, 0, 2, 5), number(1, -1, 0, 5)
C, FEW_C = levels(2, 0, 1, 2, 4), levels(2, 0, 2, 4)
CLOSE_A = number(0, 0, 1e-6, 1.5, 1.5 + 1e-6, 4)

# Each is the terms' axes, and the features' directions.
MODELS = {
    "curves": ([(A,), (B,), (C,)], [1, -1, 0]),
    "pair, one feature free": ([(A,), (B,), (COARSE_A, COARSE_B)], [0, -1, 0]),
    "pair, both constrained": ([(COARSE_A, COARSE_B), (A,), (B,)], [1, -1, 0]),
    "ordered levels": ([(A,), (C,), (COARSE_A, C), (COARSE_B, FEW_C)], [0, 0, 1]),
    "triple": ([(A,), (B,), (C,), (A, COARSE_B), (COARSE_A, C), (COARSE_A, COARSE_B, FEW_C)], [1, 1, -1]),
    "surface": ([(A, B), (C,)], [-1, 1, 0]),
    "no main effect": ([(COARSE_A, B), (OTHER_A, C)], [1, 0, 0]),
    "knots that the main effect lacks": ([(COARSE_A,), (OTHER_A, B), (FEW_C,), (B, C)], [-1, 0, 1]),
    "close knots": ([(CLOSE_A,), (number(0, 0, 1e-6, 4), COARSE_B), (COARSE_A, C)], [1, 0, 0]),
    "one knot": ([(A,), (number(1, 2),), (number(0, 3), number(1, 2))], [1, 1, 1]),
}


def shape(axes):
    return [axis.size for axis in axes]


def random_program(rng, model, n_functions=12, decades=3):
    """Random functions that use the missing slots, with their columns shuffled among two free ones."""
    bases = []
    for axes in model:
        factors = [np.c_[rng.normal(size=(axis.size - 1,) * 2), np.zeros(axis.size - 1)] for axis in axes]
        index = rng.permutation(list(product(*(range(len(each)) for each in factors))))[:n_functions].T
        bases.append(Basis(axes, tuple(factors), index, np.ones(index.shape[1]), "rough"))
    size = sum(map(len, bases)) + 2
    columns = np.split(rng.permutation(size), np.cumsum([len(basis) for basis in bases]))
    terms = [LinearTerm(basis, places) for basis, places in zip(bases, columns[:-1], strict=True)]
    rotation = np.linalg.qr(rng.normal(size=(size, size)))[0]
    return (rotation * np.logspace(0, decades, size)) @ rotation.T, rng.normal(size=size), terms


def as_term(term, flat):
    return Term(term.basis.axes, flat.reshape(shape(term.basis.axes)))


def tables(terms, coef):
    return [as_term(term, term.basis.values(coef[term.columns][None])[0]) for term in terms]


def by_cvxpy(precision, mode, terms, directions):
    """The same program, with every rise found by predicting at two rows."""
    cp = pytest.importorskip("cvxpy")
    coef, constraints = cp.Variable(len(mode)), []
    for feature in np.flatnonzero(directions):
        holding = [term for term in terms if feature in term.features]
        knots = sorted(
            {k for term in holding for a in term.basis.axes if a.feature == feature for k in a.knots}
        )
        for ends in pairwise(knots):
            least = []
            for term in holding:
                choices = [
                    ends if axis.feature == feature else [*axis.knots, np.nan, *[99] * axis.discrete]
                    for axis in term.basis.axes
                ]
                rows = np.array(list(product(*choices)), dtype=float)
                upper = rows[:, term.features.index(feature)] == ends[1]
                flats = term.basis.values(np.eye(len(term.basis)))
                read = np.column_stack([as_term(term, flat).at(rows) for flat in flats])
                rises = directions[feature] * (read[upper] - read[~upper])
                if len(term.features) > 1:  # the unseen slot of a number, which no row reaches
                    rises = np.r_[rises, np.zeros_like(rises[:1])]
                least.append(cp.min(rises @ coef[term.columns]))
                if len(term.features) == 1:
                    constraints.append(least[-1] >= 0)
            if least:
                constraints.append(sum(least) >= 0)
    root = np.linalg.cholesky(precision / np.trace(precision)).T
    problem = cp.Problem(cp.Minimize(cp.sum_squares(root @ (coef - mode))), constraints)
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    return coef.value


def assert_solves(precision, mode, terms, directions):
    directions = np.array(directions)
    coef, converged = constrained_mode(precision, mode, terms, directions)
    expected = by_cvxpy(precision, mode, terms, directions)
    distance = (expected - mode) @ precision @ (expected - mode)
    assert converged
    assert distance > 1e-3
    assert (coef - expected) @ precision @ (coef - expected) < 1e-6 * distance
    return coef


@pytest.mark.parametrize("name", MODELS)
def test_the_solution_is_cvxpys(name):
    model, directions = MODELS[name]
    assert_solves(*random_program(np.random.default_rng(0), model), directions)


def test_a_pair_of_many_functions():
    pair = (number(0, *range(8)), number(1, *range(7)))
    assert_solves(*random_program(np.random.default_rng(1), [pair[:1], pair], n_functions=60), [1, 0])


def test_eigenvalues_that_span_ten_decades():
    model, directions = MODELS["triple"]
    assert_solves(*random_program(np.random.default_rng(3), model, decades=10), directions)


def test_functions_that_cannot_be_monotone_are_left_at_zero():
    model, directions = MODELS["pair, both constrained"]
    precision, mode, terms = random_program(np.random.default_rng(4), model, n_functions=1)
    coef = assert_solves(precision, mode, terms, directions)
    assert_allclose(coef[np.concatenate([term.columns for term in terms])], 0.0, atol=1e-6)


def line(axis):
    factors = np.r_[axis.knots, 0.0, 0.0][None]
    basis = Basis((axis,), (factors,), np.zeros((1, 1), np.int64), np.ones(1), "linear")
    return LinearTerm(basis, np.array([1]))


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
def test_an_opposed_line_is_flat_in_any_unit(unit):
    precision, mode = np.array([[2.0, 1.0], [1.0, 3.0]]) / unit**2, np.array([1.0, -2.0]) * unit
    coef, converged = constrained_mode(precision, mode, [line(CLOSE_A)], np.array([1]))
    assert converged
    assert_allclose(coef / unit, [0.0, 0.0], atol=1e-6)


@pytest.mark.parametrize("direction", [-1, 0])
def test_a_feasible_mode_is_returned_as_it_is(direction):
    mode = np.array([1.0, -2.0])
    coef, converged = constrained_mode(np.eye(2), mode, [line(A)], np.array([direction]))
    assert converged
    assert_array_equal(coef, mode)


def test_repair_barely_changes_a_solution():
    model, directions = MODELS["triple"]
    precision, mode, terms = random_program(np.random.default_rng(5), model)
    solved = tables(terms, constrained_mode(precision, mode, terms, np.array(directions))[0])
    for before, after in zip(solved, repaired(solved, np.array(directions)), strict=True):
        assert_allclose(after.values, before.values, atol=1e-6)


def worst_fall(rng, terms, feature, direction):
    """The most that a move in the direction lowers the total, on rows with gaps and unseen levels."""
    axes = [axis for term in terms for axis in term.axes]
    X = np.empty((1500, 3))
    for column in range(3):
        knots = np.concatenate([[0.0], *(axis.knots for axis in axes if axis.feature == column)])
        X[:, column] = rng.choice([*knots, *rng.uniform(-4, 10, 5), np.nan, -1e3, 1e3], len(X))
    along = [axis for axis in axes if axis.feature == feature]
    values = np.concatenate([axis.knots for axis in along])
    if not along[0].discrete:
        values = np.r_[values, rng.uniform(-4, 10, 20), -1e3, 1e3]
    totals = []
    for end in np.sort(rng.choice(values, (2, len(X))), axis=0):
        X[:, feature] = end
        totals.append(TermSum(0.0, tuple(terms)).total(X))
    return np.max(direction * (totals[0] - totals[1]))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "one knot"])
@pytest.mark.parametrize("seed", range(4))
def test_after_repair_no_move_lowers_the_total(name, seed):
    rng = np.random.default_rng(seed)
    model, directions = MODELS[name]
    directions = np.array(directions)
    terms = [Term(axes, rng.normal(size=shape(axes))) for axes in model]
    if seed % 2:
        extends = [len(term.axes) == 1 and not term.axes[0].discrete for term in terms]
        slopes = [tuple(rng.normal(size=2)) if flag else None for flag in extends]
        terms = [replace(term, edge_slopes=pair) for term, pair in zip(terms, slopes, strict=True)]
    mended = repaired(terms, directions)
    for feature in np.flatnonzero(directions):
        assert worst_fall(rng, terms, feature, directions[feature]) > 1e-3
        assert not is_monotone(terms, directions, feature)
        assert worst_fall(rng, mended, feature, directions[feature]) < 1e-11
        assert is_monotone(mended, directions, feature)
    for once, twice in zip(mended, repaired(mended, directions), strict=True):
        assert_allclose(twice.values, once.values, atol=1e-12)


def test_what_the_guarantee_covers():
    a, b, up = number(0, 0, 1, 2), levels(1, 0, 1), np.array([1, 0])
    main = Term((a,), np.array([0.0, 1, 2, -9, 0]))

    def pair(slot, slope):
        values = np.zeros((a.size, b.size))
        values.T[slot, : a.missing] = slope * a.knots
        return Term((a, b), values)

    assert is_monotone([main], up, 0)  # the missing value is free
    assert is_monotone([pair(0, -5.0)], up, 1)  # and so is a feature with no direction
    for slot in (0, b.missing, b.unseen):
        assert is_monotone([main, pair(slot, -1.0)], up, 0)
        assert not is_monotone([main, pair(slot, -1.0 - 1e-9)], up, 0)
    assert is_monotone([replace(main, edge_slopes=(0.0, 2.0))], up, 0)
    assert not is_monotone([replace(main, edge_slopes=(-1e-9, 2.0))], up, 0)
    steep = pair(slice(None), 5.0)
    assert is_monotone([steep], up, 0)
    assert not is_monotone([replace(main, values=-main.values), steep], up, 0)


def test_repair_adds_only_the_deficit():
    dipping = Term((number(0, 0, 1, 2, 3),), np.array([0.0, 2, 1, 4, 7, 0]))
    free = Term((B,), -np.arange(7.0))
    mended, same = repaired([dipping, free], np.array([1, 0]))
    assert_allclose(mended.values, [-0.5, 1.5, 1.5, 4.5, 7, 0])
    assert same is free


def test_a_matrix_that_rounding_made_indefinite_is_factored():
    matrix = np.ones((3, 3)) - 1e-13 * np.eye(3)
    factor = np.tril(cholesky(matrix))
    assert_allclose(factor @ factor.T, matrix, atol=1e-10)

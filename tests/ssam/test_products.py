"""Products with K, in each basis, against the matrix itself."""

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmmi import shrunk_design
from dmmi.data import read_table
from dmmi.runtime import LocalRuntime
from dmmi.ssam._parameters import accepted_columns
from dmmi.ssam._shrunk.basis import CentredColumns
from dmmi.ssam._shrunk.blocks import list_blocks
from dmmi.ssam._shrunk.factored import FactoredBasis
from dmmi.ssam._shrunk.factors import find_factors
from dmmi.ssam._shrunk.kernels import Kernel
from dmmi.ssam._shrunk.tiled import TiledBasis
from dmmi.terms import Layout
from tests.ssam.oracle import dense_design

DRAWS = {
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "heavy": lambda rng, shape: rng.standard_cauchy(shape),
    "tied": lambda rng, shape: rng.integers(0, 3, shape) * 1.0,
    "clumped": lambda rng, shape: rng.integers(0, 3, shape) + 0.004 * rng.normal(size=shape),
}


def prepare(X, blocks, bandwidth, keep):
    accepts = accepted_columns("shrunk")
    table, _ = read_table(X, X[:, 0], None, None, runtime=LocalRuntime(), accepts=accepts, cv=None, seed=0)
    kernel = Kernel.of("gaussian", table.features, len(X), bandwidth)
    factors = find_factors(table.rows, kernel, np.arange(X.shape[1]))
    bases = (
        FactoredBasis(kernel, blocks, 0, len(blocks), factors),
        TiledBasis(kernel, blocks, 0, len(blocks), len(X)),
    )
    with dask.config.set({} if keep else {"dmmi.keep-bytes": 0}):
        return [(basis, *basis.prepare(table, table.target).map(lambda chunk: chunk)) for basis in bases]


@given(
    seed=st.integers(0, 1000),
    draw=st.sampled_from(sorted(DRAWS)),
    order=st.integers(1, 3),
    rows=st.sampled_from([17, 300]),
    parts=st.integers(1, 3),
    keep=st.booleans(),
    bandwidth=st.sampled_from([0.5, 1, 20]),
)
def test_products_equal_those_of_shrunk_design(seed, draw, order, rows, parts, keep, bandwidth):
    rng = np.random.default_rng(seed)
    X = DRAWS[draw](rng, (rows, 4))
    K = shrunk_design(X, order, bandwidth=bandwidth).compute(scheduler="sync")
    w, v = rng.normal(size=K.shape[1]), rng.normal(size=rows)
    for whole, chunk in prepare(X, list_blocks(4, order), bandwidth, keep):
        bases = whole.split(parts)
        scores = [CentredColumns(chunk, basis, None).scores(basis.accumulate(chunk, v)) for basis in bases]
        np.testing.assert_allclose(np.concatenate(scores), K.T @ v, atol=1e-10)
        shares = [(basis, w[basis.first * rows : basis.stop * rows]) for basis in bases]
        values = sum(basis.evaluate(chunk, basis.sums(chunk, coef)) for basis, coef in shares)
        np.testing.assert_allclose(values, K @ w, atol=1e-10)


@pytest.mark.parametrize(
    "terms",
    [
        [(0,), (1,), (3,), (0, 1), (0, 2), (0, 4), (1, 4), (0, 1, 2), (0, 1, 3), (0, 2, 4)],
        [(1,), (1, 2), (1, 2, 3), (1, 2, 4)],
    ],
)
def test_scattered_blocks_of_mixed_orders(terms):
    rng = np.random.default_rng(0)
    X, v = rng.normal(size=(40, 5)), rng.normal(size=40)
    for basis, chunk in prepare(X, list_blocks(5, 2, terms), 1.0, True):
        scores = CentredColumns(chunk, basis, None).scores(basis.accumulate(chunk, v))
        np.testing.assert_allclose(scores, dense_design(X, blocks=terms).T @ v, atol=1e-10)


def test_violators_are_the_strongest_scores():
    rng = np.random.default_rng(0)
    X, v = rng.normal(size=(600, 4)), rng.normal(size=600)
    scores = np.abs(dense_design(X).T @ v).reshape(6, 600)
    threshold = scores.max() / 2
    for basis, chunk in prepare(X, list_blocks(4, 2), 1.0, True):
        violators = CentredColumns(chunk, basis, None).violators(basis.accumulate(chunk, v), threshold, 5)
        assert violators.largest == pytest.approx(scores.max())
        assert len(violators.columns) == 5
        listed = scores[violators.columns.block, violators.columns.index]
        assert listed[0] == scores.max()
        np.testing.assert_allclose(violators.excess, listed - threshold, rtol=1e-5)


@pytest.mark.parametrize("last", [(0, 2), (0, 1, 2)])
def test_a_part_of_a_layout_reads_its_own_terms(last):
    rng = np.random.default_rng(0)
    whole, chosen = Layout([(0,), (1, 2), (2,), last], [4, 5, 6]), np.array([1, 3])
    places, values = rng.uniform(0, 3, (3, 20)), rng.normal(size=whole.starts[-1])
    tables = np.concatenate([whole.split(values)[term] for term in chosen], axis=None)
    np.testing.assert_array_equal(whole.take(chosen).each(places, tables), whole.each(places, values)[chosen])

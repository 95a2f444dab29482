import dataclasses

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dmmi._records import Node
from dmmi.report._distributions import Histograms
from dmmi.report._format1 import _distributions as migrate
from tests.report.planted import MIXED_TERMS, additive, mixed_table, monotone


def scale_of(values, **options):
    return additive(pd.DataFrame({"x": values}), {(0,): np.zeros_like}, **options)._view().scale(0)


def test_shares_are_numpys_weighted_histogram():
    rng = np.random.default_rng(0)
    values, weight = rng.normal(size=1000), rng.uniform(size=1000)
    values[:100] = np.nan
    expected, edges = np.histogram(values[100:], 32, weights=weight[100:] / weight.sum())
    scale = scale_of(values, sample_weight=weight)
    assert_allclose(scale.histogram.shares, expected)
    assert_allclose(scale.centres, (edges[1:] + edges[:-1]) / 2)


def test_chunks_do_not_change_a_sampled_tables_histograms():
    table = mixed_table(25_000).drop(columns="shop")
    terms = {term: function for term, function in MIXED_TERMS.items() if 8 not in term}
    whole = additive(table, terms)._fitted.distributions.features
    with dask.config.set({"dmmi.chunk-rows": 7001}):
        chunked = additive(table, terms)._fitted.distributions.features
    assert chunked.knees == whole.knees
    for name in {field.name for field in dataclasses.fields(whole)} - {"knees"}:
        assert_allclose(getattr(chunked, name), getattr(whole, name), rtol=1e-12)


def test_only_features_in_use_are_described(table):
    assert set(additive(table, {(3,): np.sin})._fitted.distributions.features.column) == {3}


def test_a_far_outlier_does_not_squeeze_the_other_rows():
    scale = scale_of(np.append(np.linspace(0, 1, 999), 1e6))
    assert_allclose(scale.span, (0, 1))
    assert scale.histogram.shares.max() < 0.04
    assert scale.whole_points(50)[-1] == 1e6


def test_evenly_spread_integers_give_even_bins():
    assert_allclose(scale_of(np.tile(np.arange(46), 10)).histogram.shares, 2 / 46)


def test_a_number_with_few_values_keeps_them():
    scale = scale_of([4.0] * 30 + [6.0] * 10)
    assert_array_equal(scale.points(100), [4, 6])
    assert_allclose(scale.histogram.shares, [0.75, 0.25])


def test_a_small_tables_rows_are_not_kept():
    values = np.array([0.0, 0.123, 0.456, 0.789, 1.0])
    assert not np.isin(values, scale_of(values).centres).any()


@pytest.mark.parametrize(("offset", "factor"), [(1e8, 1), (0, 1e-20), (0, 1e20)])
def test_units_do_not_change_the_shares(offset, factor):
    values = np.random.default_rng(0).normal(size=500)
    assert_allclose(scale_of(offset + factor * values).histogram.shares, scale_of(values).histogram.shares)


@pytest.mark.parametrize(
    ("low", "high", "value", "text"),
    [(0, 1, 0.123456, "0.1235"), (2000, 2020, 2010.5, "2010.5"), (0, 1e6, 123456.7, "123,457")],
)
def test_values_are_written_with_the_digits_that_vary(low, high, value, text):
    assert scale_of(np.linspace(low, high, 50)).text(value) == text


def test_indices_have_histograms_and_a_joint_extent():
    x = np.linspace(0, 1, 640)
    model = monotone(np.column_stack([x, x]), np.eye(2), [1, -1], lambda z: z.sum(axis=1))
    link = model._view().link()
    assert_allclose(link.scales[1].span, (-1, 0))
    assert_allclose(link.scales[1].histogram.shares, 1 / 32)
    assert_array_equal(link.occupied, np.eye(20, dtype=bool)[::-1])


def test_format_1s_negative_features_become_indices():
    bins = {"feature": [3, 3, -1, -2, -2], "value": [0.0, 1, 5, 6, 7], "width": [0.0] * 5, "share": [0.5] * 5}
    old = bins | {"pairs": [[0, 1]], "occupied": [np.tri(20, dtype=bool)]}
    new = migrate(Node("distributions", {name: np.array(values) for name, values in old.items()}))
    features, indices = (Histograms(**new[name].fields) for name in ("features", "indices"))
    assert [histogram.centres.tolist() for histogram in (features.of(3), *map(indices.of, (0, 1)))] == [
        [0, 1],
        [5],
        [6, 7],
    ]
    assert features.cells((0, 1)) is None
    assert_array_equal(indices.cells((1, 0)), np.tri(20).T)

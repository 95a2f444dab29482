"""A fit that selects nothing, or whose bounds leave out levels or pairs, says so and names the remedy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dmmi import SSAMRegressor
from dmmi.exceptions import EmptyModelWarning, LimitWarning
from dmmi.ssam.tuning import TUNING
from tests.ssam.traced import Traced

pytestmark = pytest.mark.filterwarnings("error::dmmi.exceptions.LimitWarning")


def shops(n_shops, each=6):
    """Each shop has a level and a slope of its own."""
    rng = np.random.default_rng(0)
    shop = np.repeat(np.arange(n_shops), each)
    frame = pd.DataFrame({"shop": [f"shop {chr(0x4E00 + s)}" for s in shop], "x": rng.normal(size=len(shop))})
    level, slope = rng.normal(size=(2, n_shops))
    return frame, level[shop] + slope[shop] * frame.x


def test_levels_without_an_effect_are_counted_and_add_zero():
    frame, y = shops(30)
    model = Traced(order=1, alpha=1e-3).tuned(main=replace(TUNING.main, most_levels=20))
    with pytest.warns(LimitWarning, match="20 commonest of the 30 levels of column 'shop'"):
        model.fit(frame, y)
    assert frame.shop[model.predict_terms(frame)["shop"] == 0].nunique() == 10
    model.set_params(terms=["x"]).fit(frame, y)


def test_levels_left_out_of_a_pair_warn_only_if_the_pair_is_used():
    frame, y = shops(70)
    SSAMRegressor(alpha=0.05, order=1).fit(frame, y)
    with pytest.warns(LimitWarning, match="64 commonest levels of column 'shop' take part in its pairs"):
        SSAMRegressor(alpha=0.05).fit(frame, y)


def test_a_cached_fit_warns_again(tmp_path):
    for _ in range(2):
        with pytest.warns(LimitWarning, match="'shop'"):
            SSAMRegressor(alpha=0.05, cache=tmp_path).fit(*shops(70))


def test_a_model_full_of_pairs_says_that_more_may_matter():
    X = np.random.default_rng(0).normal(size=(400, 6))
    model = Traced(alpha=(0.1, 0.05, 0.02)).tuned(screened_pairs=3, always_paired=0)
    assert model.fit(X, X[:, 0] * X[:, 1]).terms_[0] == (0, 1)
    with pytest.warns(LimitWarning, match="kept 3 pairs"):
        model.fit(X, (X[:, :-1] * X[:, 1:]).sum(axis=1))


def test_pairs_that_the_screening_could_not_afford_are_counted():
    X = np.random.default_rng(0).normal(size=(60, 140))
    model = Traced(alpha=0.5)
    model.fit(X, X[:, 0])
    with pytest.warns(LimitWarning, match="among its 12 weakest features"):
        model.tuned(screening_budget=1).fit(X, X[:, 0])


@pytest.mark.parametrize("basis", ["anova", "shrunk"])
def test_an_alpha_that_keeps_every_term_out_is_named(basis):
    X = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.warns(EmptyModelWarning, match="alpha.*too large"):
        SSAMRegressor(basis, alpha=100).fit(X, X[:, 0])


def test_a_missed_difference_of_near_copies_warns_and_the_guides_remedy_works():
    rng = np.random.default_rng(0)
    start, length = rng.normal(size=(2, 300))
    X, y = np.column_stack([start, start + 0.01 * length]), length + 0.3 * rng.normal(size=300)
    with pytest.warns(EmptyModelWarning):
        SSAMRegressor().fit(X, y)
    X = np.column_stack([X, X[:, 1] - X[:, 0]])
    assert np.mean((SSAMRegressor().fit(X, y).predict(X) - length) ** 2) < 0.01

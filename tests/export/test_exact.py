"""Every export gives `predict`'s numbers, for random models and rows."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.export.engines import ENGINES, assert_exact
from tests.export.planted import KINDS, plant

planted = cache(plant)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model(kind, engine):
    case = planted(kind, list(KINDS).index(kind))
    assert np.ptp(case.expected, axis=0).min() > 0.2 or "no terms" in kind
    assert_exact(ENGINES[engine](case.model, case.rows), case.expected)


@pytest.mark.slow
@given(kind=st.sampled_from(list(KINDS)), seed=st.integers(0, 2**31 - 1))
def test_many_more_models(kind, seed):
    case = plant(kind, seed)
    for run in ENGINES.values():
        assert_exact(run(case.model, case.rows), case.expected)

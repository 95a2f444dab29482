"""Every export gives `predict`'s numbers, for random models and rows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from scipy.special import softmax

from tests.export.engines import ENGINES, assert_exact
from tests.export.planted import KINDS, PlantedClassifier, PlantedRegressor, plant

planted = cache(plant)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model(kind, engine, caplog):
    case = planted(kind, list(KINDS).index(kind))
    assert np.ptp(case.expected, axis=0).min() > 0.2 or "no terms" in kind
    assert_exact(ENGINES[engine](case.model, case.rows), case.expected)
    assert not caplog.records


@pytest.mark.parametrize("kind", ["log, offset by name", "two classes"])
def test_a_missing_offset_stays_missing_where_min_and_max_drop_it(kind):
    class Max(OpRun):  # as in onnxruntime 1.17
        def _run(self, first, second):
            return (np.fmax(first, second),)

    class Softmax(OpRun):
        def _run(self, scores, axis):
            return (softmax(np.nan_to_num(scores), axis),)

    X = pd.DataFrame({"x": np.arange(8.0), "exposure": 0.1})
    is_classifier = "classes" in KINDS[kind]
    model = PlantedClassifier(terms=[(0,)]) if is_classifier else PlantedRegressor(0, "poisson", terms=[(0,)])
    model.fit(X, np.arange(8) % 2, offset="exposure")
    runtime = ReferenceEvaluator(model.to_onnx(), new_ops=[Max, Softmax])
    (found,) = runtime.run(None, {"x": np.zeros(2), "exposure": np.array([0.1, np.nan])})
    assert_exact(found[:1], getattr(model, "predict_proba", model.predict)(X[:1]))
    assert np.isnan(found[1]).all()


@pytest.mark.slow
@given(kind=st.sampled_from(list(KINDS)), seed=st.integers(0, 2**31 - 1))
def test_many_more_models(kind, seed):
    case = plant(kind, seed)
    for run in ENGINES.values():
        assert_exact(run(case.model, case.rows), case.expected)

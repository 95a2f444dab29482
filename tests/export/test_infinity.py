"""An infinite input, which `predict` refuses, gives no number in ONNX."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dmmi import AdditiveClassifier, AdditiveRegressor


@pytest.mark.parametrize("estimator", [AdditiveRegressor, AdditiveClassifier])
def test_an_infinite_feature_or_offset_gives_nan(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "shift"])
    model = estimator(keep=["x"]).fit(X, (X["x"] + rng.normal(size=200) > 0).astype(int), offset="shift")
    rows = {"x": np.array([0.5, np.inf, -np.inf, 0.5]), "shift": np.array([0.0, 0.0, 0.0, np.inf])}
    (found,) = onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(None, rows)
    assert np.isnan(found[1:]).all()
    assert_allclose(found[:1], getattr(model, "predict_proba", model.predict)(pd.DataFrame(rows)[:1]))

"""Weights are relative by default, in every estimator."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dmmi
from tests.ecosystem.kinds import KINDS, numeric_table

X, y = numeric_table()
COUNTS = np.random.default_rng(0).poisson(np.exp(y / 3))
ESTIMATORS = {name: (make, y) for name, make in KINDS.items()} | {
    "additive": (dmmi.AdditiveRegressor, y),
    "additive-poisson": (partial(dmmi.AdditiveRegressor, "poisson"), COUNTS),
    "additive-classes": (dmmi.AdditiveClassifier, COUNTS > 2),
    "mmi-poisson": (partial(dmmi.MMIRegressor, loss="poisson", cv=2), COUNTS),
    "mmi-classes": (partial(dmmi.MMIClassifier, cv=2), COUNTS > 2),
}


def answers(model):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return np.array([model.predict(X), *model.predict_interval(X)])


@pytest.mark.parametrize("weight", [0.2, 5])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_equal_weights_give_the_model_of_no_weights(kind, weight):
    make, target = ESTIMATORS[kind]
    weighted = make().fit(X, target, np.full(len(X), weight))
    assert_allclose(answers(weighted), answers(make().fit(X, target)), atol=1e-6)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_type_of_weights_is_never_guessed(kind):
    make, target = ESTIMATORS[kind]
    with pytest.raises(ValueError, match="weight_type must be one of 'relative', 'counts'"):
        make().set_params(weight_type="auto").fit(X, target)


@pytest.mark.parametrize("make", [dmmi.AdditiveClassifier, partial(dmmi.MMIClassifier, cv=2)])
def test_a_class_of_weight_zero_is_left_out(make):
    labels = np.digitize(COUNTS, [1, 3])
    model = make(class_weight={0: 0}).fit(X, labels)
    assert_allclose(answers(model), answers(make().fit(X[labels > 0], labels[labels > 0])))
    assert model.classes_.tolist() == [1, 2]

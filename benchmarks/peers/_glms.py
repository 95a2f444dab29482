"""The actuaries' peers: main effects as splines, under a log link."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.preprocessing import SplineTransformer

from benchmarks.peers._boosting import Predict
from benchmarks.tables.problems import POWERS, TWEEDIE_POWER, Problem

_MAX_LINEAR_VALUES = 5  # a number with no more values than this gets a line
_RIDGE_PENALTIES = np.logspace(0, -6, 7)
_MIN_BINNED_ROWS = 10_000


def _curved(X: pd.DataFrame) -> list[str]:
    return [name for name in X.select_dtypes("number") if X[name].nunique() > _MAX_LINEAR_VALUES]


def _spline_expansion(train: pd.DataFrame) -> Callable[[pd.DataFrame], pd.DataFrame]:
    splines = {}
    for name in _curved(train):
        knots = np.unique(np.quantile(train[name], np.linspace(0, 1, 9)))
        spline = SplineTransformer(knots=knots[:, None]).set_output(transform="pandas")
        splines[name] = spline.fit(train[[name]])

    def expand(X: pd.DataFrame) -> pd.DataFrame:
        bases = [spline.transform(X[[name]]) for name, spline in splines.items()]
        return pd.concat([X.drop(columns=list(splines)), *bases], axis=1)

    return expand


def glum(problem: Problem) -> Predict:
    """Cubic splines on nine quantiles, and a ridge penalty chosen on a fifth of the training rows."""
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    expand = _spline_expansion(problem.X_train)
    settings = {"family": TweedieDistribution(POWERS[problem.loss]), "link": "log", "l1_ratio": 0}
    inner = problem.with_fifth_held_out()
    path = GeneralizedLinearRegressor(alpha=_RIDGE_PENALTIES, alpha_search=True, **settings)
    path.fit(expand(inner.X_train), inner.y_train, inner.weight_train)
    held_out = expand(inner.X_test)
    losses = [inner.test_loss(path.predict(held_out, alpha_index=i)) for i in range(len(_RIDGE_PENALTIES))]
    model = GeneralizedLinearRegressor(alpha=_RIDGE_PENALTIES[np.argmin(losses)], **settings)
    model.fit(expand(problem.X_train), problem.y_train, problem.weight_train)
    return lambda X: model.predict(expand(X))


def superglm(problem: Problem) -> Predict:
    """Splines by REML, as its README recommends, on binned features where the table is tall."""
    from superglm import Categorical, Numeric, Spline, SuperGLM, Tweedie

    train = problem.X_train
    features = {name: Numeric() for name in train.select_dtypes("number")}
    features |= {name: Categorical(base="most_exposed") for name in train.select_dtypes("category")}
    for name in _curved(train):
        size = min(10, train[name].nunique() - 1)
        features[name] = Spline(kind="cr", k=size, knot_strategy="quantile_tempered")
    family = Tweedie(TWEEDIE_POWER) if problem.loss == "tweedie" else problem.loss
    binned = len(train) >= _MIN_BINNED_ROWS
    model = SuperGLM(family=family, selection_penalty=0.0, discrete=binned, features=features)
    model.fit_reml(train, problem.y_train, sample_weight=problem.weight_train)
    return model.predict

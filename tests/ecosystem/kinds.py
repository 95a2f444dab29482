"""One quick estimator of each kind, and small tables that each takes."""

import numpy as np
import pandas as pd
import pytest

import dmmi

KINDS = {
    "anova": lambda: dmmi.SSAMRegressor(cv=2),
    "shrunk": lambda: dmmi.SSAMRegressor(basis="shrunk", cv=2),
    "mmi": lambda: dmmi.MMIRegressor(cv=2),
    "near-net": lambda: dmmi.NearNetMMIRegressor(net_size=4, cv=2),
}

every_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind, **parameters):
    return KINDS[kind]().set_params(**parameters)


def numeric_table(n_rows=120, seed=0):
    """y rises with the first two columns, and its noise with the first."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n_rows, 3)), columns=["m/s", "a:b", "größe, [mm]"])
    speed, ratio = X["m/s"], X["a:b"]
    y = 3 * speed + 2 * speed * ratio + ratio + (0.02 + 0.3 * speed) * rng.normal(size=n_rows)
    return X, y.rename("y")


def table_for(kind, n_rows=120, seed=0):
    """`numeric_table`, with every other type of column that the kind takes."""
    X, y = numeric_table(n_rows, seed)
    rng = np.random.default_rng(seed + 1)
    if kind in ("anova", "mmi"):
        grade, flag = rng.integers(3, size=n_rows), rng.random(n_rows) < 0.5
        X["grade"] = pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True)
        X["<b>flag</b>"] = flag
        X["when"] = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(np.arange(n_rows), unit="D")
        X["a:b"] = X["a:b"].mask(rng.random(n_rows) < 0.1)
        y = y + grade + flag
    if kind == "anova":
        X["colour"] = rng.choice(["red", "../green", "blü"], n_rows)
        y = y + 2 * (X["colour"] == "red")
    return X, y


def results(estimator, X):
    """What every public method and attribute of a fitted estimator gives."""
    found = {name: value for name, value in vars(estimator).items() if name[-1] == "_" and name[0] != "_"}
    found["predict"] = estimator.predict(X)
    found["interval"] = estimator.predict_interval(X, 0.8)
    found["score"] = estimator.score(X, np.arange(len(X)))
    found["summary"] = estimator.summary()
    found["xarray"] = estimator.to_xarray().to_dict()
    if hasattr(estimator, "predict_terms"):
        found["terms"] = estimator.predict_terms(X)
    else:
        found["indices"] = estimator.predict_indices(X)
        found["link_"] = estimator.link_(np.asarray(found["indices"]))
    return {name: v.to_dict() if isinstance(v, pd.DataFrame) else v for name, v in found.items()}

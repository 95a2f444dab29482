"""Small fitted models that between them hold every kind of stored record."""

from functools import partial

import numpy as np
import pandas as pd

import dmmi
from tests.ecosystem.kinds import make, numeric_table, table_for


def bump(U, V):
    return np.exp(-((U[:, None] - V[None]) ** 2).sum(axis=2))


def plain(kind, is_constant=False, **parameters):
    X, y = table_for(kind, 80)
    model = make(kind, **parameters).fit(X, 0 * y + 2.5 if is_constant else y)
    return model, table_for(kind, 8, seed=1)[0]


def with_loss(estimator, loss, **parameters):
    X, y = numeric_table(100)
    counts = np.random.default_rng(0).negative_binomial(4, 4 / (4 + np.exp(y - 2)))
    target = counts if loss in ("poisson", "negative_binomial", "tweedie") else np.exp(y / 2)
    return getattr(dmmi, estimator)(loss=loss, **parameters).fit(X, target), numeric_table(8, seed=1)[0]


def with_classes(estimator, labels, **parameters):
    X, y = numeric_table(150)
    target = np.array(labels)[pd.qcut(y, len(labels), labels=False)]
    return getattr(dmmi, estimator)(**parameters).fit(X, target), numeric_table(8, seed=1)[0]


def with_trials():
    X, y = numeric_table(100)
    trials = np.arange(100) % 20 + 5
    successes = np.random.default_rng(0).binomial(trials, 1 / (1 + np.exp(2 - y)))
    return dmmi.AdditiveRegressor("binomial").fit(X, successes / trials, trials), numeric_table(8, seed=1)[0]


def policies(n_rows, seed):
    """Claims by age, hour of the day and one of 160 agents, over an exposure."""
    rng = np.random.default_rng(seed)
    agent, hours = rng.integers(160, size=n_rows), rng.integers(9000, size=n_rows)
    when = pd.Timestamp("2020-01-01", tz="Europe/Zurich") + pd.to_timedelta(hours, unit="h")
    X = pd.DataFrame({"age": rng.uniform(20, 80, n_rows), "when": when, "agent": [f"#{a}" for a in agent]})
    X["log years"] = rng.uniform(-1, 0, n_rows)
    rate = np.exp(X["age"] / 40 + np.sin(when.hour * np.pi / 12) + np.sin(agent) + X["log years"])
    return X, rng.poisson(rate)


def with_knowledge():
    X, claims = policies(800, 0)
    model = dmmi.AdditiveRegressor(
        "poisson", order=1, shapes={"when": dmmi.Cyclic("day")}, monotone={"age": 1}, extrapolate=True
    )
    return model.fit(X, claims, offset="log years", groups=np.arange(800) % 30), policies(8, 1)[0]


def in_ranges():
    X, claims = policies(800, 0)
    model = dmmi.AdditiveRegressor("poisson", terms=["age"], shapes={"age": dmmi.Bins([30, 50])})
    return model.fit(X, claims, offset="log years"), policies(8, 1)[0]


def with_link(link):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (308, 2)), columns=["a", "b"])
    y = np.exp(1.5 * X.sum(axis=1)) + 0.1 * rng.normal(size=308)
    return dmmi.AdditiveRegressor(link=link, order=1).fit(X[8:], y[8:]), X[:8]


def censored():
    X, y = numeric_table(200)
    time = np.random.default_rng(0).exponential(size=200) / np.exp(y - y.mean())
    model = dmmi.AdditiveSurvival(terms=[0], keep=[(0, "time")])
    return model.fit(X, (np.minimum(time, 2), time < 2), groups=np.arange(200) % 10), numeric_table(
        8, seed=1
    )[0]


def edited():
    model, rows = plain_additive()
    return model.with_effect("m/s", model.effect("m/s")["value"] / 2).without("colour"), rows


def change():
    X, y = table_for("anova", 150)
    model, rows = plain_additive()
    return model.fit_change(X, y + 3 * np.std(y) * (X["m/s"] > X["m/s"].median())), rows


def filed():
    model, rows = plain_additive()
    return dmmi.combine(model, change()[0]).rounded(2, reference="heaviest"), rows


def plain_additive(**parameters):
    return dmmi.AdditiveRegressor(**parameters).fit(*table_for("anova", 150)), table_for("anova", 8, seed=1)[
        0
    ]


MODELS = {
    "anova": partial(plain, "anova"),
    "anova-constant": partial(plain, "anova", is_constant=True),
    "shrunk": partial(plain, "shrunk"),
    "shrunk-callable": partial(plain, "shrunk", kernel=bump, alpha=0.01, clip=True),
    "shrunk-constant": partial(plain, "shrunk", is_constant=True),
    "additive-ranges": in_ranges,
    "additive-log": partial(with_link, "log"),
    "additive-learned": partial(with_link, "learned"),
    "mmi": partial(plain, "mmi", calibrate=True),
    "mmi-constant": partial(plain, "mmi", is_constant=True),
    "mmi-isotonic": partial(plain, "mmi", link="isotonic"),
    "mmi-lipschitz": partial(plain, "mmi", link="lipschitz", lipschitz=2.0, n_indices=2, calibrate=False),
    "mmi-poisson": partial(with_loss, "MMIRegressor", "poisson", cv=2, extrapolate=True),
    "mmi-classes": partial(with_classes, "MMIClassifier", ["no", "yes"], cv=2),
    "near-net": partial(plain, "near-net"),
    "near-net-constant": partial(plain, "near-net", is_constant=True),
    "near-net-paper": partial(plain, "near-net", variant="paper", lipschitz=2.0, penalty=0.01, net_size=2),
    "additive": plain_additive,
    "additive-edited": edited,
    "additive-survival": censored,
    "additive-change": change,
    "additive-filed": filed,
    "additive-knowledge": with_knowledge,
    "additive-two-classes": partial(with_classes, "AdditiveClassifier", [False, True]),
    "additive-three-classes": partial(with_classes, "AdditiveClassifier", ["low", "mid", "top"]),
    "additive-ordered": partial(with_classes, "AdditiveClassifier", [1, 2, 3, 4], ordered=True),
    "additive-binomial": with_trials,
    **{
        f"additive-{loss.replace('_', '-')}": partial(with_loss, "AdditiveRegressor", loss)
        for loss in ("huber", "quantile", "negative_binomial", "gamma", "tweedie")
    },
}
"""By name, a function that gives a fitted model and some new rows."""


def outputs(model, rows):
    """The prediction or the probabilities, any interval, the terms or the indices, and any band."""
    if hasattr(model, "predict_survival"):
        times = [0.5, 1.0]
        survival = model.predict_survival(rows, times)
        return np.column_stack([model.predict(rows), survival, *model.predict_band(rows, times)])
    if hasattr(model, "predict_proba"):
        found = [model.predict_proba(rows)]
    elif model._fitted.intervals is None:
        found = [model.predict(rows)]
    else:
        found = [model.predict(rows), *model.predict_interval(rows)]
    found.append(
        model.predict_terms(rows) if hasattr(model, "predict_terms") else model.predict_indices(rows)
    )
    if hasattr(model, "predict_band") and not model._model.edits:
        found += model.predict_band(rows)
    return np.column_stack([np.asarray(part).reshape(len(rows), -1) for part in found])


def load(path, name):
    return dmmi.load(path, kernel=bump if name.endswith("-callable") else None)

"""Estimators whose functions are given, not learned, so that tests know what a report must show."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dmmi.additive.model.fitted import AdditiveModel, Score, TermNotes
from dmmi.data import Accepts
from dmmi.estimator import Classifier, LinkRegressor, Regressor
from dmmi.losses import SquaredError
from dmmi.report import EffectsMixin, IndexView, TermView
from dmmi.report._effect_view import EffectView
from dmmi.terms import Axis, Term, TermSum, share_among_features

SQUARED_ERROR = SquaredError()


@dataclass
class Additive:
    functions: dict
    term_importances: np.ndarray
    feature_importances: np.ndarray
    intercept: float = 10.0
    ceiling: float = np.inf
    loss = SQUARED_ERROR
    sums = extends = ()

    @property
    def terms(self):
        return list(self.functions)

    def knots(self, feature):
        return np.empty(0)

    def term_values(self, term, values):
        return np.asarray(self.functions[self.terms[term]](*values.T), dtype=float)

    def predict_terms(self, X):
        columns = [self.term_values(place, X[:, term]) for place, term in enumerate(self.terms)]
        return np.reshape(columns, (len(columns), len(X))).T

    def predict(self, X):
        return np.minimum(self.intercept + self.predict_terms(X).sum(axis=1), self.ceiling)

    predict_link = predict


@dataclass
class Monotone:
    coef: np.ndarray
    directions: np.ndarray
    link: object
    index_range: np.ndarray = None
    loss: object = SQUARED_ERROR
    terms = sums = extends = ()

    @property
    def feature_importances(self):
        return self.coef.sum(axis=0)

    def knots(self, feature):
        return np.empty(0)

    def calibrated(self, feature, values):
        return np.nan_to_num((self.directions[feature] or 1) * values, nan=0.5)

    def indices(self, X):
        return np.column_stack([self.calibrated(*column) for column in enumerate(X.T)]) @ self.coef.T

    def predict_link(self, X):
        return self.link(self.indices(X))

    def predict(self, X):
        return self.loss.mean(self.predict_link(X))


class LinearErrors:
    """A posterior whose standard errors are 0.1, and 0.01 more for each unit of a term's first feature."""

    scale, terms = 1.0, (True,) * 20

    def __init__(self, n_outputs):
        self.n_outputs = n_outputs

    def multiplier(self, coverage):
        return ndtri(0.5 + coverage / 2)

    def effect_design(self, term, columns):
        first = np.nan_to_num(columns[:, :1]).clip(-100, 100)
        return np.column_stack([np.ones(len(first)), first])

    def covariance(self, design, loss):
        return (np.abs(design) @ [0.1, 0.01])[:, None, None] ** 2 * np.eye(self.n_outputs)


class Plants:
    cv, scheduler, n_jobs, cache, verbose, random_state = 5, "sync", 1, None, False, 0

    def __init__(self, note=None):
        self.note = note

    def _check_parameters(self):
        pass

    def _accepts(self):
        return Accepts(missing=True, levels=True, ordered=True, who="Planted")

    def _uses_folds(self):
        return False

    def _fit_model(self, table):
        return self.plant(table.sample(table.n_rows).X), None

    def _expose(self, model):
        pass


class Planted(Plants, Regressor):
    pass


class PlantedRegressor(Plants, EffectsMixin, LinkRegressor):
    pass


class PlantedClassifier(Plants, EffectsMixin, Classifier):
    pass


def estimator_for(loss):
    return PlantedClassifier() if loss.name == "log_loss" else PlantedRegressor()


def fit(plant, view_type, X, y=None, estimator=None, **options):
    estimator = estimator or Planted()
    estimator.plant, estimator._view_type = plant, view_type
    return estimator.fit(X, np.arange(len(X), dtype=float) if y is None else y, **options)


def additive(X, functions, y=None, ceiling=np.inf, **options):
    """`functions` maps each term's positions to a function of its encoded columns, strongest first."""

    def plant(rows):
        sizes = 0.9 ** np.arange(len(functions))
        by_feature = np.zeros(rows.shape[1])
        for term, size in zip(functions, sizes, strict=True):
            by_feature[list(term)] += size
        return Additive(functions, sizes, by_feature, ceiling=ceiling)

    return fit(plant, TermView, X, y, **options)


def monotone(X, coef, directions, link, y=None, loss=None):
    def plant(rows):
        model = Monotone(np.array(coef, dtype=float), np.array(directions), link, loss=loss or SQUARED_ERROR)
        indices = model.indices(rows)
        model.index_range = np.column_stack([indices.min(axis=0), indices.max(axis=0)])
        return model

    return fit(plant, IndexView, X, y, loss and estimator_for(loss))


def tabulated(axes, function):
    """A term that equals `function` on its knots and for a missing value."""
    values = np.zeros([axis.size for axis in axes])
    slots = np.meshgrid(*(np.append(axis.knots, np.nan) for axis in axes), indexing="ij")
    values[(slice(-1),) * len(axes)] = np.nan_to_num(function(*slots), nan=-0.5)
    return Term(tuple(axes), values)


def with_bands(X, y, terms, loss=SQUARED_ERROR, intercept=0.0, shape="smooth", offset=None, **fields):
    """The additive estimators' model, from a list of terms, or from such a list for each of three classes."""
    by_output = terms if loss.n_outputs > 1 else [terms]

    def plant(rows):
        sizes, features = 0.9 ** np.arange(len(by_output[0])), [term.features for term in by_output[0]]
        defaults = {
            "loss": loss,
            "sums": tuple(TermSum(intercept, tuple(output_terms)) for output_terms in by_output),
            "term_importances": sizes,
            "feature_importances": share_among_features(features, sizes, [True] * rows.shape[1]),
            "notes": (TermNotes(shape, 2.54, 31.26),) * len(sizes),
            "posterior": LinearErrors(loss.n_outputs),
            "masses": (),
            "monotone": np.zeros(rows.shape[1], dtype=int),
            "dispersion": 1.0,
            "score": Score(0.25, 1.0, "leave-one-out"),
        }
        return AdditiveModel(**defaults | fields)

    return fit(plant, EffectView, X, y, estimator_for(loss), offset=offset)


def uniform_table(names, n_rows=600):
    return pd.DataFrame(np.random.default_rng(0).uniform(size=(n_rows, len(names))), columns=names)


def mixed_table(n_rows=3000):
    """A column of every kind."""
    rng = np.random.default_rng(0)
    sizes = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 81, n_rows),
            "dose": np.where(rng.random(n_rows) < 0.2, np.nan, rng.gamma(3, size=n_rows)),
            "colour": rng.choice(np.array(["red", "green", "blue", None]), n_rows, p=[0.5, 0.3, 0.1, 0.1]),
            "size": pd.Series(rng.choice(sizes.categories, n_rows), dtype=sizes),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 730, n_rows), unit="D"),
            "wait": pd.to_timedelta(rng.uniform(0, 10, n_rows), unit="h"),
            "member": rng.random(n_rows) < 0.3,
            "doors": rng.choice([2, 4, 5], n_rows),
            "shop": [f"shop {row % 1000:03}" for row in range(n_rows)],
        }
    )


def _or(values, missing):
    return np.nan_to_num(values, nan=missing)


MIXED_TERMS = {
    (0,): lambda age: (age - 50) / 10,
    (1,): lambda dose: _or(np.sin(dose), -2),
    (2,): lambda colour: _or(colour - 1, 3),
    (3,): lambda size: 1 - size,
    (4,): lambda day: np.sin(day / 5e6),
    (5,): lambda wait: wait / 3600 - 5,
    (6,): lambda member: member - 0.3,
    (7,): lambda doors: doors**2 / 10 - 1,
    (8,): lambda shop: (shop - 500) / 100,
    (0, 1): lambda age, dose: (age - 50) * _or(dose - 3, -5) / 100,
    (2, 4): lambda colour, day: _or(colour - 1, 2) * np.sin(day / 5e6),
    (2, 3): lambda colour, size: _or(colour - 1, 2) * (size - 0.5),
    (3, 8): lambda size, shop: (size - 0.5) * (shop - 500) / 500,
    (4, 5): lambda day, wait: np.sin(day / 5e6) * (wait / 3600 - 5),
    (6, 7): lambda member, doors: (member - 0.3) * (doors - 3),
}


AGE = Axis(0, np.array([20.0, 35, 50, 80]))
DOSE = Axis(1, np.arange(5.0))
CITY = Axis(2, np.arange(3.0), discrete=True)


def patients(n_rows=600):
    """A table for the axes `AGE`, `DOSE` and `CITY`."""
    rng = np.random.default_rng(0)
    dose = np.where(rng.random(n_rows) < 0.1, np.nan, rng.uniform(0, 4, n_rows))
    city = rng.choice(["Basel", "Bern", "Zug"], n_rows)
    return pd.DataFrame({"age": np.linspace(20, 80, n_rows), "dose": dose, "city": city})

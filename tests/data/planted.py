"""Estimators whose models are given, so that the faces are tested without any solver."""

from dataclasses import dataclass

import numpy as np

from dmmi.data import Accepts
from dmmi.estimator import Classifier, LinkRegressor
from dmmi.report._distributions import Distributions, Histograms


@dataclass(frozen=True)
class Linear:
    loss: object
    coef: np.ndarray
    """(features,), or (features, classes)."""
    terms = sums = extends = ()

    @property
    def feature_importances(self):
        return np.abs(self.coef).reshape(len(self.coef), -1).sum(axis=1)

    def predict_terms(self, X):
        return np.einsum("ij,j...->ij...", np.nan_to_num(X), self.coef)

    def predict_link(self, X):
        return np.nan_to_num(X) @ self.coef

    def predict(self, X):
        return self.loss.mean(self.predict_link(X))


class _Planted:
    cv, scheduler, n_jobs, cache, verbose, random_state = None, "sync", 1, None, False, 0
    _cv_is_optional = True
    __repr__ = object.__repr__

    def _check_parameters(self):
        pass

    def _accepts(self):
        return Accepts(missing=True, levels=True, ordered=True, who="Planted", groups=True)

    def _uses_folds(self):
        return False

    def _fit_model(self, table):
        self.table, self.rows = table, table.sample(table.n_rows)
        loss = self._loss_for(table)
        coef = np.resize(np.array(self.coef, dtype=float), len(table.features))
        if loss.n_outputs > 1:
            coef = np.outer(coef, np.cos(np.arange(loss.n_outputs)))
        return Linear(loss, coef), None

    def _describe_rows(self, table, model):
        return Distributions(Histograms.join({}, {}), Histograms.join({}, {}))

    def _expose(self, model):
        self.coef_ = model.coef

    def predict_terms(self, X):
        classes = getattr(self, "_class_axis", None)
        return self._apply(self._model.predict_terms, X, self._labels, "term", classes)


class PlantedRegressor(_Planted, LinkRegressor):
    quantile = 0.8

    def __init__(self, coef=(1.0, -0.5), loss="squared_error", weight_type="relative", coords=None):
        self.coef, self.loss, self.weight_type, self.coords = coef, loss, weight_type, coords

    def _interval_loss(self, model):
        return None


class PlantedClassifier(_Planted, Classifier):
    def __init__(self, coef=(1.0, -0.5), class_weight=None, weight_type="relative"):
        self.coef, self.class_weight, self.weight_type = coef, class_weight, weight_type

"""The face of a classifier: labels, probabilities and accuracy."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin

from dmmi._types import Floats
from dmmi.data import Schema, as_classes, warn_of_mistakes
from dmmi.data.table import Table
from dmmi.estimator._base import OffsetEstimator, link_values
from dmmi.estimator._parameters import check_class_weight
from dmmi.estimator._scores import accuracy
from dmmi.losses import Loss, class_loss


class Classifier(ClassifierMixin, OffsetEstimator):
    """An estimator of class labels. Its table holds their codes, and weights that include `class_weight`."""

    class_weight: Any = None

    def _check_shared_parameters(self) -> None:
        super()._check_shared_parameters()
        check_class_weight(self.class_weight)

    def _loss_for(self, table: Table) -> Loss:
        return class_loss(len(table.target.levels))

    def _reading_options(self) -> dict[str, Any]:
        return {"accepts": replace(self._accepts(), classes=True), "class_weight": self.class_weight}

    def _check_table(self, table: Table, schema: Schema) -> None:
        n_classes = len(table.target.levels)
        if table.has_offset and self._loss_for(table).outputs_are_classes:
            raise ValueError(
                f"An offset needs two classes, to whose log odds it is added; y has {n_classes}."
            )
        warn_of_mistakes(table, schema)

    def _expose_shared(self, schema: Schema, model: Any) -> None:
        super()._expose_shared(schema, model)
        self.classes_ = schema.classes

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The likeliest class of each row: an array, lazy for Dask input, or a DataArray for xarray input.

        `offset` is one value a row, a single number or a column's name. It is needed only if `fit` was
        given an offset as values. A grid's masked cells get NaN.
        """
        return as_classes(self._apply_with_offset(partial(_likeliest, self._model), X, offset), self.classes_)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """As `predict`, with a last axis that holds the probability of each of `classes_`."""
        return self._apply_with_offset(partial(_proba, self._model), X, offset, classes=self.classes_)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The log of `predict_proba`. It stays finite where a probability rounds to zero."""
        return self._apply_with_offset(partial(_log_proba, self._model), X, offset, classes=self.classes_)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The log odds of `classes_[1]`. With three or more classes, a score for each, on a last axis.

        Ordered classes have one score, which is higher for a higher grade.
        """
        function = partial(link_values, self._model)
        return self._apply_with_offset(function, X, offset, classes=self._output_axis)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Accuracy on any input that `fit` takes. Lazy input is summed by chunk."""
        return accuracy(self._scored_rows(X, y, sample_weight, offset), partial(_likeliest, self._model))

    @property
    def _class_axis(self) -> np.ndarray | None:
        """The labels along the last axis of a band or a contrast, which two classes do not have."""
        return self.classes_ if len(self.classes_) > 2 else None


def _scores(model: Any, X: Floats, offset: Floats | None) -> Floats:
    return model.loss.class_scores(link_values(model, X, offset))


def _likeliest(model: Any, X: Floats, offset: Floats | None) -> np.ndarray:
    return _scores(model, X, offset).argmax(axis=1)


def _proba(model: Any, X: Floats, offset: Floats | None) -> Floats:
    return softmax(_scores(model, X, offset), axis=1)


def _log_proba(model: Any, X: Floats, offset: Floats | None) -> Floats:
    return log_softmax(_scores(model, X, offset), axis=1)

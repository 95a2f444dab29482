"""The additive estimators' methods that answer with a band."""

from functools import partial
from typing import Any

from dmmi._parameters import check_coverage
from dmmi.estimator import Estimator
from dmmi.report import EffectsMixin


class QuestionsMixin(EffectsMixin, Estimator):
    """For an estimator of an `AdditiveModel`."""

    _class_axis: Any

    def predict_band(self, X: Any, coverage: float = 0.95, *, offset: Any = None) -> tuple[Any, Any]:
        """A credible band for the mean, or for the probability: how sure the model is of its own prediction.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
        coverage : float, default=0.95
        offset : optional
            As for `predict`.

        Returns
        -------
        lower, upper
            Each labelled and lazy as X is. For two classes they are of the probability of `classes_[1]`, and
            for more they have a last axis of classes.
        """
        model = self._model
        check_coverage(coverage)
        if model.edits:
            raise ValueError(
                "An edited model has no band for its predictions, since they are no longer the fit's."
            )
        return self._apply_bounds(partial(model.band, float(coverage)), X, offset, self._class_axis)

"""The course of a fit, and the faces that an estimator shows to scikit-learn.

An estimator extends one face and fills in the hooks of `Estimator`. Its model is an immutable record with:

- `predict(X)`, the mean at encoded rows, without any offset;
- `feature_importances`;
- for `LinkRegressor` and `Classifier`, its `loss` and `predict_link(X)`, also without the offset;
- optionally `extends`, the features whose effect goes on past the training range by design.
"""

from dmmi.estimator._base import Estimator, OffsetEstimator
from dmmi.estimator._classifier import Classifier
from dmmi.estimator._regressor import LinkRegressor, Regressor

__all__ = ["Classifier", "Estimator", "LinkRegressor", "OffsetEstimator", "Regressor"]

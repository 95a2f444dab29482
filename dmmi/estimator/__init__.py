"""The course of a fit, and the faces that an estimator shows to scikit-learn.

An estimator extends one face and fills in the hooks of `Estimator`. Its model is an immutable record with:

- `loss` and `feature_importances`;
- `predict(X)` and `predict_link(X)`: at encoded rows, the mean and its link, without any offset;
- `terms`, each one's features, and `sums`, their tables. Either is empty in a model that has none;
- `extends`, the features whose effect goes on past the training range by design.
"""

from dmmi.estimator._base import Estimator, OffsetEstimator
from dmmi.estimator._classifier import Classifier
from dmmi.estimator._regressor import LinkRegressor, Regressor

__all__ = ["Classifier", "Estimator", "LinkRegressor", "OffsetEstimator", "Regressor"]

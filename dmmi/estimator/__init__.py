"""The course of a fit, and the faces that an estimator shows to scikit-learn."""

from dmmi.estimator._base import Regressor

__all__ = ["Regressor"]

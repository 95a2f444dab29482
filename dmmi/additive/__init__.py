"""Additive models with a Gaussian prior on each term, chosen by the evidence."""

from dmmi.additive._cyclic import Cyclic
from dmmi.additive._estimators import AdditiveClassifier, AdditiveRegressor
from dmmi.additive._tariffs import Bins
from dmmi.additive.changes.combine import combine
from dmmi.additive.survival.estimator import AdditiveSurvival

__all__ = ["AdditiveClassifier", "AdditiveRegressor", "AdditiveSurvival", "Bins", "Cyclic", "combine"]

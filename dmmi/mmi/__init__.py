"""Monotone multi-index models: `E[y|x] = f(βᵀx)`, with β sparse and f rising in each argument."""

from dmmi.mmi._classifier import MMIClassifier
from dmmi.mmi._near_net_regressor import NearNetMMIRegressor
from dmmi.mmi._paper.net import near_net, near_net_size
from dmmi.mmi._paper.sparse_isotonic import SparseIsotonicFit, sparse_isotonic_regression
from dmmi.mmi._paper.stein import stein_subspace
from dmmi.mmi._regressor import MMIRegressor

__all__ = [
    "MMIClassifier",
    "MMIRegressor",
    "NearNetMMIRegressor",
    "SparseIsotonicFit",
    "near_net",
    "near_net_size",
    "sparse_isotonic_regression",
    "stein_subspace",
]

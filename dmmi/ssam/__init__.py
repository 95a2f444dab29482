"""Sparse shrunk additive models."""

from dmmi.ssam._design import shrunk_design
from dmmi.ssam._estimator import SSAMRegressor

__all__ = ["SSAMRegressor", "shrunk_design"]

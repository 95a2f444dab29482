"""Exact least squares under the coordinate-wise order, and monotone interpolation of the result."""

from dmmi.isotonic._interpolation import interpolate
from dmmi.isotonic._regression import isotonic_regression

__all__ = ["interpolate", "isotonic_regression"]

"""Exact least squares under the coordinate-wise order, and monotone interpolation of the result."""

from dmmi.isotonic._interpolation import Interpolant, interpolate
from dmmi.isotonic._regression import fit_isotonic, isotonic_regression, max_points

__all__ = ["Interpolant", "fit_isotonic", "interpolate", "isotonic_regression", "max_points"]

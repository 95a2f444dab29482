"""A fitted model as tables, SQL or ONNX. A new export is a function of a `Plan`, and a mixin method."""

from dmmi.export._mixin import ExportMixin
from dmmi.export._plan import takes_numbers
from dmmi.export._recipe import Recipe, SplineLink
from dmmi.export._scorecard import ScorecardMixin

__all__ = ["ExportMixin", "Recipe", "ScorecardMixin", "SplineLink", "takes_numbers"]

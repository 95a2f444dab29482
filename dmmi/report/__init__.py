"""Summaries, plots, labelled grids and pages of a fitted model. Users reach them through the estimators.

An estimator names the view that suits its model. The view turns the model into tables and charts, which
are plain records, and `_drawing` draws those.
"""

from dmmi.report._charts import Validation
from dmmi.report._distributions import Distributions
from dmmi.report._index_view import IndexView
from dmmi.report._mixin import EffectsMixin
from dmmi.report._names import index_names
from dmmi.report._review import ReviewMixin
from dmmi.report._score import FoldScore
from dmmi.report._term_view import TermView
from dmmi.report._validate.result import ValidationReport

__all__ = [
    "Distributions",
    "EffectsMixin",
    "FoldScore",
    "IndexView",
    "ReviewMixin",
    "TermView",
    "Validation",
    "ValidationReport",
    "index_names",
]

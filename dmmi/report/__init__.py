"""Summaries, plots and labelled grids of a fitted model. Users reach them through the estimators."""

from dmmi.report._distributions import Distributions, describe_rows
from dmmi.report._mixin import ReportMixin
from dmmi.report._names import index_names, term_names

__all__ = ["Distributions", "ReportMixin", "describe_rows", "index_names", "term_names"]

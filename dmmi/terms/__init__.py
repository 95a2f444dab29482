"""A term as a table of values on knots: the one source for prediction, plots, storage and export."""

from dmmi.terms._axis import Axes, Axis, number_axes
from dmmi.terms._cycle import DAY, Cycle
from dmmi.terms._knots import spread_knots, tally
from dmmi.terms._layout import Layout, knot_masses, read_functions, write_functions
from dmmi.terms._term import Term, TermSum, discrete_knots, read_along, share_among_features

__all__ = [
    "DAY",
    "Axes",
    "Axis",
    "Cycle",
    "Layout",
    "Term",
    "TermSum",
    "discrete_knots",
    "knot_masses",
    "number_axes",
    "read_along",
    "read_functions",
    "share_among_features",
    "spread_knots",
    "tally",
    "write_functions",
]

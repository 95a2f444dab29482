"""The tuned constants of the default monotone model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Detail = Literal["trial", "search", "final"]
"""How fine a link is worth its time: in a trial split, in a candidate, or in the last descent."""


class LinkSize(NamedTuple):
    """With k indices, a link has `rate · n^(1/(2 + k))` basis functions along each, within these bounds."""

    rate: float
    least: int
    most: Mapping[Detail, int]


@dataclass(frozen=True)
class Tuning:
    """Chosen on synthetic problems, and by held-out error within the training rows of real tables.

    A test's statistic is the fall in the objective that it predicts: z², or twice a log likelihood ratio.
    """

    # Sizes
    search_rows: int = 20_000
    """Candidates are fitted on a sample of at most so many rows,"""
    search_cells: int = 30_000_000
    """and at most so many cells,"""
    least_search_rows: int = 2_000
    """unless that leaves fewer rows than this."""
    max_features: int = 300
    max_bent: int = 48
    """Only so many features, the strongest, have their calibrations fitted."""
    rows_per_feature: int = 3
    """A model has at most one feature for so many rows, or two."""
    knot_power: float = 0.55
    """A calibration has n to this power knots,"""
    knots: tuple[int, int] = (5, 40)
    """within these bounds."""
    all_knots: int = 300
    """Where many features matter they share so many knots,"""
    least_shared_knots: int = 8
    """down to so many each."""
    link_sizes: tuple[LinkSize, ...] = (
        LinkSize(2.5, 6, {"trial": 32, "search": 32, "final": 48}),
        LinkSize(2.4, 5, {"trial": 9, "search": 13, "final": 18}),
        LinkSize(1.8, 4, {"trial": 5, "search": 7, "final": 9}),
    )
    """For one, two and three indices."""
    link_margin: float = 0.15
    """How far the link's knots reach past the training indices, as a share of their range."""
    link_quantile_share: float = 0.65
    """Its knots lie so far along the way from even spacing to the index's quantiles."""
    edge_share: float = 0.05
    """With `extrapolate`, the slope past an edge is that over this share of the rows."""
    identifier_share: float = 0.9
    """With more levels for each observation, a feature only names the rows."""
    max_levels: int = 200
    """Only so many levels of a feature, the commonest, have an effect."""
    fence: float = 3.0
    """Beyond so many robust standard deviations, a calibration's base grows only as a logarithm."""

    # Penalties: the weights that a fit starts from, and is weakly drawn back to
    link_curvature: float = 250.0
    link_slope: float = 4.0
    """Fixed."""
    calibration_smoothing: tuple[float, float] = (1.0, 0.03)
    """On a calibration's departure from its base, in slope and in curvature."""
    free_smoothing: float = 0.1
    """A free feature starts with this share of those weights."""
    missing_ridge: float = 0.05
    """On the value of a missing value. Fixed."""
    loading_ridge: float = 20.0
    """On the differences among an index's loadings."""
    prior_freedom: float = 4.0
    """How many degrees of freedom the usual weight counts for, when a weight is estimated."""
    free_shrinkage: float = 10.0
    """On a free feature's loadings. It grows with the degrees of freedom of the feature's shape,"""
    most_charged_freedom: float = 50.0
    """up to so many. The fit would evade a heavier charge by a steep link and flat calibrations."""
    first_dispersion: float = 0.3
    """As a share of the constant model's."""

    # Working weights
    weight_power: float = 1.25
    """Rows are weighted by the noise's spread to minus this power. A power of 2 would be efficient if the
    model were exact. Less keeps its misfit small where y is large."""
    least_spread: float = 0.4
    """As a share of the average spread."""

    # Descents
    steps: int = 16
    """The most steps between changes of the features,"""
    rounds: int = 3
    """and the most such changes."""
    trial_steps: int = 6
    trial_rows: int = 1_500
    longest_step: float = 2.0
    """The most that one row asks of a step that no line search checks, on the standard scale."""
    solver_gap: float = 0.1
    """How close to its optimum each step's quadratic program is solved."""
    least_gain: float = 0.3
    """A descent ends when a step gains less than this,"""
    tolerance: Mapping[Detail, float] = field(
        default_factory=lambda: {"trial": 1e-3, "search": 5e-4, "final": 1e-4}
    )
    """plus so much a row."""
    unfinished: float = 0.01
    """A last step that still gains so much a row was not the last one needed."""
    hopeless: float = 3.0
    """Straight calibrations stop early if they trail the fitted ones by so much a degree of freedom."""
    same_index: float = 0.97
    """Two indices repeat each other if the cosine between their loadings exceeds this."""

    # Tests
    candidates: int = 14
    """So many unused features, and half as many as are in use, are tested in a round."""
    clear: float = 6.0
    """A feature or a loading with this statistic clearly matters."""
    price: float = 2.0
    """What one more parameter must gain to predict better, as in Akaike's criterion."""
    given_price: float = 0.1
    """The same for a feature whose direction is given, which the user thus expects to matter."""
    collinear_share: float = 0.25
    """Features are also tested jointly if the others leave less than this share of their variance:"""
    most_collinear: int = 40
    """at most so many,"""
    widest_collinear: int = 2_000
    """in a table of at most so many features."""

    # Cross-validation
    index_gain: float = 0.005
    """Another index must lower the held-out deviance by this share."""
    first_folds: int = 2
    """A candidate that trails on so many folds is abandoned."""
    enough_held_out: int = 1_500
    """Further folds are fitted only until so many rows have been held out."""


TUNING = Tuning()

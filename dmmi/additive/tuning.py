"""The additive fit's tuned constants, chosen on tables that no peer is compared on, or on training rows.

Charges are in units of log evidence. A variance *ratio* is a prior variance over the dispersion.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Resolution:
    """How finely an interaction is modelled."""

    knots: int
    functions: int


@dataclass(frozen=True)
class Tuning:
    # Rows.
    whole_rows: int = 1_000_000
    sample_cells: int = 8_000_000
    """A table within both of these is searched whole."""
    sample_rows: int = 200_000
    """A taller one is searched on a sample of at most so many rows,"""
    joint_rounds: int = 2
    """and then for at most so many rounds on all rows."""

    # Knots and kernels.
    wide_features: int = 120
    """With more features, most are idle, and each starts with fewer kernels."""
    main_knots: tuple[int, int] = (24, 128)
    """A curve has 2√n knots, within these bounds."""
    recurring_knots: int = 300
    """A number with at most so many values, each on several rows, has a knot at every one."""
    dense_levels: int = 150
    """More levels than this have independent effects, and no matrix."""
    kept_levels: int = 12
    """A kept feature's levels are not shrunk if there are at most so many."""
    interaction_levels: int = 64
    pair_resolutions: tuple[Resolution, ...] = (
        Resolution(20, 40),
        Resolution(36, 140),
        Resolution(64, 400),
        Resolution(96, 900),
    )
    triple_resolutions: tuple[Resolution, ...] = (Resolution(8, 48), Resolution(12, 160), Resolution(20, 480))
    curved: float = 2.0
    """A curve with more degrees of freedom than this is offered the rough kernels."""
    crowded: float = 0.3
    """An interaction whose degrees of freedom pass this share of its functions gets the next resolution."""
    table_cells: int = 200_000
    """No interaction is refined past so many values in all tables, which keeps a saved model under 5 MB."""
    curve_weight: float = 0.5
    """The weight of a feature's fitted curve in the kernel that it brings to interactions."""

    # Charges. Triples of numbers are for a main effect, a pair and a triple.
    prior_count: float = 0.25
    """Added to the number of like terms in the model. Under 1, the first of its kind pays more."""
    least_charge: tuple[float, float, float] = (0.5, 0.5, 2.0)
    detail_charge: float = 5.0
    """For each step, bend or lone value that a curve adds to its kernel."""
    discount_charge: float = 2.0
    """For a discounted term, or one on traits of the groups: their noise is only roughly known."""
    lenient_charge: float = -1.0
    """Unless the table is wide, main effects pay only this until their first joint fit."""

    # The prior on a term's variance.
    plausible: tuple[float, float] = (1.0, 0.3)
    caution: float = 2.0
    """Above the plausible variance of a main effect or an interaction, its log meets this precision."""
    variance_step: float = 10.0
    """The most that one update multiplies or divides a variance by."""
    largest_variance: float = 1e4
    """On a log or logit scale."""
    flat_ratio: float = 1e4
    """Of an effect that is not shrunk. It stays finite even if it separates the classes."""
    least_dispersion: float = 1e-7
    """Of a standardised y. Below it, the error of interpolating between knots would pass for signal."""

    # The search.
    rounds: int = 6
    candidates: int = 16
    """Interactions tried in a round, besides a quarter of the model's terms."""
    screening_work: float = 4e9
    """Multiply-adds in one screening."""
    screening_slack: float = 2.0
    """How far under its charge a candidate's screening score may be."""
    beaten: float = 15.0
    """An interaction's kernel that is this far behind the best one is not tried again."""
    left_out_slack: float = 1.0
    """How far a term's leave-one-out log likelihood may be under a plainer one's, or under none's."""
    left_out_scatter: float = 1.5
    """How many standard errors of uneven noise are first taken off it."""
    saturated: float = 0.45
    """No interaction is added or refined once the degrees of freedom pass this share of the distinct rows."""
    sweeps: int = 6
    settled: float = 0.03
    """Sweeps stop when one moves the fit by under so many squared standard errors a degree of freedom."""
    drift: float = 0.2
    """The relative change of the working weights after which the terms are diagonalised again."""

    # The joint fit.
    informed: float = 0.02
    """A function joins the joint covariance if the data's precision is this share of its prior's."""
    joint_functions: tuple[int, int] = (450, 900)
    joint_work: float = 2e10
    """Rows × joint functions² stays under this, within those bounds. The upper keeps a saved model small."""
    sketch_rows: tuple[int, int] = (100_000, 1_000_000)
    sketch_density: float = 400.0
    """Past that work, the Hessian comes from a sketch of so many rows for each degree of freedom."""
    variance_updates: int = 4
    tolerance: float = 0.1
    """The mode is reached when a further step would be under this many squared standard errors."""
    exact_work: float = 3e6
    """A fit with fewer rows × functions than this is solved to rounding."""


TUNING = Tuning()

"""The additive fit's tuned constants, chosen on simulations, or by the mean loss over dozens of real tables.

None was chosen on a split that a benchmark reports, but some were on other splits of the same tables.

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
    dense_levels: tuple[int, int] = (150, 30)
    """More levels than this are independent, and need no matrix: in a main effect, and in an interaction."""
    kept_levels: int = 12
    """A kept feature's levels are not shrunk if there are at most so many."""
    level_functions: tuple[int, ...] = (5, 12)
    """Of each such level's own curve, at each resolution."""
    level_cells: int = 2_000_000
    """No interaction with such levels has a larger table."""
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

    # Charges.
    prior_count: float = 0.25
    """Added to the number of like terms in the model. Under 1, the first of its kind pays more."""
    least_charge: tuple[float, float, float] = (0.5, 0.5, 2.0)
    """For a main effect, a pair and a triple, however many like it have proved real."""
    detail_charge: float = 5.0
    """For each step, bend or lone value that a curve adds to its kernel: it is the best of about e⁵."""
    discount_charge: float = 2.0
    """For a discounted term, or one on traits of the groups: their noise is only roughly known."""
    slack: float = 3.0
    """A term that is this far under its charge is real one time in twenty. It gets into the first sweep, and
    if it is left out, bands allow for it."""
    clear_evidence: float = 3.0
    """Odds of twenty to one."""

    # Minor terms.
    minor_charge: float = 0.5
    minor_slope: float = 0.7
    """Together they pay the first, plus the second times the log of their number. A sparse truth then has
    under one false main effect on average."""
    major_charge: float = 2.0
    """The least charge of a main effect that could be a minor term instead."""

    # The prior on a term's variance.
    plausible: tuple[float, float] = (1.0, 0.3)
    """Of a main effect and of an interaction, for a standardised y or on a log or logit scale."""
    plausible_spread: float = 10.0
    """Of the groups' intercepts, likewise. It only matters where groups separate the classes."""
    caution: float = 2.0
    """The precision of a prior on the log of any excess over that."""
    peak_variance: float = 6.0
    """No value's prior variance is more than this many times its term's, as a rare flag's would be."""
    variance_step: float = 10.0
    """The most that one update multiplies or divides a variance by."""
    largest_variance: float = 1e4
    """On a log or logit scale. It keeps separated classes finite."""
    flat_ratio: float = 1e4
    """Of an effect that is not shrunk."""
    wide_variance: float = 4.0
    """Takes its place where the rows set no bound. A level of zeros then has about the exact upper limit."""
    least_dispersion: float = 1e-7
    """Of a standardised y. Below it, the error of interpolating between knots would pass for signal."""
    zeros_dispersion: float = 0.02
    """The same for amounts with exact zeros. Under a log link, those would pull an effect far down."""
    fade_reach: float = 0.8
    """How far from a row an interaction holds, in standard deviations of its features."""

    # The search.
    rounds: int = 6
    """Of trying interactions: enough for a pair to enter and reach its finest resolution."""
    link_steps: tuple[int, int] = (6, 2)
    """Of a learned link: before the terms are chosen again, and after."""
    candidates: int = 16
    """Interactions tried in a round, besides a quarter of the model's terms."""
    screening_work: float = 4e9
    """Multiply-adds in one screening."""
    screening_slack: float = 2.0
    """How far under its charge a candidate's screening score may be."""
    beaten: float = 15.0
    """An interaction's kernel that is this far behind the best one is not tried again."""
    overfit_slack: float = 1.0
    """How far under its charge the check for overfits may put a term, since the check has noise too."""
    kurtosis: float = 5.0
    """What the check allows a real term's values: between a normal line's 3, and 9 for a product of two."""
    checks: int = 3
    """A curve may fail the check as rough, and then again as smooth."""
    sweeps: int = 6
    """What backfitting leaves after so many is for the joint fit, which is faster at it."""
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
    """They start from the search's variances, and more change next to nothing."""
    tolerance: float = 0.1
    """The mode is reached when a further step would be under this many squared standard errors."""
    exact_work: float = 3e6
    """A fit with fewer rows × functions than this is solved to rounding."""

    # The score.
    search_rows: int = 2500
    search_share: float = 0.02
    """On at most so many rows, folds search again if luck could flatter the score by this share."""


TUNING = Tuning()

"""The lasso's tuned constants. The method page of the manual says how they were chosen."""

from dmmi._records import record


@record("ssam.atom-family")
class AtomFamily:
    """Functions of one number that differ only in their centres."""

    shape: str
    """"line", "bump" (a Gaussian) or "step" (a tanh)."""
    on_ranks: bool
    width: float
    """In multiples of the paper's bandwidth."""
    penalty: float


@record("ssam.resolution")
class Resolution:
    """How finely a term sees each of its features."""

    knots_per_root: float
    """A number has this many knots times √rows, between the next two bounds."""
    fewest_knots: int
    most_knots: int
    most_values: int
    """A number with at most this many recurring values has a knot at each."""
    most_levels: int
    families: tuple[AtomFamily, ...]
    spike_power: float
    """An atom on a few rows fits their noise cheaply, so its penalty grows as its kurtosis to this power."""


_MAIN = Resolution(
    knots_per_root=2.0,
    fewest_knots=32,
    most_knots=128,
    most_values=300,
    most_levels=2000,
    families=(
        AtomFamily("line", on_ranks=False, width=1.0, penalty=1.0),
        AtomFamily("line", on_ranks=True, width=1.0, penalty=1.0),
        AtomFamily("bump", on_ranks=False, width=1.2, penalty=1.4),
        AtomFamily("step", on_ranks=True, width=0.15, penalty=1.5),
        AtomFamily("step", on_ranks=True, width=0.02, penalty=1.7),
        AtomFamily("bump", on_ranks=True, width=0.08, penalty=1.8),
    ),
    spike_power=0.06,
)
_PAIR = Resolution(
    knots_per_root=1.0,
    fewest_knots=16,
    most_knots=40,
    most_values=64,
    most_levels=64,
    families=(
        AtomFamily("line", on_ranks=False, width=1.0, penalty=1.0),
        AtomFamily("line", on_ranks=True, width=1.0, penalty=1.0),
        AtomFamily("bump", on_ranks=True, width=0.6, penalty=1.2),
        AtomFamily("step", on_ranks=True, width=0.1, penalty=1.3),
        AtomFamily("bump", on_ranks=True, width=0.08, penalty=1.5),
    ),
    spike_power=0.16,
)


@record("ssam.tuning")
class Tuning:
    """Constants that change the model or the time that it takes. They are part of the cache's keys."""

    # Knots and atoms
    main: Resolution = _MAIN
    pair: Resolution = _PAIR
    few_values: int = 12
    """So many levels always have a knot each, and a number with no more values is never a code."""
    least_recurrence: int = 3
    """A number's values recur if half of them are on at least this many rows."""
    atom_spacing: float = 0.4
    """The distance between a family's centres, in its widths."""
    widest_spacing: float = 0.75
    """The most that this distance may be, in standard deviations."""

    # Codes
    code_errors: float = 4.0
    """By how many standard errors the jumps between a code's neighbouring values must pass the noise."""
    code_share: float = 0.3
    """The least size of those jumps, where effects in a random order have 1 and a smooth curve near 0."""
    wild_jumps: int = 4
    """So many large jumps make no code: one wild y makes two, and a threshold one."""

    # Stages
    screened_pairs: int = 45
    always_paired: int = 7
    """The strongest features, whose pairs with each other need not pass the screening."""
    probe_weights: tuple[float, ...] = (1.0, 0.7, 0.5)
    """How much each of a feature's leading principal functions counts in the screening."""
    screening_budget: float = 3e10
    """Multiplications, after which the pairs of two weak features go unscored."""
    pair_penalty: float = 1.5
    doubtful: float = 1.5
    """Reweighting steeply penalises a term under this many times the importance that noise would give."""

    # The choice of stage, in units of held-out rows × log(error)
    term_charge: float = 0.3
    pairs_charge: float = 4.0
    """For stage 2, whose pairs reweighting has not thinned out."""
    least_gain_over_mean: float = 8.0
    """On pure noise, the best stage gains this much in about one fit of 20."""

    # Paths
    alpha_ratio: float = 0.65
    longest_path: int = 27
    """Steps, which reach about 1e-5 of the largest alpha."""
    patience: int = 2
    """A path pauses after this many steps without a gain."""
    least_gain: float = 1e-4
    """The share by which the held-out error must fall to count as a gain."""
    path_gap: float = 0.03
    path_columns: int = 1500
    """The working set's path ends once it has more nonzero columns."""

    # The working set
    most_columns: int = 4000
    tiny_alpha: float = 1e-6
    """Below this share of the largest alpha, a solve would take hours only to interpolate the rows."""
    most_columns_if_tiny: int = 1000
    fewest_entering: int = 32
    entering_share: float = 0.25
    """How many columns may enter after a pass, as a share of the nonzero ones."""
    nearly_active: float = 0.97
    """A zero column whose score is this near alpha stays in the set, since it is likely to enter soon."""
    start_rows: int = 50_000
    """The paper's basis starts from the solution of such a sample, given four times as many rows."""
    start_gap: float = 1e-3
    """The sample's optimum is only near the table's, so a closer solve would spare no pass."""

    # The proximal gradient
    relaxation: float = 0.95
    """Sparse iterates meet less curvature than all of K has, so each step lowers its estimate by this."""
    steps_remembered: int = 250
    """A cluster remembers the steps that led to a state, in case a worker dies. It keeps only so many."""


TUNING = Tuning()

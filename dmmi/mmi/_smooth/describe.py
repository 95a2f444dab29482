"""From a table and the settings to a `Problem`, by way of a sample."""

from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature, Table
from dmmi.losses import Loss, weighted_quantiles
from dmmi.mmi._smooth.directions import Directions
from dmmi.mmi._smooth.prior import invert
from dmmi.mmi._smooth.problem import Problem, Task
from dmmi.mmi._smooth.response import Response
from dmmi.mmi._smooth.selection import screened
from dmmi.mmi._smooth.tuning import TUNING

_DECILES = np.array([0.1, 0.5, 0.9])
_DECILES_APART = 2.563  # in standard deviations of a Gaussian
_CORRELATION_WORK = 10**8  # rows times features squared


@record("mmi.settings")
class Settings:
    """The estimator's checked parameters. None leaves the choice to cross-validation."""

    loss: Loss
    directions: Directions
    n_indices: int | None = None
    calibrate: bool | None = None
    max_features: int | None = None
    max_iter: int = 50
    isotonic: bool = False
    lipschitz: float | None = None
    extrapolate: bool = False
    uses_every_fold: bool = False
    """Whether the folds are the user's own, which may differ in kind, and so must all be scored."""


def describe_problem(table: Table, sample: Chunk, settings: Settings) -> Problem:
    n = table.effective_rows
    bends = settings.calibrate is not False
    scales = [_robust_scale(sample.X[:, j], sample.weight, one) for j, one in enumerate(table.features)]
    centre, spread = np.array(scales).T.copy()
    problem = Problem(
        table.features,
        _response(table, sample, settings),
        settings.directions,
        centre,
        spread,
        collinear=np.empty(0, dtype=np.int64),
        bends_monotone=bends,
        bends_free=bends,
        n_knots=2,
        max_features=settings.max_features or TUNING.max_features,
        max_steps=settings.max_iter,
        n=n,
        seed=table.seed,
    )
    problem = replace(problem, collinear=_collinear(problem, sample))
    if not bends:
        return problem
    n_likely = max(1, len(screened(Task(problem, sample, None), n).features))
    share = max(TUNING.all_knots // n_likely, TUNING.least_shared_knots)
    least, most = TUNING.knots
    return replace(problem, n_knots=int(np.clip(n**TUNING.knot_power, least, min(share, most))))


def _robust_scale(x: Floats, weight: Floats, feature: Feature) -> tuple[float, float]:
    """The median, and a spread that a few wild values do not move. It is infinite where there is no scale."""
    if not feature.sd or feature.kind == "levels":
        return 0.0, np.inf
    present = ~np.isnan(x)
    if not present.any():
        return feature.mean, feature.sd
    low, median, high = weighted_quantiles(x[present], weight[present], _DECILES)
    return median, (high - low) / _DECILES_APART or feature.sd


def _response(table: Table, sample: Chunk, settings: Settings) -> Response:
    loss = settings.loss
    target = table.target
    offset = 0.0 if sample.offset is None else sample.offset
    if loss.is_quadratic and sample.offset is None:
        return Response(loss, target)
    scale = 1.0
    if loss.link == "identity" and target.sd:
        scale = _robust_scale(sample.y - offset, sample.weight, target)[1]
    units = replace(target, mean=float(loss.start(sample.y, sample.weight, offset)[0]), sd=scale)
    if sample.offset is None and not settings.extrapolate:  # only then does the link stop at y's range
        low, high = units.standardise(np.array([target.low, target.high])).tolist()
        loss = loss.within(low, high, units.standardise(sample.y), sample.weight)
    response = Response(loss, units, squares_weights=not (table.weights_are_counts or loss.is_quadratic))
    if loss.dispersion == "at least one":
        response = replace(response, nominal_dispersion=table.claim_size(sample) or 1.0)
    return replace(response, loss=response.refitted(sample, np.zeros(len(sample.y))))


def _collinear(problem: Problem, sample: Chunk) -> Ints:
    """The features that the others predict best. In a wide table, only single others are tried."""
    d = len(problem.features)
    if d > TUNING.widest_collinear:
        return np.empty(0, dtype=np.int64)
    rows = slice(None, None, 1 + len(sample.y) // max(_CORRELATION_WORK // d**2, 200))
    values = problem.base_values(sample.X[rows])
    share = sample.weight[rows] / sample.weight[rows].sum()
    values = (values - share @ values) * np.sqrt(share)[:, None]
    values /= np.maximum(np.linalg.norm(values, axis=0), 1e-100)
    correlation = values.T @ values
    if 2 * d <= sample.weight[rows].sum():
        np.fill_diagonal(correlation, 1.0)
        unexplained = 1 / invert(correlation).diagonal()
    else:
        np.fill_diagonal(correlation, 0.0)
        unexplained = 1 - (correlation**2).max(axis=0)
    ranked = np.argsort(unexplained.round(7), kind="stable")[: TUNING.most_collinear]
    return np.sort(ranked[unexplained[ranked] < TUNING.collinear_share])

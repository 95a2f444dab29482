"""How the size of the residuals varies over the rows.

The log of the noise's scale is a sum of a few piecewise-linear curves, each of one column. Curves are
chosen one at a time, and only on strong evidence, so even noise gives a constant scale.

One column is the prediction, and a row has two. Either can give away the row's own y, which a new row's
cannot. The fitted one follows y wherever few rows decide it. The held-out one moves against y, and where many
rows share a fitted value, as in a level, nothing else tells them apart. So a curve has its knots among the
fitted predictions, and needs evidence at both.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Bools, Floats
from dmmi.runtime import LocalRuntime, Runtime
from dmmi.terms import Axis, Term, TermSum

_FOLDS = 5
_MAX_COLUMNS = 12
_MAX_CURVES = 12
_MAX_LEVELS = 12
_QUANTILES = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
_LEAST_GAP = 1e-307  # between closer knots, as among p-values that underflow, a slope is infinite
_MIN_ROWS = 30
_SCORING_STEPS = 4


@record("intervals.noise")
class Noise:
    log_scale: TermSum
    low: float
    high: float
    """Bounds on the log scale: a new mix of values gets no scale beyond those that were seen."""

    def scale(self, columns: Floats) -> Floats:
        return np.exp(self.log_scale.total(columns).clip(self.low, self.high))


def fit_noise(
    columns: Floats,
    fitted: Floats,
    has_levels: Sequence[bool],
    errors: Floats,
    runtime: Runtime | None = None,
) -> tuple[Noise, Floats]:
    """The scale of the absolute residuals `errors`, up to a factor, and its value at each row.

    The last column holds the predictions that left these residuals, and `fitted` the final model's. A row's
    value is fitted to other rows: a scale that had seen the residual would make the score too small.
    """
    if len(errors) < _MIN_ROWS or not errors.any():
        return Noise(TermSum(0.0, ()), 0.0, 0.0), np.ones(len(errors))
    # Square roots are nearly normal, so one outlier decides little. The floor keeps exact fits finite.
    size = np.sqrt(errors / errors.mean() + 0.02)
    as_fitted = np.column_stack([columns[:, :-1], fitted])
    promising = _promising_columns(columns, has_levels, size)
    curves = [curve for j in promising for curve in _curves(j, as_fitted[:, j], has_levels[j])]
    readings = [columns] if np.array_equal(fitted, columns[:, -1]) else [columns, as_fitted]
    bases = [TermSum(0.0, tuple(curves)).each(reading).T for reading in readings]
    threshold = 2 * np.log(1 + len(curves) * columns.shape[1] / len(promising))

    def fit(rows: Bools) -> Noise:
        on_rows = [basis.compress(rows, axis=1) for basis in bases]
        chosen, coef = _select(on_rows, size[rows], threshold)
        low, high = np.quantile(2 * coef @ on_rows[0][chosen], [0.01, 0.995]).tolist()
        terms = [
            replace(curves[i], values=2 * c * curves[i].values) for i, c in zip(chosen, coef, strict=True)
        ]
        return Noise(TermSum(0.0, tuple(terms)), low, high)

    noise = fit(np.ones(len(errors), bool))
    scales = noise.scale(columns)
    if noise.log_scale.terms:
        folds = np.random.default_rng(0).permutation(len(errors)) % _FOLDS
        typical = np.log(scales).mean()
        calls = [(fit, folds != fold) for fold in range(_FOLDS)]
        for fold, of_others in enumerate((runtime or LocalRuntime()).run(calls)):
            others = of_others.scale(columns)
            scales[folds == fold] = others[folds == fold] * np.exp(typical - np.log(others).mean())
    return noise, scales


def _promising_columns(columns: Floats, has_levels: Sequence[bool], size: Floats) -> list[int]:
    """The last column, and those over whose values the mean of `size` varies most."""
    last = columns.shape[1] - 1
    if last <= _MAX_COLUMNS:
        return list(range(last + 1))
    centred = (size - size.mean()) / (size.std() or 1.0)
    evidence = np.zeros(last)
    for j in range(last):
        x = columns[:, j]
        if has_levels[j]:
            cells = np.nan_to_num(x + 1).astype(np.intp)
        else:
            known = np.sort(x[:256])
            cells = np.where(np.isnan(x), 4, np.searchsorted(known[len(known) * np.arange(1, 4) // 4], x))
        counts = np.bincount(cells)
        freedom = np.count_nonzero(counts) - 1
        chi_square = np.sum(np.bincount(cells, centred) ** 2 / np.maximum(counts, 1))
        evidence[j] = (chi_square - freedom) / np.sqrt(freedom) if freedom else -np.inf
    return [*np.sort(np.argsort(-evidence, kind="stable")[:_MAX_COLUMNS]).tolist(), last]


def _curves(column: int, x: Floats, has_levels: bool) -> list[Term]:
    """One column's candidates: slopes, hinges and a V, or single levels; and whether it is missing."""
    known = x[~np.isnan(x)]
    if not len(known):
        return []
    curves = [_curve(Axis(column, np.zeros(1)), 0.0, missing=1.0)] if len(known) < len(x) else []
    if has_levels:
        codes, counts = np.unique(known, return_counts=True)
        # One residual shows no scale, and the model would have to keep that row's label.
        codes, counts = codes[counts > 1], counts[counts > 1]
        common = codes[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]
        return curves + [_curve(Axis(column, np.array([code]), discrete=True), 1.0) for code in common]
    knots = np.quantile(known, _QUANTILES)
    knots = knots[np.diff(knots, prepend=-np.inf) > _LEAST_GAP]
    if len(knots) < 2:
        return curves
    rank = np.linspace(0, 1, len(knots))
    shapes = [rank]
    if len(knots) > 2:
        shapes += [(knots - knots[0]) / (knots[-1] - knots[0]), np.abs(rank - 0.5)]
        shapes += [np.maximum(rank - bend, 0) for bend in rank[1:-1]]
        shapes += [np.maximum(bend - rank, 0) for bend in rank[1:-1]]
    return curves + [_curve(Axis(column, knots), shape, missing=shape.mean()) for shape in shapes]


def _curve(axis: Axis, on_knots: Floats | float, missing: float = 0.0) -> Term:
    return Term((axis,), np.r_[on_knots, missing, 0.0])


def _select(bases: Sequence[Floats], size: Floats, threshold: float) -> tuple[list[int], Floats]:
    """Forward selection by the least of a curve's score tests, and the coefficients in the first basis."""
    regressions = [_Regression(basis, size) for basis in bases]
    basis, held_out = bases[0], regressions[0]
    chosen: list[int] = []
    while len(chosen) < min(_MAX_CURVES, len(basis)):
        evidence = np.min([regression.evidence() for regression in regressions], axis=0)
        best = int(evidence.round(9).argmax())  # rounding must not decide between equal curves
        if evidence[best] <= threshold:
            break
        chosen.append(best)
        for regression in regressions:
            regression.add(best)
    if not chosen:
        return chosen, np.zeros(0)
    centred = basis[chosen] - basis[chosen].mean(axis=1, keepdims=True)
    return chosen, np.linalg.lstsq(centred.T, held_out.log_mean - held_out.log_mean.mean())[0]


class _Regression:
    """The gamma regression E[size] = exp(b + coef · basis), on the curves that have been added."""

    def __init__(self, basis: Floats, size: Floats) -> None:
        n_rows = len(size)
        self._basis = basis
        self._size = size
        self._unexplained = np.einsum("ij,ij->i", basis, basis) - n_rows * basis.mean(axis=1) ** 2
        self._negligible = 1e-3 * self._unexplained + 1e-9 * n_rows
        # Orthonormal directions that span the constant and the added curves.
        self._directions = np.full((1, n_rows), n_rows**-0.5)
        self.log_mean = np.full(n_rows, np.log(size.mean()))

    def evidence(self) -> Floats:
        """Each curve's score statistic."""
        residual = self._residual()
        residual -= self._explained(residual)
        spread = np.where(self._unexplained > self._negligible, self._unexplained, np.inf)
        return (self._basis @ residual) ** 2 / spread / max(residual.var(), 1e-6)

    def add(self, curve: int) -> None:
        direction = self._basis[curve] - self._explained(self._basis[curve])
        self._directions = np.vstack([self._directions, direction / np.linalg.norm(direction)])
        self._unexplained -= (self._basis @ self._directions[-1]) ** 2
        for _ in range(_SCORING_STEPS):
            self.log_mean += self._explained(self._residual())

    def _explained(self, values: Floats) -> Floats:
        return self._directions @ values @ self._directions

    def _residual(self) -> Floats:
        return np.minimum(self._size * np.exp(-self.log_mean) - 1, 3.0)

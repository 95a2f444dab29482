"""The search's starting point: one ridge regression on every feature's line.

Term by term, the difference of two nearly equal features is invisible. Fitted jointly, it is plain.
"""

import numpy as np

from dmmi._types import Floats
from dmmi.additive.prior.kernels import LINEAR
from dmmi.additive.search.backfit import Backfit
from dmmi.terms import read_functions

_MOST_LINES = 1500  # the strongest; more would take seconds to diagonalise
_ROWS_A_LINE = 4  # the first dispersion is then at most a quarter too low
_MOST_CELLS = 4_000_000  # a start needs no more rows than fill these
_LOG_RATIOS = np.arange(-16.0, 18.0, 0.5)


def start_with_lines(search: Backfit) -> None:
    curves = [c for c in search.everything if not search.catalogue.is_unordered(c.features[0])]
    # With few rows for each line, the ridge would fit the noise too, and leave a dispersion near zero.
    if not 1 < len(curves) <= search.n_rows / _ROWS_A_LINE:
        return
    rows = slice(None, None, max(1, len(search.sample.y) // max(5000, _MOST_CELLS // len(curves))))
    shapes = [search.catalogue.factors(curve.offer.axes[0], LINEAR).values[:1] for curve in curves]
    places = [np.ascontiguousarray(search.axes.places[curve.offer.axes[0], rows]) for curve in curves]
    lines = np.vstack(list(map(read_functions, shapes, places)))
    n_rows = search.sample.repeats[rows].sum()
    outputs = zip(search.residual[:, rows], search.weight[:, rows], strict=True)
    coef = np.array([_ridge(lines, residual, weight, n_rows) for residual, weight in outputs])
    search.move({curve: coef[:, [n]] * shapes[n] for n, curve in enumerate(curves)})


def _ridge(lines: Floats, residual: Floats, weight: Floats, n_rows: float) -> Floats:
    """The coefficients of `lines`, (features, rows), for a weighted residual. Evidence sets the penalty."""
    lines = lines - (lines @ weight / weight.sum())[:, None]
    fit = lines @ residual
    used = np.argsort(-np.abs(fit), kind="stable")[:_MOST_LINES]
    rooted = lines[used] * np.sqrt(weight)
    strength, vectors = np.linalg.eigh(rooted @ rooted.T)
    q = vectors.T @ fit[used]
    ratios = np.exp(_LOG_RATIOS)[:, None]
    growth = 1 + ratios * np.maximum(strength, 1e-12 * n_rows)
    total = residual @ (residual / weight)
    unexplained = np.maximum(total - (ratios / growth) @ q**2, 1e-10 * total + 1e-300)
    best = np.argmin((n_rows - 1) * np.log(unexplained) + np.log(growth).sum(axis=1))
    coef = np.zeros(len(lines))
    coef[used] = vectors @ (q * ratios[best] / growth[best])
    return coef

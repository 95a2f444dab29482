"""The search's starting point: one ridge regression on every feature's line.

Term by term, the difference of two nearly equal features is invisible. Fitted jointly, it is plain.
"""

from collections.abc import Sequence

import numpy as np

from dmmi._types import Floats
from dmmi.additive.prior.catalogue import Catalogue
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidates import Candidate
from dmmi.terms import read_functions

_MOST_LINES, _MOST_CELLS = 1500, 4_000_000
_LOG_RATIOS = np.arange(-16.0, 18.0, 0.5)


def start_jointly(fit: Backfit, catalogue: Catalogue, mains: Sequence[Candidate]) -> None:
    candidates = [candidate for candidate in mains if not catalogue.is_unordered(candidate.features[0])]
    if len(candidates) < 2:
        return
    rows = slice(None, None, max(1, len(fit.sample.y) // max(5000, _MOST_CELLS // len(candidates))))
    shapes = [catalogue.factors(candidate.offer.axes[0], "linear").values[:1] for candidate in candidates]
    places = [
        np.ascontiguousarray(fit.axes.places[candidate.offer.axes[0], rows]) for candidate in candidates
    ]
    lines, n_rows = np.vstack(list(map(read_functions, shapes, places))), fit.sample.repeats[rows].sum()
    coef = [_ridge(lines, r[rows], w[rows], n_rows) for r, w in zip(fit.residual, fit.weight, strict=True)]
    fit.move(
        candidates, [own[:, None] * shape for own, shape in zip(np.transpose(coef), shapes, strict=True)]
    )


def _ridge(lines: Floats, residual: Floats, weight: Floats, n_rows: float) -> Floats:
    """The coefficients of `lines`, (features, rows), for a weighted residual. Evidence sets the penalty."""
    lines = lines - (lines @ weight / weight.sum())[:, None]
    fit = lines @ residual
    used = np.argsort(-np.abs(fit), kind="stable")[:_MOST_LINES]
    rooted = lines[used] * np.sqrt(weight)
    strength, vectors = np.linalg.eigh(rooted @ rooted.T)
    strength, q = np.maximum(strength, 1e-12 * n_rows), vectors.T @ fit[used]
    ratios, total = np.exp(_LOG_RATIOS)[:, None], residual @ (residual / weight)
    growth = 1 + ratios * strength
    unexplained = np.maximum(total - (ratios / growth) @ q**2, 1e-10 * total + 1e-300)
    best = np.argmin((n_rows - 1) * np.log(unexplained) + np.log(growth).sum(axis=1))
    coef = np.zeros(len(lines))
    coef[used] = vectors @ (q * ratios[best] / growth[best])
    return coef

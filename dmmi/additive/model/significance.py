"""Statements about a whole term: whether it is zero, and a band that holds all of it."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array

from dmmi._types import Floats
from dmmi.additive.model.cells import cell_places
from dmmi.additive.model.posterior import Combinations, Posterior
from dmmi.additive.prior.basis import Indicators
from dmmi.losses import Loss
from dmmi.terms import Term

_BATCHES, _BATCH_DRAWS = 10, 1000  # the multiplier is then good to about 0.5%
_LEAST_SHARE = 0.01  # of the best fitted direction's; one that is shrunk further holds little but rounding


def simultaneous_multiplier(
    posterior: Posterior, loss: Loss, number: int, designs: Iterable[Combinations], coverage: float
) -> float:
    """A quantile of the largest error among one term's combinations, in standard errors, by simulation."""
    largest = np.zeros((_BATCHES, _BATCH_DRAWS))
    for design in designs:
        se = np.sqrt(np.einsum("nii->in", posterior.covariance(design, loss)))
        se[se <= 1e-9 * se.max(initial=0.0)] = np.inf  # as at the reference
        rng = np.random.default_rng(0)  # so that every design meets the same draws
        for batch in largest:
            drawn = posterior.draw([number], loss, _BATCH_DRAWS, rng)
            for coef, doubt, unit in zip(drawn.terms[number], drawn.doubts[number], se, strict=True):
                errors = coef @ design.terms[number] + doubt @ design.doubts[number]
                np.maximum(batch, np.max(np.abs(errors) / unit, axis=1, initial=0.0), out=batch)
    return max(float(np.quantile(largest, coverage)), posterior.multiplier(coverage))


def p_value(
    posterior: Posterior,
    loss: Loss,
    number: int,
    terms: Sequence[Term],
    within_group: float,
    mass: Floats,
    dof: float,
) -> float:
    """Wald's test that a term is zero, given its table for each output and the rows' mass on its cells.

    Where the term is zero, its value along a direction of its covariance has a variance, over the
    posterior's, of the share to which that direction is fitted: 1 if it is not shrunk. The sum of squares
    is then a weighted sum of chi-squares, for which Satterthwaite's approximation serves.
    """
    basis = posterior.term(number).basis
    if isinstance(basis, Indicators) and basis.inner is not None:  # a curve for each level has no such test
        return np.nan
    root = np.sqrt(mass.ravel().astype(np.float64))
    values = np.array([term.values.ravel() for term in terms]) * (within_group / posterior.scale) * root
    variances, squares = _directions(posterior, loss, number, terms[0], values, root)
    if not (dof > 0 and variances.any()):
        return 1.0
    shares = _fitted_shares(variances, dof)
    counts = shares > _LEAST_SHARE * shares.max()
    shares = shares[counts]
    mean_square = np.sum(squares[counts] / variances[counts]) / shares.sum()
    return posterior.tail(float(mean_square), float(shares.sum() ** 2 / (shares @ shares)))


def _directions(
    posterior: Posterior, loss: Loss, number: int, table: Term, values: Floats, root: Floats
) -> tuple[Floats, Floats]:
    """Along directions that are orthonormal over the rows: the variances, and the term's squares."""
    term = posterior.term(number)
    cells = np.flatnonzero(root)
    functions = term.functions_at(np.ascontiguousarray(cell_places(table.axes, term.basis.axes)[:, cells]))
    if isinstance(functions, csr_array):  # very many levels, each of which is a direction
        return (term.variances @ functions**2 * root[cells] ** 2).ravel(), values[:, cells].ravel() ** 2
    vectors, triangle = np.linalg.qr((functions * root[cells]).T)
    n_joint = len(term.joint)
    joint = triangle[:, :n_joint] @ posterior.factor[:, term.joint]
    rest = np.einsum("op,kf,pf->okpf", np.eye(len(values)), triangle[:, n_joint:], np.sqrt(term.variances))
    factor = loss.identified(np.concatenate([joint, rest.reshape(*joint.shape[:2], -1)], axis=2))
    factor = factor.reshape(-1, factor.shape[2])
    variances, directions = np.linalg.eigh(factor @ factor.T)
    variances[variances < 1e-10 * variances.max()] = 0.0
    return variances, ((values[:, cells] @ vectors).ravel() @ directions) ** 2


def _fitted_shares(variances: Floats, dof: float) -> Floats:
    """Shrinking lowers a direction's variance and its share alike. Shares sum to `dof`, and none passes 1."""
    falling = np.sort(variances[variances > 0])[::-1]
    remaining = np.cumsum(falling[::-1])[::-1]
    # Each entry is the factor if so many directions are at 1. Too few or too many give a smaller one.
    factor = np.max((min(dof, len(falling)) - np.arange(len(falling))) / remaining)
    return np.minimum(factor * variances, 1.0)

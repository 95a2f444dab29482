"""Local detail in a curve: steps, bends and lone values.

A kernel is equally rough everywhere, so one sharp step would make a whole curve jagged. Each piece of
detail therefore gets a variance of its own, and is added or removed by its evidence, as in the fast sparse
Bayesian learning of Tipping and Faul (2003).
"""

from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.additive.prior.kernels import Marginal
from dmmi.additive.tuning import TUNING

_LEAST_ROWS = 5  # on each side of a detail, or it would describe single rows
_MOST_MOVES = 150  # each adds, removes or rescales one detail
_MOST_EXCESS = 1e6  # of a detail's squared z-score: past it, updates lose their digits


@dataclass(frozen=True)
class Details:
    """Functions that a curve could add to its kernel, and what each must gain."""

    functions: Floats
    """(details, slots)."""
    step_after: Ints
    """For a step, the knot below it. −1 for a bend or a lone value."""
    charges: Floats

    @property
    def steps(self) -> Ints:
        """The knots below the steps."""
        return self.step_after[self.step_after >= 0]

    def strengths(self, gram: Floats) -> Floats:
        """Each one's weighted sum of squares over the rows."""
        return np.einsum("ds,ds->d", self.functions @ gram, self.functions)

    def take(self, which: Ints) -> "Details":
        return Details(self.functions[which], self.step_after[which], self.charges[which])


def possible_details(marginal: Marginal, on_knots: bool) -> Details:
    """Each has several rows on both sides. `on_knots` says that no row lies between knots."""
    n = marginal.axis.missing
    rows = marginal.rows
    below = np.cumsum(rows[:n])
    inner = np.flatnonzero((below >= _LEAST_ROWS) & (below[-1] - below >= _LEAST_ROWS))
    steps = (np.arange(n) > inner[:, None]).astype(float)
    beyond = marginal.tamed - marginal.tamed[inner[inner > 0], None]
    bends = np.vstack([np.maximum(beyond, 0), np.minimum(beyond, 0)])[: 0 if marginal.axis.cycle else None]
    # A value that holds many rows, such as zero among amounts, often means something else.
    is_lone = rows[:n] >= max(_LEAST_ROWS, 0 if on_knots else 0.05 * below[-1])
    lone = np.eye(n)[is_lone]
    if marginal.axis.cycle is not None:  # a cycle must close
        steps = steps - (marginal.z - marginal.z[0]) / np.ptp(marginal.z)
        lone[:, [0, -1]] = lone[:, [0, -1]].sum(axis=1, keepdims=True)
    functions = np.vstack([steps, bends, lone])
    functions = np.pad(
        functions - (functions @ marginal.share)[:, None], [(0, 0), (0, marginal.axis.unseen - n)]
    )
    charges = np.full(len(functions), float(TUNING.detail_charge))
    charges[len(steps) + len(bends) :] += 1.0
    apart = np.eye(marginal.axis.unseen)[n + (not marginal.has_missing) :]  # missing and special values
    functions = np.vstack([functions, apart])
    charges = np.append(charges, np.full(len(apart), 2.0))
    step_after = np.concatenate([inner, np.full(len(functions) - len(inner), -1)])
    return Details(marginal.centred(functions), step_after, charges)


def choose_details(
    details: Details, smooth: Floats, gram: Floats, whole: Floats, sums: Floats, noise: Floats
) -> Floats:
    """Each detail's variance ratio, which is 0 unless it is worth its charge.

    `smooth` holds the kernel's functions times their prior standard deviations. `gram` and `sums` are BᵀWB
    and BᵀWr on the slots, with the mean taken out. `whole` is the details' `strengths` under `gram`, and
    `noise` the dispersion where each lies.
    """
    overlap = smooth @ gram
    whitening = np.linalg.inv(np.linalg.cholesky(np.eye(len(smooth)) + overlap @ smooth.T))
    explained = whitening @ overlap
    functions = details.functions
    ratios = np.zeros(len(functions))
    # What the prior so far leaves of the Gram matrix, and of each detail's strength and fit.
    left = gram - explained.T @ explained
    strength = whole - np.sum((explained @ functions.T) ** 2, axis=0)
    fit = functions @ (sums - whitening @ (smooth @ sums) @ explained)
    # A detail that the prior all but contains has a strength made of rounding errors.
    least = 1e-7 * whole.clip(1e-9 * gram.diagonal().max())
    for _ in range(_MOST_MOVES):
        without = np.maximum(1 - ratios * strength, 1 / _MOST_EXCESS)
        s = np.maximum(strength / without, least)
        q = fit / without
        excess = np.where(s > least, np.clip(q * q / (s * noise), 1.0, _MOST_EXCESS), 1.0)
        worth = (excess - 1 - np.log(excess)) / 2 - details.charges
        now = (excess * ratios * s / (1 + ratios * s) - np.log1p(ratios * s)) / 2
        gain = np.maximum(worth, 0) - now + details.charges * (ratios > 0)
        best = int(gain.astype(np.float32).argmax())
        if gain[best] < 0.05:
            break
        change = ((excess[best] - 1) / s[best] if worth[best] > 0 else 0.0) - ratios[best]
        ratios[best] += change
        weight = change / max(1 + change * strength[best], 1 / _MOST_EXCESS)
        products = left @ functions[best]
        shared = functions @ products
        left -= np.outer(weight * products, products)
        strength -= weight * shared**2
        fit -= weight * shared * fit[best]
    return ratios


def sharpest_step(x: Floats, weight: Floats, weighted_residual: Floats) -> Floats:
    """The two neighbouring values of x between which the residual's mean changes most clearly."""
    values, which = np.unique(x, return_inverse=True)
    if len(values) < 3:
        return values
    weights = np.cumsum(np.bincount(which, weight))
    sums = np.cumsum(np.bincount(which, weighted_residual))
    share = weights[:-1] / weights[-1]
    gain = (sums[:-1] - share * sums[-1]) ** 2 / np.maximum(share * (1 - share), 1e-12)
    best = int(gain.argmax())
    return values[best : best + 2]

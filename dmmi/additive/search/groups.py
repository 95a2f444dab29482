"""The groups' random intercepts. Backfitting integrates them out of each visit, and moves them with it."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy.sparse import csr_array, hstack

from dmmi._types import Floats
from dmmi.additive.joint.levels import LevelPrecision, Levels
from dmmi.additive.search.gram import Absorbed
from dmmi.additive.tuning import TUNING
from dmmi.terms import Layout

_MOST_UPDATES = 12
_SETTLED = 0.1  # of a log variance; the joint fit does the rest
_LEAST_INFORMED = 1e-3  # from much less, a variance would take too many updates to come back


class RandomIntercepts:
    """Those of all groupings, under the working weights. Arrays are (outputs, all groupings' slots)."""

    def __init__(
        self, places: Sequence[Floats], sizes: Sequence[int], weight: Floats, ratios: Floats
    ) -> None:
        n_rows = weight.shape[1]
        members = [
            csr_array((np.ones(n_rows), group.astype(np.int64), np.arange(n_rows + 1)), (n_rows, size))
            for group, size in zip(places, sizes, strict=True)
        ]
        self._members = csr_array(hstack(members))
        self._weight = weight
        self._tier = np.repeat(np.arange(len(sizes)), sizes)
        level = np.concatenate([np.arange(size) for size in sizes])
        self._levels = [Levels(self._weighted(w) @ self._members, self._tier, level) for w in weight]
        self._counts = len(weight) * np.bincount(self._tier, self._levels[0].gram.diagonal() > 0)
        self._set_ratios(ratios)

    def _weighted(self, weight: Floats) -> csr_array:
        return csr_array(self._members.T * weight)

    def _set_ratios(self, ratios: Floats) -> None:
        self.ratios = ratios
        self._precisions = [LevelPrecision(levels, 1 / ratios[self._tier]) for levels in self._levels]

    @property
    def dof(self) -> Floats:
        """For each grouping."""
        shares = np.sum([1 - precision.prior * precision.variances for precision in self._precisions], axis=0)
        return np.maximum(np.bincount(self._tier, shares), 1e-9)

    def refitted(
        self, values: Floats, residual: Floats, dispersion: Floats, highest: Floats, between: Floats
    ) -> tuple["RandomIntercepts", Floats]:
        """With new variances, by Fellner and Schall's rule, and the values that go with them.

        The groupings move together. One at a time, an inner one would take all that an outer one shares.
        `between` is the degrees of freedom that other terms take from each, as in restricted likelihood.
        """
        outputs = zip(self._levels, values, residual, strict=True)
        sums = [levels.gram @ present + rest @ self._members for levels, present, rest in outputs]
        lowest = _LEAST_INFORMED * np.bincount(self._tier) / self._weight[0].sum()
        left = np.maximum(1 - between / self._counts, 0.1)
        fitted = copy(self)
        for update in range(_MOST_UPDATES + 1):
            values = np.array([p.solve(total) for p, total in zip(fitted._precisions, sums, strict=True)])
            ratios = np.bincount(self._tier, np.sum(values**2, axis=0)) / (dispersion * fitted.dof * left)
            ratios = ratios.clip(lowest, np.minimum(highest, TUNING.variance_step * fitted.ratios))
            if update == _MOST_UPDATES or np.abs(np.log(ratios / fitted.ratios)).max() < _SETTLED:
                break
            fitted._set_ratios(ratios)
        return fitted, values

    def absorbed(self, layout: Layout, places: Floats) -> list[Absorbed]:
        """For each output, the part of a term's Gram matrix that they take over."""
        interpolation = _interpolation_matrix(layout, places)
        outputs = zip(self._weight, self._precisions, strict=True)
        return [Absorbed(self._weighted(weight) @ interpolation, precision) for weight, precision in outputs]

    def follow(self, output: int, moved: Floats) -> Floats:
        """How the intercepts change after another term has `moved` the weighted fit. Their move joins it."""
        change = -self._precisions[output].solve(moved @ self._members)
        moved += self._weight[output] * (self._members @ change)
        return change


def _interpolation_matrix(layout: Layout, places: Floats) -> csr_array:
    """(rows, cells), for a layout of one term."""
    n_rows = places.shape[1]
    cells = np.zeros((n_rows, 1), np.intp)
    shares = np.ones((n_rows, 1))
    for axis, size in zip(layout.terms[0], layout.shapes[0], strict=True):
        knot = np.minimum(places[axis].astype(np.intp), size - 2)[:, None]
        share = places[axis][:, None] - knot
        cells = np.hstack([cells * size + knot, cells * size + knot + 1])
        shares = np.hstack([shares * (1 - share), shares * share])
    starts = np.arange(n_rows + 1) * cells.shape[1]
    return csr_array((shares.ravel(), cells.ravel(), starts), shape=(n_rows, layout.starts[-1]))

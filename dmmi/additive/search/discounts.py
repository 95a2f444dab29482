"""Rows that are not independent: how many of them count as one, feature by feature.

That number is the feature's *discount*, the design effect of survey sampling. It is near 1 for a feature that
varies freely from row to row, and large for one that moves slowly, as the noise does. The groups, or a
splitter's held-out sets, cut the rows into *batches*, and three things are measured:

- how much the rows that share a batch and a value, as a month's cells do, also share their residual;
- how much both the feature and that residual persist from one such *run* of rows to the next;
- how much more the feature's slopes vary from batch to batch than their standard errors say.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from dmmi._types import Floats, Ints
from dmmi.additive.prior.kernels import GENTLE
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidate import Candidate
from dmmi.additive.search.state import Search
from dmmi.additive.tuning import TUNING
from dmmi.terms import read_functions

_PROBES = 3  # a slope and two bends
_SIGNIFICANCE = 0.02  # so that independent rows are seldom discounted
_MOST_PERSISTENCE = 0.95  # nearer to 1, its own error would decide the discount


@dataclass(frozen=True)
class _Runs:
    """The sets of rows that share a batch and a value of one feature, in the order of their first rows."""

    of_row: Ints
    batch: Ints
    persistence: float
    """The feature's correlation between one run and the next."""
    are_single: bool
    """Whether there are too few repeats to speak of. A run then holds only neighbouring rows."""
    is_of_batches: bool
    """Whether most of the feature's variance lies between the batches."""

    @staticmethod
    def of(places: Floats, values: Floats, batches: Ints, repeats: Floats) -> "_Runs":
        which = np.unique(values, return_inverse=True)[1]
        keys = batches * (which.max() + 1) + which
        _, first, run = np.unique(keys, return_index=True, return_inverse=True)
        if are_single := len(first) > repeats.sum() / 2:
            is_new = np.diff(keys, prepend=-1) != 0  # a row's copies are one run, as a row with a count is
            first, run = np.flatnonzero(is_new), np.cumsum(is_new) - 1
        order = np.argsort(first)
        centred = places - np.average(places, weights=repeats)
        sums, counts = np.bincount(batches, repeats * centred), np.bincount(batches, repeats)
        rank = np.argsort(order)
        return _Runs(
            rank[run],
            batches[first[order]],
            _lag_correlation(centred[first[order]]),
            are_single,
            bool(np.sum(sums**2 / np.maximum(counts, 1e-300)) > repeats @ centred**2 / 2),
        )


def _lag_correlation(values: Floats) -> float:
    return float(values[1:] @ values[:-1] / (values @ values or 1.0))


def excess_scatter(scatter: float, freedom: float) -> float:
    """A chi-squared statistic over its mean, unless chance explains it."""
    return scatter / freedom if freedom > 0.5 and scatter > chdtri(freedom, _SIGNIFICANCE) else 1.0


def slope_probes(search: Search, position: int) -> tuple[int, Floats]:
    """The number of a coarse axis of the feature, and its smoothest functions there."""
    number = search.axes.coarse(position, TUNING.pair_resolutions[0].knots)
    return number, search.catalogue.factors(number, GENTLE).values[:_PROBES]


class Discounts:
    """Measures every feature's discount from a fit's present residual."""

    def __init__(self, search: Backfit) -> None:
        self._search = search
        sample = search.sample
        self._are_groups = not sample.test.shape[1]
        if self._are_groups:
            self._batches = np.unique(sample.X[:, search.settings.groupings[0]], return_inverse=True)[1]
        else:
            self._batches = sample.fold
        self._by_batch = csr_array((np.ones(len(sample.y)), (self._batches, np.arange(len(sample.y)))))
        self._runs = {
            position: _Runs.of(
                search.axes.places[search.axes.main[position]],
                sample.X[:, position],
                self._batches,
                sample.repeats,
            )
            for position in search.axes.varying
            if position not in search.settings.groupings
        }
        if self._are_groups:
            search.traits = {position for position, runs in self._runs.items() if runs.is_of_batches}

    def __call__(self) -> Floats:
        search = self._search
        found = np.ones(len(search.discounts))
        for position, runs in self._runs.items():
            excess, persistence = self._shared_by_runs(runs)
            both = min(persistence * runs.persistence, _MOST_PERSISTENCE)
            serial = (1 + both) / (1 - both) if both * np.sqrt(len(runs.batch)) > 2 else 1.0  # Bartlett's
            found[position] = excess * serial
        # Random intercepts already answer for what a group shares. They, and the groups' own traits, need
        # only one common unit of noise, or the same dependence would count twice.
        traits = sorted(search.traits)
        found[[*search.settings.groupings, *traits]] = found[traits].max(initial=1.0)
        for position in self._runs.keys() - search.traits:
            found[position] = max(found[position], self._scatter_of_slopes(position))
        return found

    def _shared_by_runs(self, runs: _Runs) -> tuple[float, float]:
        """The variance of the runs' mean residuals over that of independent rows, and their persistence."""
        search = self._search
        scatter = 0.0
        persistence = []
        for residual, weight in zip(search.residual, search.weight, strict=True):
            sums, weights = np.bincount(runs.of_row, residual), np.bincount(runs.of_row, weight) + 1e-300
            means = np.bincount(runs.batch, sums) / (np.bincount(runs.batch, weights) + 1e-300)
            within = (sums - weights * means[runs.batch]) / np.sqrt(weights)
            scatter += within @ within / search.dispersion
            persistence.append(_lag_correlation(within))
        if runs.are_single:
            return 1.0, float(np.mean(persistence))
        # Terms on features with these same runs have taken up some of their scatter.
        alike = {other for other, theirs in self._runs.items() if len(theirs.batch) == len(runs.batch)}
        dof = sum(component.dof for term, component in search.components.items() if set(term) <= alike)
        freedom = len(search.weight) * (len(runs.batch) - len(np.unique(runs.batch))) - dof
        return excess_scatter(scatter, freedom), float(np.mean(persistence))

    def _scatter_of_slopes(self, position: int) -> float:
        search = self._search
        candidate = search.candidates.get((position,))
        if candidate is None or (
            search.catalogue.is_unordered(position) and candidate.values.shape[1] > TUNING.kept_levels
        ):
            return 1.0  # a few functions say nothing of many levels
        number, functions = slope_probes(search, position)
        probes = np.vstack(
            [np.ones(len(self._batches)), read_functions(functions, search.axes.places[number])]
        )
        return excess_scatter(
            *np.sum(
                [self._cochran(probes, candidate, output) for output in range(len(search.weight))], axis=0
            )
        )

    def _cochran(self, probes: Floats, candidate: Candidate, output: int) -> tuple[float, float]:
        """Cochran's statistic for the batches' slopes along the probes, and its mean under independence."""
        search = self._search
        weight = search.weight[output]
        residual = search.residual[output] + weight * candidate.layout.total(
            search.axes.places, candidate.values[output]
        )
        grams = np.array([self._by_batch @ (probes * (weight * probe)).T for probe in probes])
        pooled = np.linalg.pinv(grams.sum(axis=1), hermitian=True)
        residual -= weight * (pooled @ (probes @ residual) @ probes)
        scatter = freedom = 0.0
        for number in range(1, len(probes)):
            gram = grams[number]
            scores = probes[number] * residual
            # In place of the dispersion, the scores' own variance, which holds for any weights.
            variance = np.sum(scores**2 / search.sample.repeats) / max(gram[:, number].sum(), 1e-300)
            seen = gram[:, number] > 1e-9 * gram[:, number].mean()
            strength = gram[seen, number]
            scatter += np.sum((self._by_batch @ scores)[seen] ** 2 / strength) / max(variance, 1e-300)
            freedom += np.sum(1 - np.sum(gram[seen] @ pooled * gram[seen], axis=1) / strength)
        return scatter, freedom

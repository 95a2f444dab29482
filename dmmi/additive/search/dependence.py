"""Rows that are not independent: how many of them count as one for each term.

That number is the term's *discount*, the design effect of survey sampling. It is measured on *probes*, the
term's few smoothest functions: their scores are summed in each batch of rows, and the sums' scatter is set
against that of independent rows. What the term itself could fit is taken out first, with its drift in
time, whether or not the model has them. So its own effect never passes for shared noise.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri, softmax

from dmmi._types import Floats, Ints
from dmmi.additive._settings import Features
from dmmi.additive.prior.basis import Basis
from dmmi.additive.prior.catalogue import Catalogue, product_basis
from dmmi.additive.prior.kernels import GENTLE, Factors
from dmmi.additive.rows.observed import Observed
from dmmi.additive.search.batches import Cut, clock_of, cuts_of, share_between
from dmmi.additive.tuning import TUNING
from dmmi.runtime import add

_FUNCTIONS = 8  # what varies more slowly than these is the term's own effect
_PROBES = 3  # a slope and two bends
_SIGNIFICANCE = (0.01, 0.1)  # so that independent rows are seldom discounted; once they have proved not to be
_PERSISTENCES = np.tanh(np.arange(-10, 40) / 20)  # nearer to 1, their own error would decide the discount
_INDEPENDENT = 10  # the place of zero among them
_STUDENT = 1.2  # times a variance's squared relative error, what Student's t adds to it in a 95% band
_CONFOUNDED = 0.3  # a pattern of batches is of no use if the term's own effect could take this share of it
_CLOCK_EXCESS = 2.0
_LEAST_NOISE = 0.05
_TILE_ROWS = 16_384
_WHOLE = Cut(lambda rows: np.zeros(len(rows.y), np.int64), 1)

Scored = tuple[Observed, Floats, Floats]
"""Rows, with their weighted residual and their working weight, each (outputs, rows)."""


@dataclass(frozen=True)
class _Scatter:
    """Of one probe's sums in one cut, over that of independent rows."""

    ratio: float
    freedom: float
    persistence: float = 1.0
    """What the correlation between one batch and the next multiplies it by."""
    persists_clearly: bool = False


class Dependence:
    """Measures discounts, on the sample or on all rows."""

    def __init__(self, catalogue: Catalogue, groupings: tuple[int, ...]) -> None:
        self._catalogue = catalogue
        axes = self._axes = catalogue.axes
        sample = axes.sample
        self._significance = _SIGNIFICANCE[0]
        self._clock = clock_of(axes)
        self._cuts = cuts_of(axes, groupings, self._clock, len(sample.y))
        self._groups = {column: axes.places[axes.main[column]].astype(np.int64) for column in groupings}
        self._batches = [cut.of_rows(sample) for cut in (_WHOLE, *self._cuts)]
        # For each grouping, and each cut, the rows that share both a group and a batch.
        self._shared = {
            column: [_joined(groups, batches) for batches in self._batches]
            for column, groups in self._groups.items()
        }
        self.traits = {
            column: {
                position
                for position in axes.varying
                if position not in groupings
                and share_between(axes.places[axes.main[position]], groups, sample.repeats) > 0.5
            }
            for column, groups in self._groups.items()
        }
        """By grouping, the features that describe whole groups, and so have only as many witnesses."""
        self.blind = {
            column: self._drifting(column) if groups.max() < 3 * _FUNCTIONS else set()
            for column, groups in self._groups.items()
        }
        """Those that also drift within their groups, where the groups are too few to measure them."""

    def _drifting(self, column: int) -> set[int]:
        axes = self._axes
        shares = {
            position: share_between(
                axes.places[axes.main[position]], self._groups[column], axes.sample.repeats
            )
            for position in self.traits[column]
        }
        return {position for position, share in shares.items() if share < 1 - 1e-6}

    def for_all_rows(self, n_rows: int) -> Self:
        whole = copy(self)
        whole._cuts = cuts_of(self._axes, tuple(self._groups), self._clock, n_rows)
        return whole

    def discounts(
        self,
        terms: Sequence[Features],
        total: Callable[..., Any],
        weight: Floats,
        ratios: dict[int, float],
        fitted: float,
        dispersion: float,
    ) -> dict[Features, float]:
        """The term () is the intercept, which comes first if it is among them.

        `total(function, *args)` sums a function of `Scored` rows. `weight` is the sample's working weight,
        `ratios` are the groupings' variances, and `fitted` is the model's degrees of freedom for each row.
        """
        bases = [self._functions(term) for term in terms]
        drift = None if self._clock is None else self._functions((self._clock,))
        found = {}
        for term, basis, sums in zip(terms, bases, total(_batch_sums, bases, drift, self._cuts), strict=True):
            within, by_cut = self._left_by_groups(basis, weight, ratios)
            readings = [(0.0, 1.0)]
            for left, cut, (grams, scores, squares) in zip(by_cut, self._cuts, sums[1:], strict=True):
                masses = grams.diagonal(axis1=2, axis2=3)
                mass = masses.sum(axis=0)
                pooled = np.sum(mass * left, axis=0) / (mass.sum(axis=0) + 1e-300) + 1e-300
                # Rows that are fitted exactly leave no squares, though their groups' sums are not zero.
                expected = left * np.maximum(
                    squares / max(1 - fitted, 0.1), _LEAST_NOISE * dispersion * masses
                )
                wholes = sums[0][0] * pooled.mean(), sums[0][1]
                outputs = zip(*wholes, grams * left[..., None], scores, expected, strict=True)
                scatters = list(zip(*(_scatters(cut, *output) for output in outputs), strict=True))
                # The smoothest functions share the most noise, and must not hide behind the others.
                for count in range(1, len(scatters) + 1):
                    pool = [scatter for probe in scatters[:count] for scatter in probe]
                    # What other groups' intercepts take from a score, they take twice from shared noise.
                    share = min(float(np.mean(within[:count] / pooled[:count])), 1.0)
                    readings.append(_reading(pool, share, self._significance))
            found[term] = max(float(max(readings)[1]), 1.0)
            # The clock's own reading lacks the slowest noise, and can run far past the constant's.
            if term == (self._clock,) and found.get((), 1.0) > 1:
                found[term] = min(found[term], _CLOCK_EXCESS * found[()])
            if not term:
                self._significance = _SIGNIFICANCE[found[term] > 1]
        return found

    def _functions(self, term: Features) -> Basis | None:
        if not term:
            return None
        marginals, factors = [], []
        for position in term:
            number = self._axes.coarse(position, TUNING.pair_resolutions[0].knots)
            marginal = self._axes.marginals[number]
            marginals.append(marginal)
            if self._catalogue.has_many_levels(position):  # none is smoother than another
                signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, marginal.axis.unseen))
                factors.append(Factors(marginal.centred(signs), np.ones(_PROBES)))
            else:
                factors.append(self._catalogue.factors(number, GENTLE))
        return product_basis(marginals, factors, _FUNCTIONS, "smooth")

    def _left_by_groups(
        self, basis: Basis | None, weight: Floats, ratios: dict[int, float]
    ) -> tuple[Floats, list[Floats]]:
        """The share of each probe's variance that random intercepts leave: in all, and in each batch."""
        probes = _values(basis, self._axes.sample.X)[:_PROBES]
        left = [np.ones((cut.count, len(probes))) for cut in (_WHOLE, *self._cuts)]
        for column, ratio in ratios.items():
            groups = self._groups[column]
            scaled = weight * probes / np.sqrt(np.bincount(groups, weight) + 1 / ratio)[groups]
            for shares, batches, shared in zip(left, self._batches, self._shared[column], strict=True):
                for number, (probe, amounts) in enumerate(zip(probes, scaled, strict=True)):
                    taken = np.bincount(batches, amounts * np.bincount(shared, amounts)[shared], len(shares))
                    mass = np.bincount(batches, weight * probe**2, len(shares)) + 1e-300
                    shares[:, number] = (1 - taken / mass).clip(1e-9, shares[:, number])
        return left[0][0], left[1:]


def _joined(groups: Ints, batches: Ints) -> Ints:
    return np.unique(groups * (batches.max() + 1) + batches, return_inverse=True)[1]


def _values(basis: Basis | None, X: Floats) -> Floats:
    """(functions, rows). The intercept has the constant alone."""
    if basis is None:
        return np.ones((1, len(X)))
    return basis.at([axis.places(X[:, axis.feature]) for axis in basis.axes])


def _batch_sums(
    chunk: Scored, bases: Sequence[Basis | None], drift: Basis | None, cuts: Sequence[Cut]
) -> tuple[Any, ...]:
    """For each term: its own Gram matrix and scores, and then each cut's, which are only the probes'."""
    rows, residual, weight = chunk
    batches = [cut.of_rows(rows) for cut in cuts]
    tiles = [slice(first, first + _TILE_ROWS) for first in range(0, len(rows.y), _TILE_ROWS)]
    members = [
        [_members(batch[tile], cut.count) for cut, batch in zip(cuts, batches, strict=True)] for tile in tiles
    ]
    times = np.ones((0, len(rows.y))) if drift is None else _values(drift.take(np.arange(1)), rows.X)
    amounts = times, residual, weight, rows.repeats[None]
    found = []
    for basis in bases:
        parts = (
            _tile_sums(_values(basis, rows.X[tile]), by_cut, *(amount[:, tile] for amount in amounts))
            for tile, by_cut in zip(tiles, members, strict=True)
        )
        found.append(reduce(add, parts))
    return tuple(found)


def _members(batch: Ints, count: int) -> csr_array:
    return csr_array((np.ones(len(batch)), (batch, np.arange(len(batch)))), (count, len(batch)))


def _tile_sums(
    values: Floats,
    members: Sequence[csr_array],
    times: Floats,
    residual: Floats,
    weight: Floats,
    repeats: Floats,
) -> tuple[Any, ...]:
    probes = values[:_PROBES].T
    functions = np.vstack([values, np.ones(repeats.shape), *(probes.T * time for time in times)]).T
    grams = np.einsum("ro,rp,rf->ropf", weight.T, probes, functions, order="C")
    scores = np.einsum("ro,rp->rop", residual.T, probes, order="C")
    amounts = grams, scores, scores**2 / repeats.T[:, None]
    by_cut = (
        tuple((cut @ a.reshape(len(a), -1)).reshape(-1, *a.shape[1:]).swapaxes(0, 1) for a in amounts)
        for cut in members
    )
    return ((functions.T * weight[:, None]) @ functions, residual @ functions), *by_cut


def _scatters(
    cut: Cut, gram: Floats, total: Floats, grams: Floats, scores: Floats, expected: Floats
) -> list[_Scatter]:
    """For each probe of one output. The first two sums are over all rows, and the others by batch."""
    strength, vectors = np.linalg.eigh(gram)
    used = strength > 1e-9 * strength[-1]
    whitening = vectors[:, used] / np.sqrt(strength[used])
    found = []
    for probe in range(scores.shape[1]):
        mass = grams[:, probe, probe]
        seen = (mass > 1e-9 * mass.mean()) & (expected[:, probe] > 0)
        if seen.sum() < 2:
            found.append(_Scatter(1.0, 0.0))
            continue
        root = np.sqrt(mass[seen])
        design = grams[seen, probe] @ whitening / root[:, None]
        patterns, sizes, _ = np.linalg.svd(design, full_matrices=False)
        z = scores[seen, probe] / root - design @ (total @ whitening)
        found.append(_scatter(z, patterns[:, sizes**2 > _CONFOUNDED], mass[seen], expected[seen, probe], cut))
    return found


def _scatter(z: Floats, patterns: Floats, mass: Floats, expected: Floats, cut: Cut) -> _Scatter:
    """From the batches' standardised sums, less the `patterns` that could be the term's own effect."""
    left = (1 - np.sum(patterns**2, axis=1)).clip(0)
    if left.sum() < 0.5:
        return _Scatter(1.0, 0.0)
    z = z - patterns @ (z @ patterns)
    ratio = mass @ z**2 / (expected @ left)
    shares = expected / expected.max()
    freedom = (shares @ left) ** 2 / (shares**2 @ left)  # Satterthwaite's
    is_long = cut.is_serial and left.sum() > _FUNCTIONS and z.any()
    return _Scatter(ratio, freedom, *_persistence(z, patterns)) if is_long else _Scatter(ratio, freedom)


def _persistence(z: Floats, patterns: Floats) -> tuple[float, bool]:
    """The long-run variance over the plain one if z is autoregressive, and whether it clearly is.

    The likelihood is the restricted one, since the patterns have taken out z's slowest part. It cannot rule
    out a correlation near 1, so the estimate is an average under a prior that falls to zero there.
    """
    columns = np.column_stack([patterns, z])
    inner = columns[1:-1].T @ columns[1:-1]
    lagged = columns[1:].T @ columns[:-1]
    r = _PERSISTENCES[:, None, None]
    roots = np.linalg.cholesky(columns.T @ columns - r * (lagged + lagged.T) + r**2 * inner).diagonal(0, 1, 2)
    freedom = len(z) - patterns.shape[1]
    likelihood = np.log1p(-(_PERSISTENCES**2)) / 2 - np.log(roots[:, :-1]).sum(axis=1)
    likelihood -= freedom * np.log(roots[:, -1])
    chances = softmax(likelihood + 2 * np.log1p(-(_PERSISTENCES**2)))
    logs = 2 * np.log(roots[:, -1] / roots[_INDEPENDENT, -1] / (1 - _PERSISTENCES))
    return float(np.exp(chances @ logs)), bool(
        likelihood[_INDEPENDENT:].max() - likelihood[_INDEPENDENT] > TUNING.clear_evidence
    )


def _reading(scatters: Sequence[_Scatter], share: float, significance: float) -> tuple[float, float]:
    """A discount, after a lower bound on it, by which a precise reading beats a chance one.

    Only this share of the scatters' excess counts, and none if chance explains it.
    """
    ratios, freedoms, persistences = np.array([(s.ratio, s.freedom, s.persistence) for s in scatters]).T
    freedom = freedoms.sum()
    persists = any(scatter.persists_clearly for scatter in scatters)
    if freedom < 1 or not (persists or freedoms @ ratios > chdtri(freedom, significance)):
        return 0.0, 1.0
    discount = float(1 + share * (freedoms @ (ratios * persistences) / freedom - 1))
    variance = (2 + 4 * np.mean(persistences != 1)) / freedom  # of its logarithm
    return discount * np.exp(-1.5 * np.sqrt(variance)), discount * (1 + _STUDENT * min(variance, 1.0))

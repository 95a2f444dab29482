"""Prior covariances on one feature's knots, and their eigenfunctions under the feature's distribution."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from dmmi._types import Floats
from dmmi.additive.tuning import TUNING
from dmmi.terms import Axis


@dataclass(frozen=True, eq=False)
class Kernel:
    """Which shapes are likely: a weighted sum of the parts that `Marginal` defines."""

    shape: str
    """What the summary calls it."""
    parts: Mapping[str, float]
    charge: float = 0.0
    """What a curve pays for this roughness, in log evidence."""
    lead: float = 0.0
    """A curve takes this kernel unless another beats it by so much. A line that only just won would have
    bands that rule out a bend which the data do not."""
    decay: float = 0.0
    """The power of the frequency by which a surface's variances fall. 4 is the thin-plate spline's."""

    @property
    def is_jagged(self) -> bool:
        return self.charge > 0


LINEAR = Kernel("linear", {"straight": 1.0})
SILKY = Kernel("smooth", {"tamed": 0.2, "silky": 1.0}, lead=1.5)
GENTLE = Kernel("smooth", {"line": 1.0, "smooth": 0.3}, lead=1.0, decay=6.0)
SMOOTH = Kernel("smooth", {"line": 0.2, "smooth": 1.0}, lead=0.5, decay=5.0)
ROUGH = Kernel("rough", {"line": 0.1, "smooth": 1.0, "rough": 0.5}, charge=2.0, decay=4.0)
ROUGHER = Kernel("rough", {"smooth": 1.0, "rougher": 1.0}, charge=2.0, decay=3.0)
VALUES = Kernel("values", {"smooth": 1.0, "values": 0.3}, charge=3.0)
LEVELS = Kernel("levels", {"values": 1.0})

_NEGLIGIBLE = 1e-10  # an eigenvalue that is only rounding
_TAIL = 0.01  # the share of rows at each end that may be outliers
_HEAP = 0.2  # an end that holds this share of the rows, such as zero among amounts, keeps its jump in rank
_RANK_ANCHORS = (0.08, 0.3, 0.7, 0.92)  # few enough to smooth over heaps, and enough to follow a skew
_PHANTOM_ROWS = 0.3  # for a knot that has none, so that truncation leaves a gap its prior variance


@dataclass(frozen=True)
class Factors:
    """Functions of one axis, with their prior variances in falling order."""

    values: Floats
    """(functions, slots)."""
    variances: Floats


@dataclass(frozen=True)
class Marginal:
    """An axis, and how the rows are spread along it."""

    axis: Axis
    rows: Floats
    """How many rows each slot holds."""
    has_missing: bool

    @cached_property
    def share(self) -> Floats:
        """Each knot's share of the rows that have a value. None is quite zero."""
        rows = self.rows[: self.axis.missing] + 1e-3
        return rows / rows.sum()

    def _standardised(self, values: Floats) -> Floats:
        values = values - self.share @ values
        return values / (np.sqrt(self.share @ values**2) or 1.0)

    @cached_property
    def z(self) -> Floats:
        """The knots in standard deviations. Ranges are evenly spaced, as ordered levels are."""
        knots = np.arange(self.axis.missing) if self.axis.ranged else self.axis.knots
        halves = knots / 2 - knots[0] / 2
        return self._standardised(halves / (halves[-1] or 1.0))

    @cached_property
    def ranks(self) -> Floats:
        return self._standardised(np.cumsum(self.share) - self.share / 2)

    @cached_property
    def tamed(self) -> Floats:
        """As `z`, but logarithmic past the bulk of the rows, so that no line runs on to an outlier."""
        low, high = np.interp([_TAIL, 1 - _TAIL], np.cumsum(self.share) - self.share / 2, self.z)
        reach = max((high - low) / 3, 1e-12)
        beyond = self.z - self.z.clip(low - reach, high + reach)
        return self._standardised(
            self.z - beyond + np.sign(beyond) * reach * np.log1p(np.abs(beyond) / reach)
        )

    @cached_property
    def smooth_ranks(self) -> Floats:
        """The ranks as a smooth function of the value, with no kink where rows are heaped."""
        anchors = np.unique(np.cumsum(self.share).searchsorted(_RANK_ANCHORS).clip(max=len(self.share) - 1))
        last = len(self.share) - 1
        heaps = [
            beside for end, beside in [(0, min(1, last)), (last, max(last - 1, 0))] if self.share[end] > _HEAP
        ]
        anchors = np.union1d(anchors, [0, last, *heaps])
        if len(anchors) < 3 or np.diff(self.tamed[anchors]).min() <= 0:
            return self.ranks
        return self._standardised(PchipInterpolator(self.tamed[anchors], self.ranks[anchors])(self.tamed))

    def _distances(self, coordinate: Floats) -> Floats:
        if self.axis.cycle is None:
            return np.abs(coordinate[:, None] - coordinate)
        angle = np.pi * (self.axis.knots - self.axis.cycle.start) / self.axis.cycle.period
        return 2 * np.abs(np.sin(angle[:, None] - angle))  # chords of the unit circle

    def nearness(self, reach: float) -> Floats:
        """(slots, slots): 1 for a slot and itself, falling over `reach` standard deviations of a number."""
        nearness = np.eye(self.axis.size)
        if not self.axis.discrete:
            distances = self._distances((self.tamed + self.smooth_ranks) / 2)
            nearness[: len(distances), : len(distances)] = np.exp(-((distances / reach) ** 2) / 2)
        return nearness

    def _part(self, name: str) -> Floats:
        z = self.tamed
        ranks = self.smooth_ranks
        if name == "straight":
            return np.outer(self.z, self.z)
        if name == "tamed":
            return np.outer(z, z) * (self.axis.cycle is None)
        if name == "silky":  # Matérn 7/2
            scaled = np.sqrt(7) / 3 * self._distances(z)
            return (1 + scaled + 0.4 * scaled**2 + scaled**3 / 15) * np.exp(-scaled)
        if name == "line":
            return (np.outer(z, z) + np.outer(ranks, ranks)) / 2 * (self.axis.cycle is None)
        if name == "smooth":  # Matérn 3/2
            scaled = np.sqrt(3) / 2 * self._distances((z + ranks) / 2)
            return (1 + scaled) * np.exp(-scaled)
        if name == "values":
            return np.eye(len(z)) if self.axis.cycle is None else (self._distances(z) < 1e-12).astype(float)
        return np.exp(-self._distances(self.ranks) / {"rough": 1.5, "rougher": 0.4}[name])

    def factors(self, kernel: Kernel, shape: Floats | None = None) -> Factors:
        """The kernel's eigenfunctions, with mean 0 and variance 1 over the rows, and their prior variances.

        A `shape`, given at the knots, is added to the kernel as one more likely function.
        """
        parts = [weight * self._part(part) for part, weight in kernel.parts.items()]
        on_knots = _centred(np.sum(parts, axis=0), self.share)
        if shape is not None:
            on_knots += np.outer(shape, shape)
        slots = np.r_[: self.axis.missing + self.has_missing, self.axis.missing + 1 : self.axis.unseen]
        covariance = np.eye(len(slots))
        covariance[: len(on_knots), : len(on_knots)] = on_knots
        share = (self.rows[slots] + 1e-3) / (self.rows[slots] + 1e-3).sum()
        root = np.sqrt(np.maximum(share, _PHANTOM_ROWS / max(self.rows.sum(), 1)))
        variances, vectors = np.linalg.eigh(root[:, None] * _centred(covariance, share) * root)
        kept = np.flatnonzero(variances > _NEGLIGIBLE)[::-1]
        values = np.zeros((len(kept), self.axis.size))
        values[:, slots] = vectors.T[kept] / root
        if self.axis.cycle is not None:
            values[:, self.axis.missing - 1] = values[:, 0]
        return Factors(values, variances[kept])

    def centred(self, functions: Floats) -> Floats:
        """Functions given at all slots but the unseen one, with mean 0 over the rows, on all slots."""
        rows = self.rows[: self.axis.unseen]
        return np.column_stack(
            [functions - (functions @ rows / rows.sum())[:, None], np.zeros(len(functions))]
        )


def _centred(covariance: Floats, share: Floats) -> Floats:
    """The covariance of a function less its mean, scaled to a mean variance of 1.

    It is scaled down further where a rare value would get a variance that its few rows cannot correct.
    """
    means = covariance @ share
    centred = covariance - means - means[:, None] + share @ means
    variance = centred.diagonal() @ share
    if variance <= 1e-13:
        return np.zeros_like(centred)
    return centred / max(variance, centred.diagonal().max() / TUNING.peak_variance)

"""A learned link: a tensor product of cubic B-splines, monotone everywhere because its coefficients are."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.interpolate import make_lsq_spline

from dmmi._jit import compiled
from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.losses._base import weighted_quantiles


@record("mmi.spline")
class Spline:
    """A function that holds its edge value outside its knots, unless it has `edge_slopes`."""

    knots: Floats
    """(indices, size + 4), with each end four times."""
    coefficients: Floats
    """`size` along each index, and never falling along any."""
    centre: float = 0.0
    scale: float = 1.0
    """A call gives `centre + scale` times the spline, so that y's units cost it no digits."""
    bounds: tuple[float, float] | None = None
    """The least and the most that a call gives."""
    edge_slopes: Floats | None = None
    """(indices, 2): a call's slope below each index's knots, and above. Constant, so it stays monotone."""

    @staticmethod
    def flat(indices: Floats, weight: Floats, size: int, margin: float, pull: float) -> "Spline":
        """The zero function. Its knots reach past `indices` by the share `margin` of their range.

        They lie the share `pull` of the way from even spacing to the quantiles.
        """
        knots = []
        for z in indices.T:
            low, high = z.min(), z.max()
            width = max(high - low, 1e-3)
            share = np.linspace(0, 1, size - 2)[1:-1]
            inner = (1 - pull) * (low + width * share) + pull * weighted_quantiles(z, weight, share)
            knots.append(np.r_[[low - margin * width] * 4, inner, [low + (1 + margin) * width] * 4])
        return Spline(np.array(knots), np.zeros((size,) * len(knots)))

    @property
    def sites(self) -> Floats:
        """(indices, size): Greville's abscissae, at which coefficients on a line give that line."""
        return (self.knots[:, 1:-3] + self.knots[:, 2:-2] + self.knots[:, 3:-1]) / 3

    def through(self, knots: Floats, index: Floats, values: Floats) -> "Spline":
        """The strictly rising spline of one index on these knots that is near these rising values."""
        scaled = (values - self.centre) / self.scale
        spline = replace(self, knots=knots[None])
        gaps = np.diff(spline.sites[0])
        fitted = make_lsq_spline(index, scaled, knots).c
        slopes = np.maximum(np.diff(fitted) / gaps, np.min(np.diff(scaled) / np.diff(index)))
        coefficients = fitted[0] + np.r_[0.0, np.cumsum(slopes * gaps)]
        return replace(spline, coefficients=coefficients, edge_slopes=self.scale * slopes[None, [0, -1]])

    def __call__(self, indices: Floats) -> Floats:
        values = self.centre + self.scale * self.with_gradient(indices)[0]
        if self.edge_slopes is not None:
            for z, knots, (below, above) in zip(indices.T, self.knots, self.edge_slopes, strict=True):
                values += below * np.minimum(z - knots[0], 0.0) + above * np.maximum(z - knots[-1], 0.0)
        return values if self.bounds is None else np.clip(values, *self.bounds)

    def with_gradient(self, indices: Floats) -> tuple[Floats, Floats]:
        """The spline at each row and its gradient, on the standard scale and without bounds or extension."""
        return self.expand(indices, with_basis=False)[:2]

    def expand(self, indices: Floats, with_basis: bool = True) -> tuple[Floats, Floats, Ints, Floats]:
        """At each row: the value, the gradient, and the nonzero basis functions' positions and values."""
        indices = np.require(indices, np.float64, ["C", "W"])
        knots = np.array(self.knots, order="C")
        coefficients = self.coefficients.flatten()
        return _expand(knots, coefficients, indices, with_basis)

    def with_coefficients(self, flat: Floats) -> "Spline":
        """A solver's coefficients, rid of the falls that its tolerance allows."""
        coefficients = flat.reshape(self.coefficients.shape)
        for axis in range(coefficients.ndim):
            coefficients = np.maximum.accumulate(coefficients, axis=axis)
        return replace(self, coefficients=coefficients)

    def order(self) -> Ints:
        """Pairs of coefficients, the first of which must be at least the second."""
        lattice = np.arange(self.coefficients.size).reshape(self.coefficients.shape)
        lines = [np.moveaxis(lattice, axis, 0) for axis in range(lattice.ndim)]
        return np.vstack([np.column_stack([line[1:].ravel(), line[:-1].ravel()]) for line in lines])

    def roughness(self) -> tuple[Floats, Floats]:
        """Quadratic forms for the mean squared derivatives.

        The first is of the gradient. The second holds the curvature along each index and then, with
        several indices, the mixed derivatives.
        """
        forms = [_axis_forms(knots) for knots in self.knots]
        axes = range(len(forms))

        def along(degrees: dict[int, int]) -> Floats:
            return reduce(_kron, [forms[axis][degrees.get(axis, 0)] for axis in axes])

        curvatures = [along({axis: 2}) for axis in axes]
        if mixed := [along({a: 1, b: 1}) for a in axes for b in range(a)]:
            curvatures.append(np.sum(mixed, axis=0))
        return np.sum([along({axis: 1}) for axis in axes], axis=0), np.array(curvatures)


def _kron(a: Floats, b: Floats) -> Floats:
    """`np.kron` of square matrices, at a fraction of its overhead."""
    return (a[:, None, :, None] * b[:, None, :]).reshape(len(a) * len(b), -1)


def _axis_forms(knots: Floats) -> tuple[Floats, Floats, Floats]:
    """Mean squares of a spline and its first two derivatives, by differences of its control polygon."""
    sites = (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3
    gaps = np.diff(sites)
    span = sites[-1] - sites[0]
    around = (np.r_[gaps, 0] + np.r_[0, gaps]) / 2
    slope = np.diff(np.eye(len(sites)), axis=0) / gaps[:, None]
    bend = np.diff(slope, axis=0) / around[1:-1, None]
    return np.diag(around / span), (slope.T * gaps / span) @ slope, (bend.T * around[1:-1] / span) @ bend


@compiled
def _basis(knots: Floats, z: float, value: Floats, slope: Floats) -> int:
    """Overwrite the four nonzero basis functions at z and their slopes. Return the first one's position."""
    size = len(knots) - 4
    inside = 1.0 if knots[0] < z < knots[size] else 0.0
    z = min(max(z, knots[0]), knots[size])
    i = 3
    for j in range(4, size):
        i += z >= knots[j]
    left1, left2, left3 = z - knots[i], z - knots[i - 1], z - knots[i - 2]
    right1, right2, right3 = knots[i + 1] - z, knots[i + 2] - z, knots[i + 3] - z
    # De Boor's recurrence, unrolled.
    width = knots[i + 1] - knots[i]
    a, b = right1 / (width * (right1 + left2)), left1 / (width * (right2 + left1))
    p = right1 * a / (right1 + left3)
    q = (left2 * a + right2 * b) / (right2 + left2)
    r = left1 * b / (right3 + left1)
    value[0], value[1] = right1 * p, left3 * p + right2 * q
    value[2], value[3] = left2 * q + right3 * r, left1 * r
    scale = 3.0 * inside
    slope[0], slope[1], slope[2], slope[3] = -scale * p, scale * (p - q), scale * (q - r), scale * r
    return i - 3


@compiled
def _expand(
    knots: Floats, coefficients: Floats, indices: Floats, with_basis: bool
) -> tuple[Floats, Floats, Ints, Floats]:
    n, k = indices.shape
    size = knots.shape[1] - 4
    values, gradients = np.empty(n), np.empty((n, k))
    positions = np.empty((n, 4**k if with_basis else 0), np.int64)
    basis = np.empty(positions.shape)
    # Fewer than three indices are the last axes of three, the others having one basis function, 1.
    value = np.ones((3, 4))
    slope = np.zeros((3, 4))
    first = np.zeros(3, np.int64)
    for row in range(n):
        for axis in range(3 - k, 3):
            first[axis] = _basis(knots[axis + k - 3], indices[row, axis + k - 3], value[axis], slope[axis])
        total = along0 = along1 = along2 = 0.0
        entry = 0
        for a in range(4 if k > 2 else 1):
            for b in range(4 if k > 1 else 1):
                start = ((first[0] + a) * size + first[1] + b) * size + first[2]
                outer = value[0, a] * value[1, b]
                line = line_slope = 0.0
                for c in range(4):
                    line += coefficients[start + c] * value[2, c]
                    line_slope += coefficients[start + c] * slope[2, c]
                    if with_basis:
                        positions[row, entry], basis[row, entry] = start + c, outer * value[2, c]
                        entry += 1
                total += outer * line
                along0 += slope[0, a] * value[1, b] * line
                along1 += value[0, a] * slope[1, b] * line
                along2 += outer * line_slope
        values[row], gradients[row, k - 1] = total, along2
        if k > 1:
            gradients[row, k - 2] = along1
        if k > 2:
            gradients[row, 0] = along0
    return values, gradients, positions, basis

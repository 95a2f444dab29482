"""The priors that a term may have: a basis for each kernel, with the charge for its roughness."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features, Settings
from dmmi.additive.prior.axes import RECURRENCE, SampleAxes
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.additive.prior.kernels import (
    GENTLE,
    LEVELS,
    LINEAR,
    ROUGH,
    ROUGHER,
    SILKY,
    SMOOTH,
    VALUES,
    Factors,
    Kernel,
    Marginal,
)
from dmmi.additive.tuning import TUNING, Resolution
from dmmi.losses import weighted_quantile
from dmmi.terms import Term

_INTERACTION_KERNELS = (GENTLE, SMOOTH, ROUGH, ROUGHER)
_ROUGHEST_FIRST = ("rough", "smooth", "linear", "values", "levels")
_FEWEST_KNOTS = 6  # of a curve for each of very many levels
_SMOOTH_FUNCTIONS = 40  # past these, a smooth kernel's variances are negligible


@dataclass(frozen=True, eq=False)
class Prior:
    """One kernel for a term, as a basis on the term's axes."""

    basis: Basis | Indicators
    kernel: Kernel
    charge: float = 0.0
    """For its roughness."""
    has_details: bool = False
    is_isotropic: bool = False


@dataclass(frozen=True)
class Offer:
    """The priors among which a term chooses at one resolution, the plainest first."""

    features: Features
    resolution: int
    axes: tuple[int, ...]
    """Their numbers among the sample's axes."""
    priors: tuple[Prior, ...]
    is_finest: bool


class Catalogue:
    """Makes each term's offers, from what its features are and what the user has said of them."""

    def __init__(self, axes: SampleAxes, settings: Settings) -> None:
        self.axes = axes
        self._settings = settings
        self._factors: dict[tuple[int, Kernel, bool], Factors] = {}
        self._main_priors: dict[tuple[int, Kernel], Prior] = {}
        self.is_wide = len(axes.features) > TUNING.wide_features
        self._curves: dict[int, Term] = {}

    def set_curves(self, curves: Sequence[Term]) -> None:
        """Give the fitted main effects. A feature's interactions are likely to follow its curve."""
        self._curves = {curve.features[0]: curve for curve in curves}
        self._factors = {key: factors for key, factors in self._factors.items() if not key[2]}

    def is_unordered(self, position: int) -> bool:
        """Levels that the user gave a direction count as ordered."""
        is_levels = "levels" in (self.axes.features[position].kind, self._settings.shapes[position])
        is_levels |= bool(self._settings.tied(position))
        return position in self._settings.groupings or (is_levels and not self._settings.monotone[position])

    def has_many_levels(self, position: int) -> bool:
        """Whether each level has its own part in an interaction, as every group has."""
        is_many = len(self.axes.marginal(position).axis.knots) > TUNING.dense_levels[1]
        return position in self._settings.groupings or (is_many and self.is_unordered(position))

    def has_room(self, features: Features) -> bool:
        """Whether an interaction's table is small enough."""
        axes = (self.axes.marginal(position).axis for position in features)
        sizes = (axis.size if axis.is_stepped else _FEWEST_KNOTS + 2 for axis in axes)
        return math.prod(sizes) <= TUNING.level_cells

    def allowed(self, position: int, kernel: Kernel) -> Kernel:
        """The kernel nearest to this one that the feature's kind and `shapes` allow."""
        shape = self._settings.shapes[position]
        axis = self.axes.marginal(position).axis
        if self.is_unordered(position):
            return LEVELS
        if shape == "levels":
            return VALUES
        if shape == "linear" or (len(axis.knots) <= 2 and axis.cycle is None):
            return LINEAR
        if shape == "cyclic" and kernel in (LINEAR, GENTLE):
            return SMOOTH
        return SMOOTH if shape == "smooth" and kernel.is_jagged else kernel

    def may_have_details(self, position: int) -> bool:
        return not self.axes.marginal(position).axis.is_stepped and self.allowed(position, ROUGH) is ROUGH

    def factors(self, number: int, kernel: Kernel, with_curve: bool = False) -> Factors:
        marginal = self.axes.marginals[number]
        kernel = self.allowed(marginal.axis.feature, kernel)
        with_curve = with_curve and kernel is not LINEAR and marginal.axis.feature in self._curves
        key = (number, kernel, with_curve)
        if key not in self._factors:
            self._factors[key] = marginal.factors(kernel, self._shape(marginal) if with_curve else None)
        return self._factors[key]

    def _shape(self, marginal: Marginal) -> Floats:
        curve = self._curves[marginal.axis.feature]
        values = np.interp(marginal.axis.knots, curve.axes[0].knots, curve.on_knots)
        # What a curve does at a few far outliers is no guide to its interactions.
        low, high = (weighted_quantile(values, marginal.share, share) for share in (0.005, 0.995))
        values = values.clip(low - (high - low) / 2, high + (high - low) / 2) if high > low else values
        values -= marginal.share @ values
        return values * np.sqrt(TUNING.curve_weight / (marginal.share @ values**2 or 1.0))

    def offer(self, features: Features, resolution: int = 0) -> Offer:
        if len(features) == 1:
            return self._main(features[0], resolution)
        if self._is_by_level(features):
            return self._by_level(features, resolution)
        return self._interaction(features, resolution, _INTERACTION_KERNELS[:3])

    def finer(self, offer: Offer, kernel: Kernel, unbeaten: Sequence[Prior]) -> Offer:
        """An interaction at the next resolution. It tries its present kernel there, and the next rougher one.

        Where the isotropic kernel or the products have clearly lost to the other, they do not go on.
        """
        if self._is_by_level(offer.features):
            return self._by_level(offer.features, offer.resolution + 1)
        kernels = _INTERACTION_KERNELS[_INTERACTION_KERNELS.index(kernel) :][:2]
        return self._interaction(
            offer.features,
            offer.resolution + 1,
            () if all(prior.is_isotropic for prior in unbeaten) else kernels,
            isotropic=not offer.resolution or any(prior.is_isotropic for prior in unbeaten),
        )

    def _main(self, position: int, resolution: int) -> Offer:
        """A curve is smooth at first. Resolution 1 adds the rough kernels."""
        number = self.axes.main[position]
        marginal = self.axes.marginals[number]
        axis = marginal.axis
        is_many = len(axis.knots) > TUNING.dense_levels[0] and self.is_unordered(position)
        is_free = self.axes.may_have_effect(position)
        if axis.discrete and (
            is_many
            or position in self._settings.groupings
            or (not is_free.all() and self.is_unordered(position))
        ):
            prior = Prior(Indicators((axis,), np.where(is_free, 1.0, 1e-12)), LEVELS)
            return Offer((position,), 0, (number,), (prior,), is_finest=True)
        is_brief = self.is_wide and not resolution and self._settings.shapes[position] != "smooth"
        kernels = [LINEAR, SMOOTH] if is_brief else [LINEAR, SILKY, GENTLE, SMOOTH]
        if resolution or axis.is_stepped:
            kernels += [ROUGH, ROUGHER]
            if np.median(marginal.rows[: axis.missing]) >= RECURRENCE and self.axes.is_on_knots(number):
                kernels.append(VALUES)
        allowed = dict.fromkeys(self.allowed(position, kernel) for kernel in kernels)
        priors = tuple(self._main_prior(number, kernel) for kernel in allowed)
        is_finest = resolution > 0 or not self.may_have_details(position)
        return Offer((position,), resolution, (number,), priors, is_finest)

    def _main_prior(self, number: int, kernel: Kernel) -> Prior:
        """Made once, so that a finer offer can reuse what was diagonalised for it."""
        if (number, kernel) not in self._main_priors:
            marginal = self.axes.marginals[number]
            axis = marginal.axis
            count = axis.size
            if kernel.shape == "smooth":
                count = _SMOOTH_FUNCTIONS // (2 if self._settings.shapes[axis.feature] == "smooth" else 1)
            name = "cyclic" if axis.cycle else "levels" if axis.discrete else kernel.shape
            basis = product_basis([marginal], [self.factors(number, kernel)], count, name)
            basis = self._with_kept_part((axis.feature,), [marginal], basis)
            charge = 0.0 if kernel is VALUES and axis.is_stepped else kernel.charge
            self._main_priors[number, kernel] = Prior(basis, kernel, charge)
        return self._main_priors[number, kernel]

    def _interaction(
        self, features: Features, resolution: int, kernels: Sequence[Kernel], isotropic: bool = False
    ) -> Offer:
        ladder = TUNING.pair_resolutions if len(features) == 2 else TUNING.triple_resolutions
        numbers = self._coarse_axes(features, ladder[resolution])
        marginals = [self.axes.marginals[number] for number in numbers]
        count = ladder[resolution].functions
        is_surface = features in self._settings.surfaces
        priors: dict[tuple[Kernel, ...], Prior] = {}
        is_complete = False
        for kernel in kernels:
            sides = (kernel,) if is_surface else tuple(self.allowed(j, kernel) for j in features)
            size = count
            if is_surface:
                basis = self._surface(numbers, kernel, count)
            else:
                # Each of many levels needs a few functions.
                levels = max(len(m.axis.knots) * self.is_unordered(m.axis.feature) for m in marginals)
                size = max(count if kernel.is_jagged else count // 2, 3 * levels * (resolution + 1))
                factors = [self.factors(number, kernel, with_curve=True) for number in numbers]
                shape = min(sides, key=lambda side: _ROUGHEST_FIRST.index(side.shape)).shape
                basis = product_basis(marginals, factors, size, "levels" if shape == "values" else shape)
            priors[sides] = Prior(self._with_kept_part(features, marginals, basis), kernel)
            is_complete = len(basis) < size
        if isotropic and not is_surface and self._is_map(marginals):
            basis = self._surface(numbers, ROUGHER, count)
            basis = replace(basis.take(np.flatnonzero(basis.index.all(axis=0))), shape="rough")
            priors[()] = Prior(self._with_kept_part(features, marginals, basis), ROUGH, is_isotropic=True)
        is_complete &= numbers == tuple(self.axes.main[position] for position in features)
        is_finest = is_complete or resolution == len(ladder) - 1
        return Offer(features, resolution, numbers, tuple(priors.values()), is_finest)

    def _is_by_level(self, features: Features) -> bool:
        return any(map(self.has_many_levels, features)) and features not in self._settings.surfaces

    def _by_level(self, features: Features, resolution: int) -> Offer:
        """Random slopes and curves. They are not centred, so they shrink towards the other features' term."""
        if not self.has_room(features):
            names = " × ".join(repr(self.axes.features[position].label) for position in features)
            raise ValueError(
                f"The term {names} would have over {TUNING.level_cells:,} values. Group the rare levels."
            )
        levels = [self.axes.marginal(j).axis for j in features if self.has_many_levels(j)]
        others = [position for position in features if not self.has_many_levels(position)]
        n_levels = math.prod(axis.unseen for axis in levels)
        knots = (TUNING.table_cells / n_levels) ** (1 / max(len(others), 1))
        knots = int(np.clip(knots, _FEWEST_KNOTS, TUNING.pair_resolutions[0].knots))
        numbers = {position: self.axes.coarse(position, knots) for position in features}
        axes = tuple(self.axes.marginals[number].axis for number in numbers.values())
        marginals = [self.axes.marginals[numbers[position]] for position in others]
        count = max(
            [TUNING.level_functions[resolution], *(m.axis.missing for m in marginals if m.axis.is_stepped)]
        )
        priors: dict[tuple[Kernel, ...], Prior] = {}
        for kernel in (LINEAR, GENTLE, SMOOTH):
            basis = Indicators(axes, np.ones(n_levels))
            if others:
                factors = [self.factors(numbers[position], kernel, with_curve=True) for position in others]
                inner = product_basis(marginals, factors, count, kernel.shape)
                basis = Indicators(axes, np.tile(inner.variances, n_levels), inner)
            priors.setdefault(tuple(self.allowed(j, kernel) for j in others), Prior(basis, kernel))
        is_finest = len(priors) == 1 or resolution == len(TUNING.level_functions) - 1
        return Offer(features, resolution, tuple(numbers.values()), tuple(priors.values()), is_finest)

    def _is_map(self, marginals: Sequence[Marginal]) -> bool:
        """Whether these are a pair that could be a field over a plane, with blobs and not stripes."""
        is_fine = [m.axis.size >= 12 and self.may_have_details(m.axis.feature) for m in marginals]
        return is_fine == [True, True]

    def _surface(self, numbers: Sequence[int], kernel: Kernel, count: int) -> Basis:
        """Each axis has the constant too, so the main effects are among the products.

        An axis's k-th function has about k half waves, and variances depend only on the combined frequency.
        A product of the axes' kernels would favour stripes along them.
        """
        axes = tuple(self.axes.marginals[number].axis for number in numbers)
        factors, waves = [], []
        for number, axis in zip(numbers, axes, strict=True):
            curves = self.factors(number, SMOOTH).values
            factors.append(np.vstack([np.arange(axis.size) != axis.unseen, curves]))
            most = 1 if self.is_unordered(axis.feature) else np.inf
            waves.append(np.minimum(np.arange(len(curves) + 1), most))
        variances = (1 + np.add.outer(waves[0] ** 2, waves[1] ** 2)) ** (-kernel.decay / 2)
        chosen = np.argsort(-variances, axis=None, kind="stable")[1 : count + 1]
        index = np.array(np.unravel_index(chosen, variances.shape))
        shares = variances.flat[chosen] / variances.flat[chosen].sum()
        return Basis(axes, tuple(factors), index, shares, "surface").take(np.arange(len(shares)))

    def _coarse_axes(self, features: Features, resolution: Resolution) -> tuple[int, ...]:
        """Features with few values leave their share of the cells to the others."""
        cells = float(resolution.knots) ** len(features)
        numbers = {}
        by_size = sorted(features, key=lambda position: self.axes.marginal(position).axis.size)
        for done, position in enumerate(by_size):
            share = int(cells ** (1 / (len(features) - done)) + 1e-9)
            numbers[position] = self.axes.coarse(
                position, np.clip(share, resolution.knots, 3 * resolution.knots)
            )
            cells /= max(2, len(self.axes.marginals[numbers[position]].axis.knots))
        return tuple(numbers[position] for position in features)

    def _with_kept_part(self, features: Features, marginals: Sequence[Marginal], basis: Basis) -> Basis:
        """A kept term's line, or its few levels, are not shrunk."""
        if features not in self._settings.keep or features in self._settings.surfaces:
            return basis
        free = [self._free_functions(marginal) for marginal in marginals]
        if not all(map(len, free)):
            return basis
        if all(len(f) >= len(factors) for f, factors in zip(free, basis.factors, strict=True)):
            basis = basis.take(np.arange(0))  # nothing is left to shrink
        return basis.with_fixed(free, TUNING.flat_ratio)

    def _free_functions(self, marginal: Marginal) -> Floats:
        axis = marginal.axis
        if axis.is_stepped and len(axis.knots) <= TUNING.kept_levels:
            return marginal.factors(LEVELS).values
        if axis.cycle or self.is_unordered(axis.feature):
            return np.empty((0, axis.size))
        return marginal.factors(LINEAR).values


def product_basis(marginals: Sequence[Marginal], factors: Sequence[Factors], count: int, shape: str) -> Basis:
    """The `count` leading eigenfunctions of the product of the axes' kernels."""
    variances = reduce(np.multiply.outer, [side.variances for side in factors])
    if len(factors) > 1:  # an interaction shows at large values, so their bound on the variance is lifted
        variances = variances / (variances.sum() or 1.0)
    # In single precision, so that rounding does not decide between equal variances.
    chosen = np.argsort(-variances.astype(np.float32), axis=None, kind="stable")[:count]
    index = np.array(np.unravel_index(chosen, variances.shape))
    values = tuple(side.values[: row.max(initial=0) + 1] for side, row in zip(factors, index, strict=True))
    return Basis(tuple(marginal.axis for marginal in marginals), values, index, variances.flat[chosen], shape)

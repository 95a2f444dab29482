"""The priors that a term may have: a basis for each kernel, with the charge for its roughness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features, Settings
from dmmi.additive.prior.axes import SampleAxes
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.additive.prior.kernels import Factors, Marginal
from dmmi.additive.tuning import TUNING, Resolution
from dmmi.losses import weighted_quantile
from dmmi.terms import Term

_SHAPE_NAMES = {"silky": "smooth", "gentle": "smooth", "rougher": "rough"}
_INTERACTION_KERNELS = ("gentle", "smooth", "rough", "rougher")
_SMOOTH_KERNELS = ("silky", "gentle", "smooth")
# By kernel: the power of the frequency by which a surface's variances fall. 4 is the thin-plate spline's.
_SURFACE_DECAY = {"gentle": 6.0, "smooth": 5.0, "rough": 4.0, "rougher": 3.0}
_SMOOTH_FUNCTIONS = 40


@dataclass(frozen=True, eq=False)
class Prior:
    """One kernel for a term."""

    basis: Basis | Indicators
    kernel: str
    charge: float = 0.0
    """For its roughness."""
    has_details: bool = False
    is_isotropic: bool = False


@dataclass(frozen=True)
class Offer:
    """A term at one resolution, before any fit."""

    features: Features
    resolution: int
    axes: tuple[int, ...]
    """Their numbers among the sample's axes."""
    priors: tuple[Prior, ...]
    is_finest: bool


class Catalogue:
    def __init__(self, axes: SampleAxes, settings: Settings) -> None:
        self._axes, self._settings = axes, settings
        self._factors: dict[tuple[int, str, bool], Factors] = {}
        self._main_priors: dict[tuple[int, str], Prior] = {}
        self.is_wide = len(axes.features) > TUNING.wide_features
        self.curves: dict[int, Term] = {}
        """Fitted main effects. A feature's interactions are likely to follow its own shape."""

    def set_curves(self, curves: Sequence[Term]) -> None:
        self.curves = {curve.features[0]: curve for curve in curves}
        self._factors = {key: factors for key, factors in self._factors.items() if not key[2]}

    def is_unordered(self, position: int) -> bool:
        """Levels that the user gave a direction count as ordered."""
        is_levels = (
            self._axes.features[position].kind == "levels" or self._settings.shapes[position] == "levels"
        )
        return position in self._settings.random or (is_levels and not self._settings.monotone[position])

    def allowed(self, position: int, kernel: str) -> str:
        """The kernel nearest to this one that the feature's kind and `shapes` allow."""
        shape, axis = self._settings.shapes[position], self._axes.marginal(position).axis
        if self.is_unordered(position):
            return "levels"
        if shape == "levels":
            return "values"
        if shape == "linear" or (len(axis.knots) <= 2 and axis.cycle is None):
            return "linear"
        if shape == "cyclic" and kernel in ("linear", "gentle"):
            return "smooth"
        return "smooth" if shape == "smooth" and kernel not in ("linear", *_SMOOTH_KERNELS) else kernel

    def factors(self, number: int, kernel: str, own_shape: bool = False) -> Factors:
        marginal = self._axes.marginals[number]
        kernel = self.allowed(marginal.axis.feature, kernel)
        own_shape = own_shape and kernel != "linear" and marginal.axis.feature in self.curves
        key = (number, kernel, own_shape)
        if key not in self._factors:
            self._factors[key] = marginal.factors(kernel, self._shape(marginal) if own_shape else None)
        return self._factors[key]

    def _shape(self, marginal: Marginal) -> Floats:
        curve = self.curves[marginal.axis.feature]
        values = np.interp(marginal.axis.knots, curve.axes[0].knots, curve.on_knots)
        # What a curve does at a few far outliers is no guide to its interactions.
        low, high = (weighted_quantile(values, marginal.share, share) for share in (0.005, 0.995))
        values = values.clip(low - (high - low) / 2, high + (high - low) / 2) if high > low else values
        values -= marginal.share @ values
        return values * np.sqrt(TUNING.own_shape / (marginal.share @ values**2 or 1.0))

    def offer(self, features: Features, resolution: int = 0) -> Offer:
        if len(features) == 1:
            return self._main(features[0], resolution)
        return self._interaction(features, resolution, _INTERACTION_KERNELS[:3])

    def finer(self, offer: Offer, kernel: str | None, unbeaten: Sequence[Prior]) -> Offer:
        """An interaction at the next resolution. It tries its present kernel there, and the next rougher one.

        Where the isotropic kernel or the products have clearly lost to the other, they do not go on.
        """
        if kernel is None:
            return self.offer(offer.features, offer.resolution + 1)
        kernels = _INTERACTION_KERNELS[_INTERACTION_KERNELS.index(kernel) :][:2]
        return self._interaction(
            offer.features,
            offer.resolution + 1,
            () if all(prior.is_isotropic for prior in unbeaten) else kernels,
            isotropic=not offer.resolution or any(prior.is_isotropic for prior in unbeaten),
        )

    def _main(self, position: int, resolution: int) -> Offer:
        """A curve is smooth at first. Resolution 1 adds the rough kernels."""
        number, marginal = self._axes.main[position], self._axes.marginal(position)
        axis = marginal.axis
        is_many = len(axis.knots) > TUNING.dense_levels and self.is_unordered(position)
        if axis.discrete and (is_many or position in self._settings.random):
            return Offer(
                (position,),
                0,
                (number,),
                (Prior(Indicators((axis,), np.ones(axis.unseen)), "levels"),),
                True,
            )
        charges = {"linear": 0.0, "silky": 0.0, "gentle": 0.0, "smooth": 0.0}
        if self.is_wide and not resolution and self._settings.shapes[position] != "smooth":
            del charges["silky"], charges["gentle"]
        if resolution or axis.discrete:
            charges |= {"rough": TUNING.rough_charge, "rougher": TUNING.rough_charge}
            if np.median(marginal.rows[: axis.missing]) >= 3 and self._axes.is_on_knots(number):
                charges["values"] = 0.0 if axis.discrete else TUNING.values_charge
        kernels = dict.fromkeys(self.allowed(position, kernel) for kernel in charges)
        priors = {kernel: self._main_prior(number, kernel, charges.get(kernel, 0.0)) for kernel in kernels}
        is_finest = resolution > 0 or axis.discrete or self.allowed(position, "rough") != "rough"
        return Offer((position,), resolution, (number,), tuple(priors.values()), is_finest)

    def _main_prior(self, number: int, kernel: str, charge: float) -> Prior:
        """Made once, so that a finer offer can reuse what was diagonalised for it."""
        if (number, kernel) not in self._main_priors:
            marginal = self._axes.marginals[number]
            axis, count = marginal.axis, marginal.axis.size
            if kernel in _SMOOTH_KERNELS:
                count = _SMOOTH_FUNCTIONS // (2 if self._settings.shapes[axis.feature] == "smooth" else 1)
            name = "cyclic" if axis.cycle else "levels" if axis.discrete else _SHAPE_NAMES.get(kernel, kernel)
            basis = product_basis([marginal], [self.factors(number, kernel)], count, name)
            basis = self._with_kept_part((axis.feature,), [marginal], basis)
            self._main_priors[number, kernel] = Prior(basis, kernel, charge)
        return self._main_priors[number, kernel]

    def may_have_details(self, position: int) -> bool:
        axis = self._axes.marginal(position).axis
        return not axis.discrete and self.allowed(position, "rough") == "rough"

    def _interaction(
        self, features: Features, resolution: int, kernels: Sequence[str], isotropic: bool = False
    ) -> Offer:
        ladder = TUNING.pair_resolutions if len(features) == 2 else TUNING.triple_resolutions
        numbers = self._coarse_axes(features, ladder[resolution])
        marginals, count = [self._axes.marginals[number] for number in numbers], ladder[resolution].functions
        priors: dict[tuple[str, ...], Prior] = {}
        is_complete = False
        for kernel in kernels:
            own, size = tuple(self.allowed(position, kernel) for position in features), count
            if features in self._settings.surfaces:
                own, basis = (kernel,), self._surface(numbers, kernel, count)
            else:
                # Each of many levels needs a few functions of its own.
                levels = max(len(m.axis.knots) * self.is_unordered(m.axis.feature) for m in marginals)
                size = max(count // 2 if kernel in _SMOOTH_KERNELS else count, 3 * levels * (resolution + 1))
                factors = [self.factors(number, kernel, own_shape=True) for number in numbers]
                basis = product_basis(marginals, factors, size, _interaction_name(own))
            priors[own] = Prior(self._with_kept_part(features, marginals, basis), kernel)
            is_complete = len(basis) < size
        if (
            isotropic
            and len(features) == 2
            and features not in self._settings.surfaces
            and self._is_map(marginals)
        ):
            basis = self._surface(numbers, "rougher", count)
            basis = replace(basis.take(np.flatnonzero(basis.index.all(axis=0))), shape="rough")
            basis = self._with_kept_part(features, marginals, basis)
            priors[("isotropic",)] = Prior(basis, "rough", is_isotropic=True)
        is_complete &= numbers == tuple(self._axes.main[position] for position in features)
        is_finest = is_complete or resolution == len(ladder) - 1
        return Offer(features, resolution, numbers, tuple(priors.values()), is_finest)

    def _is_map(self, marginals: Sequence[Marginal]) -> bool:
        """Whether a pair could be a field over a plane, with blobs and not stripes."""
        return all(m.axis.size >= 12 and self.may_have_details(m.axis.feature) for m in marginals)

    def _surface(self, numbers: Sequence[int], kernel: str, count: int) -> Basis:
        """Each axis has the constant too, so the main effects are among the products.

        An axis's k-th function has about k half waves, and variances depend only on the combined frequency.
        A product of the axes' own kernels would favour stripes along them.
        """
        axes = tuple(self._axes.marginals[number].axis for number in numbers)
        factors, waves = [], []
        for number, axis in zip(numbers, axes, strict=True):
            own = self.factors(number, "smooth").values
            factors.append(np.vstack([np.arange(axis.size) != axis.unseen, own]))
            waves.append(
                np.minimum(np.arange(len(own) + 1), 1 if self.is_unordered(axis.feature) else np.inf)
            )
        variances = (1 + np.add.outer(waves[0] ** 2, waves[1] ** 2)) ** (-_SURFACE_DECAY[kernel] / 2)
        chosen = np.argsort(-variances, axis=None, kind="stable")[1 : count + 1]
        index = np.array(np.unravel_index(chosen, variances.shape))
        basis = Basis(
            axes, tuple(factors), index, variances.flat[chosen] / variances.flat[chosen].sum(), "surface"
        )
        return basis.take(np.arange(len(basis)))

    def _coarse_axes(self, features: Features, resolution: Resolution) -> tuple[int, ...]:
        """Features with few values leave their share of the cells to the others."""
        cells, numbers = float(resolution.knots) ** len(features), {}
        by_size = sorted(features, key=lambda position: self._axes.marginal(position).axis.size)
        for done, position in enumerate(by_size):
            count = np.clip(
                cells ** (1 / (len(features) - done)) + 1e-9, resolution.knots, 3 * resolution.knots
            )
            numbers[position] = self._axes.coarse(position, int(count))
            cells /= max(2, len(self._axes.marginals[numbers[position]].axis.knots))
        return tuple(numbers[position] for position in features)

    def _with_kept_part(self, features: Features, marginals: Sequence[Marginal], basis: Basis) -> Basis:
        """A kept term's line, or its few levels, are not shrunk."""
        if features not in self._settings.keep:
            return basis
        free = [self._free_functions(marginal) for marginal in marginals]
        index = np.indices([len(functions) for functions in free]).reshape(len(free), -1)
        if features in self._settings.surfaces or not index.size:
            return basis
        if all(len(f) >= len(factors) for f, factors in zip(free, basis.factors, strict=True)):
            basis = basis.take(np.arange(0))  # nothing is left to shrink
        return with_fixed(basis, free, index, np.full(index.shape[1], TUNING.flat_ratio))

    def _free_functions(self, marginal: Marginal) -> Floats:
        axis = marginal.axis
        if axis.discrete and len(axis.knots) <= TUNING.kept_levels:
            return marginal.factors("levels").values
        if axis.cycle or self.is_unordered(axis.feature):
            return np.empty((0, axis.size))
        return marginal.factors("linear").values


def product_basis(marginals: Sequence[Marginal], factors: Sequence[Factors], count: int, shape: str) -> Basis:
    """The `count` leading eigenfunctions of the product of the axes' kernels."""
    variances = reduce(np.multiply.outer, [own.variances for own in factors])
    # In single precision, so that rounding does not decide between equal variances.
    chosen = np.argsort(-variances.astype(np.float32), axis=None, kind="stable")[:count]
    index = np.array(np.unravel_index(chosen, variances.shape))
    values = tuple(own.values[: row.max(initial=0) + 1] for own, row in zip(factors, index, strict=True))
    return Basis(tuple(marginal.axis for marginal in marginals), values, index, variances.flat[chosen], shape)


def with_fixed(basis: Basis, factors: Sequence[Floats], index: np.ndarray, ratios: Floats) -> Basis:
    """The basis after some more functions, whose variances do not follow the term's."""
    shift = np.array([[len(own)] for own in factors])
    return replace(
        basis,
        factors=tuple(np.vstack(both) for both in zip(factors, basis.factors, strict=True)),
        index=np.hstack([index, basis.index + shift]),
        variances=np.concatenate([ratios, basis.variances]),
        n_fixed=basis.n_fixed + len(ratios),
    )


def _interaction_name(kernels: Sequence[str]) -> str:
    for name in ("rough", "smooth", "linear"):
        if any(_SHAPE_NAMES.get(kernel, kernel) == name for kernel in kernels):
            return name
    return "levels"

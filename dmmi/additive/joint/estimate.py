"""The model while it is being fitted, in the fit's own units."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.special import expit

from dmmi._records import record
from dmmi._types import Floats
from dmmi.additive._settings import Features, Role
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.additive.prior.charges import discount_charge
from dmmi.additive.tuning import TUNING
from dmmi.losses import Loss
from dmmi.terms import Axis, Term, TermSum


@record("additive.component")
class Component:
    """A term of the model that is being fitted: its basis, its variance and its coefficients."""

    basis: Basis | Indicators
    ratio: float
    """Its prior variance over the dispersion."""
    coef: Floats
    """(outputs, functions)."""
    role: Role = "ordinary"
    kernel_charge: float = 0.0
    discount: float = 1.0
    """How many rows count as one for this term, where rows are not independent."""
    dof: float = np.inf
    evidence: float = np.nan
    """Both as the search found them, with the other terms held still. The kernel's charge is paid."""
    kernel_doubt: float = 0.0
    """The term's expected squared error from having taken the wrong kernel, in squared standard errors."""
    whole_basis: Basis | Indicators | None = None
    """Where a direction has left the term only some of its functions: all of them, for its band."""
    dilution: float = 1.0
    """What random intercepts multiply its variance by. It is large for a trait of the groups."""

    @property
    def design_effect(self) -> float:
        """One of its squared standard errors, over that of independent rows."""
        return self.discount * self.dilution

    @property
    def features(self) -> Features:
        return tuple(axis.feature for axis in self.basis.axes)

    @property
    def may_be_minor(self) -> bool:
        """Whether this is a main effect with one variance and not very many levels, which need not stay."""
        is_plain = isinstance(self.basis, Basis) and len(self.features) == 1 and not self.basis.n_fixed
        return is_plain and self.role in ("ordinary", "minor")

    @property
    def precisions(self) -> Floats:
        """Each coefficient's prior precision, times the dispersion."""
        return 1 / self.basis.prior_variances(self.ratio)

    @cached_property
    def values(self) -> Floats:
        """(outputs, cells)."""
        return self.basis.values(self.coef)

    def with_ratios_times(self, factor: float) -> "Component":
        """Those of its fixed functions too."""
        basis = self.basis
        variances = basis.variances * np.where(np.arange(len(basis)) < basis.n_fixed, factor, 1.0)
        return replace(self, basis=replace(basis, variances=variances), ratio=self.ratio * factor)

    def omission(self, margin: float) -> float:
        """What the term adds to `Estimate.omitted` if it is left out, with this margin over its charge."""
        evidence = max(self.evidence - max(margin, 0.0), 0.0)  # it is left out only at its charge or under
        margin += discount_charge(self.design_effect)  # which is caution, and makes the term no less likely
        if margin < -TUNING.slack:
            return 0.0
        # About its fit and its variance. Few groups can hide a large effect, whatever its fit.
        size = 2 * (evidence + max(self.dof, 1 - 1 / self.dilution))
        return float(expit(min(margin, 0.0)) * size * self.design_effect)

    def take(self, functions: np.ndarray) -> "Component":
        assert isinstance(self.basis, Basis)
        return replace(self, basis=self.basis.take(functions), coef=self.coef[:, functions])


@record("additive.blur")
class Blur:
    """The posterior of each group's intercept around its mean, on a few nodes. Arrays are (nodes, groups)."""

    axis: Axis
    offsets: Floats
    chances: Floats

    @property
    def variances(self) -> Floats:
        return np.sum(self.chances * self.offsets**2, axis=0)

    def mean(self, function: Callable[[Floats], Any], X: Floats, eta: Floats) -> Floats:
        """Of a function of the rows' predictions."""
        group = self.axis.places(X[:, self.axis.feature]).astype(np.int64)
        nodes = zip(self.offsets, self.chances, strict=True)
        return reduce(np.add, (chance[group] * function(eta + offset[group]) for offset, chance in nodes))


@record("additive.estimate")
class Estimate:
    """A whole model while it is being fitted. Its coefficients lie in one vector for each output."""

    loss: Loss
    intercept: Floats
    """(outputs,)."""
    components: tuple[Component, ...]
    dispersion: float
    omitted: float = 0.0
    """The expected sum of squares of the terms that were left out, in squared standard errors."""
    discount: float = 1.0
    """The intercept's."""
    blur: Blur | None = None
    """Where a grouping is integrated out, each row's loss is averaged over this."""

    @cached_property
    def coef(self) -> Floats:
        """(outputs, 1 + all functions): the intercept, then each component's coefficients."""
        return np.hstack([self.intercept[:, None], *(component.coef for component in self.components)])

    @cached_property
    def spans(self) -> list[slice]:
        """Each component's columns of `coef`."""
        ends = np.cumsum([1, *(len(component.basis) for component in self.components)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def precisions(self) -> Floats:
        # The classes' intercepts could all move together, so they need a little of a prior.
        intercept = 1e-4 if len(self.intercept) > 1 else 1e-10
        return np.concatenate([[intercept], *(component.precisions for component in self.components)])

    @property
    def terms(self) -> list[tuple[Component, slice]]:
        return list(zip(self.components, self.spans, strict=True))

    @cached_property
    def sums(self) -> list[TermSum]:
        """One for each output."""
        axes = [component.basis.axes for component in self.components]
        shapes = [[axis.size for axis in sides] for sides in axes]
        sums = []
        for output, intercept in enumerate(self.intercept.tolist()):
            tables = map(np.reshape, (component.values[output] for component in self.components), shapes)
            sums.append(TermSum(intercept, tuple(map(Term, axes, tables))))
        return sums

    @property
    def major(self) -> list[Features]:
        """The terms that are not minor."""
        return [component.features for component in self.components if component.role != "minor"]

    def variance_of(self, groupings: Collection[int]) -> float:
        """Of the sum of a row's random intercepts in these columns."""
        random = (c for c in self.components if c.role == "random" and c.features[0] in groupings)
        return self.dispersion * sum(component.ratio * component.discount for component in random)

    def with_coef(self, coef: Floats) -> "Estimate":
        parts = (replace(component, coef=coef[:, span]) for component, span in self.terms)
        return replace(self, intercept=coef[:, 0], components=tuple(parts))

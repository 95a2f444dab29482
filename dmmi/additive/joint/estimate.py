"""The model while it is being fitted, in the fit's own units."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.losses import Loss


@record("additive.component")
class Component:
    """One term, with its kernel chosen."""

    basis: Basis | Indicators
    ratio: float
    """Its prior variance over the dispersion."""
    coef: Floats
    """(outputs, functions)."""
    kernel_charge: float = 0.0
    is_kept: bool = False
    discount: float = 1.0
    """How many rows count as one for this term, where rows are not independent."""
    dof: float = np.inf
    """As backfitting found them, with the other terms held still."""

    @property
    def features(self) -> Features:
        return tuple(axis.feature for axis in self.basis.axes)

    @property
    def precisions(self) -> Floats:
        """Each coefficient's prior precision, times the dispersion."""
        return 1 / self.basis.prior_variances(self.ratio)

    @cached_property
    def values(self) -> Floats:
        """(outputs, cells)."""
        return self.basis.values(self.coef)

    def take(self, functions: np.ndarray) -> "Component":
        assert isinstance(self.basis, Basis)
        return replace(self, basis=self.basis.take(functions), coef=self.coef[:, functions])


@record("additive.estimate")
class Estimate:
    loss: Loss
    intercept: Floats
    """(outputs,)."""
    components: tuple[Component, ...]
    dispersion: float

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

    def with_coef(self, coef: Floats) -> "Estimate":
        parts = (replace(c, coef=coef[:, span]) for c, span in zip(self.components, self.spans, strict=True))
        return replace(self, intercept=coef[:, 0], components=tuple(parts))

"""Counts that are too exact for chance. The fit is that of one copy, and they only narrow its bands."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.mode import Mode
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.additive.rows.observed import dispersion_sums
from dmmi.additive.rows.problem import Problem


def with_declared_copies(model: AdditiveModel, mode: Mode, problem: Problem) -> AdditiveModel:
    """With the dispersion that the counts give, on the degrees of freedom of the distinct rows."""
    table = problem.table
    estimate = mode.point.estimate
    is_rate = estimate.loss.dispersion == "at least one" and table.claim_size(problem.chunk)
    if table.declared_copies == 1 or is_rate:  # a rate's weights are exposures, whatever their type
        return model
    dispersion = problem.units.weight_factor
    if estimate.loss.dispersion != "one":
        sums = mode.point.rows.sum(_sums_as_counts, problem.units.weight_factor)
        dispersion = problem.units.dispersion(estimate.loss, sums, mode.precision.dof.sum())
    share = dispersion / table.declared_copies / estimate.dispersion
    model = replace(model, dispersion=model.dispersion * share)
    if problem.settings.groupings:  # copies add no groups
        return model
    # Nor do they tell more of a level that they lack.
    terms = tuple(
        term and replace(term, unseen_variance=term.unseen_variance / share) for term in model.posterior.terms
    )
    scale = float(model.posterior.scale * np.sqrt(share))
    return replace(model, posterior=replace(model.posterior, terms=terms, scale=scale))


def _sums_as_counts(chunk: Linearised, weight_factor: float) -> Floats:
    weight = chunk.rows.weight
    return dispersion_sums(weight, weight / weight_factor, chunk.gradient, chunk.curvature)

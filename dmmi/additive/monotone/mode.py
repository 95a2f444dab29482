"""The posterior mode under `monotone`: each Newton step is projected onto the constraints."""

from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Component
from dmmi.additive.joint.mode import Mode, Point
from dmmi.additive.monotone.inequalities import LinearTerm
from dmmi.additive.monotone.posterior import restrained
from dmmi.additive.monotone.program import constrained_mode
from dmmi.additive.prior.basis import Basis


def _is_constrained(component: Component, directions: Ints) -> bool:
    """Levels that each have a curve are too many for the program. `held_by_level` sees to them later."""
    is_dense = isinstance(component.basis, Basis)
    return is_dense and any(
        feature < len(directions) and directions[feature] for feature in component.features
    )


def constrain(mode: Mode, directions: Ints) -> Mode:
    """From the free mode to the constrained one."""
    if not directions.any():
        return mode
    joint = mode.joint
    estimate = mode.point.estimate
    curvature = mode.precision.curvature
    # The program is dense, so a constrained term keeps only its joint functions.
    kept = np.ones(len(mode.precision.prior), dtype=bool)
    components = []
    for component, span in estimate.terms:
        if _is_constrained(component, directions):
            kept[span] = np.isin(np.arange(span.start, span.stop), curvature.joint)
            component = replace(component.take(np.flatnonzero(kept[span])), whole_basis=component.basis)
        components.append(component)
    estimate = replace(estimate, components=tuple(components))
    precision = Precision(curvature.take(kept), estimate.precisions)
    terms = []
    for component, span in estimate.terms:
        if _is_constrained(component, directions):
            assert isinstance(component.basis, Basis)
            columns = precision.curvature.joint_rows(span)
            terms.append(LinearTerm(component.basis, columns))
    solved: list[bool] = []
    step = partial(_projected_step, precision, terms, directions, solved)
    point = joint.at(estimate)
    point = joint.at(estimate.with_coef(estimate.coef + step(point)))
    is_exact = estimate.loss.is_quadratic and len(precision.curvature.joint) == len(precision.prior)
    is_exact &= joint.sketch is None
    point, converged = (
        (point, True) if is_exact else joint.mode(point, precision, max(mode.tolerance, 1e-4), step)
    )
    free = (point.estimate.coef + precision.solve(point.descent))[0, precision.curvature.joint]
    precision = restrained(precision, free, estimate.dispersion, terms, directions)
    point = joint.with_dispersion(point, precision)
    # What a direction keeps the model from fitting is noise to it, and weakens all evidence.
    evidence = mode.evidence * min(1.0, estimate.dispersion / point.estimate.dispersion)
    return replace(
        mode, point=point, precision=precision, evidence=evidence, converged=converged and solved[-1]
    )


def _projected_step(
    precision: Precision, terms: list[LinearTerm], directions: Ints, solved: list[bool], point: Point
) -> Floats:
    step = precision.solve(point.descent)
    free = (point.estimate.coef + step)[0, precision.curvature.joint]
    constrained, converged = constrained_mode(precision.matrix, free, terms, directions)
    solved.append(converged)
    return precision.moved(step, constrained - free)

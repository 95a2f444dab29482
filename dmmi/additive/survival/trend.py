"""The baseline's *trend*: Weibull's hazard, a power of time, towards which its curve is shrunk.

A power of the times only changes that power. So their skew leaves next to nothing more for the curve to do,
even where the hazard starts at infinity. In the fit the trend is an offset, and afterwards it joins the term.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from dmmi._types import Floats
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.additive.survival.cells import middles
from dmmi.terms import Axis, Term, TermSum

_POWERS = (0.05, 10.0)
_CAUTION = 0.5  # the precision of a prior on the log of the power, for a handful of events


def fit_trend(position: int, edges: Floats, events: Floats, exposure: Floats) -> Term:
    """The log of Weibull's mean hazard in each cell, at the likeliest power, less a constant."""
    scaled = edges / edges[-1]

    def log_hazards(log_power: float) -> Floats:
        return np.log(np.diff(scaled ** np.exp(log_power)).clip(1e-300) / np.diff(scaled).clip(1e-300))

    def misfit(log_power: float) -> float:
        logs = log_hazards(log_power)
        return (
            events.sum() * logsumexp(logs, b=exposure.clip(0)) - events @ logs + _CAUTION * log_power**2 / 2
        )

    logs = log_hazards(minimize_scalar(misfit, bounds=np.log(_POWERS), options={"xatol": 1e-7}).x)
    return Term((Axis(position, middles(edges)),), np.r_[logs - np.average(logs, weights=events), 0.0, 0.0])


def with_trend(model: AdditiveModel, trend: Term) -> AdditiveModel:
    """The model that needs no such offset."""
    number = model.terms.index(trend.features)
    terms, masses, notes = list(model.sums[0].terms), list(model.masses), list(model.notes)
    (fitted,) = terms[number].axes
    axis = replace(fitted, knots=np.union1d(fitted.knots, trend.axes[0].knots))
    mass: Any = np.zeros(axis.size, np.float32)
    mass[axis.knots.searchsorted(fitted.knots)] = masses[number][: fitted.missing]
    values = terms[number].on([axis]).values + trend.on([axis]).values
    mean = float(mass @ values)
    values[: axis.missing] -= mean
    terms[number] = replace(terms[number], axes=(axis,), values=values)
    masses[number] = mass
    shape = notes[number].shape.replace("linear", "smooth")
    notes[number] = replace(notes[number], shape=shape, dof=notes[number].dof + 1)
    importances = model.term_importances.copy()
    importances[number] = np.sqrt(mass @ values**2)
    sums = (TermSum(model.sums[0].intercept + mean, tuple(terms)),)
    edited = replace(model, sums=sums, masses=tuple(masses), notes=tuple(notes), term_importances=importances)
    return edited.strongest_first()

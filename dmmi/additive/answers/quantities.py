"""What a question asks of each row, its prediction or its slope, and how that depends on the terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmmi._precision import beside_special, without_special
from dmmi._types import Floats
from dmmi.additive.answers.gradients import Reading
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.terms import Axis

_NUDGE = 1e-4  # on the link's scale, for the response's second derivative


@dataclass(frozen=True)
class Linear:
    """A quantity to first order in the model's error. Derivatives are (rows, values, outputs)."""

    value: Floats
    """(rows, values): one, or one for each class. NaN where a row has none."""
    by_link: Floats
    """The derivative in the row's own prediction on the link's scale."""
    link_errors: Floats
    """As from `Loss.link_errors`."""
    elsewhere: Sequence[Reading] = ()
    """The terms that it reads at other places, with derivatives as their amounts."""


@dataclass(frozen=True)
class Prediction:
    model: AdditiveModel
    on_link: bool

    def link(self, X: Floats, offset: Floats | None) -> Floats:
        return self.model.predict_link(X) + (0.0 if offset is None else offset)

    def derivative(self, eta: Floats) -> Floats:
        if not self.on_link:
            return self.model.loss.mean_derivative(eta)
        outputs = len(self.model.sums)
        return np.broadcast_to(np.eye(outputs), (len(eta), outputs, outputs))

    def link_errors(self, eta: Floats) -> Floats:
        return self.model.loss.link_errors(eta) * (not self.on_link)

    def __call__(self, X: Floats, offset: Floats | None) -> Linear:
        eta = self.link(X, offset)
        value = eta if self.on_link else self.model.loss.mean(eta)
        return Linear(value.reshape(len(X), -1), self.derivative(eta), self.link_errors(eta))


@dataclass(frozen=True)
class Slope(Prediction):
    """The derivative in one feature, times `per`."""

    feature: int
    per: float
    special: tuple[float, ...]

    def __call__(self, X: Floats, offset: Floats | None) -> Linear:
        model = self.model
        eta = self.link(X, offset)
        derivative = self.derivative(eta)
        rate = np.zeros((len(X), len(model.sums)))
        x = without_special(X[:, self.feature], self.special)
        readings = []
        for number, features in enumerate(model.terms):
            if self.feature in features:
                side = features.index(self.feature)
                low, high = X[:, features], X[:, features]
                axis = model.sums[0].terms[number].axes[side]
                low[:, side], high[:, side] = beside_special(np.array(_window(axis, x)), self.special)
                width = high[:, side] - low[:, side]
                factor = np.divide(self.per, width, out=np.zeros(len(X)), where=width > 0)[:, None]
                rise = model.term_values(number, high) - model.term_values(number, low)
                rate += factor * rise.reshape(rate.shape)
                amounts = derivative * factor[:, None]
                readings += [Reading(number, high, amounts), Reading(number, low, -amounts)]
        value = np.einsum("rvo,ro->rv", derivative, rate)
        if model.loss.bounds and not self.on_link:
            value[model.loss.mean(eta) != model.loss.unlinked_values(eta)] = 0.0
        value[np.isnan(x)] = np.nan
        # The link's error moves the response's derivative too.
        size = np.abs(rate).max(axis=1, keepdims=True)
        nudge = (_NUDGE * rate / np.where(size > 0, size, 1.0)).reshape(eta.shape)
        bend = (self.derivative(eta + nudge) - self.derivative(eta - nudge)) * (size[:, None] / 2 / _NUDGE)
        errors = (self.link_errors(eta + nudge) - self.link_errors(eta - nudge)) * (size.T / 2 / _NUDGE)
        return Linear(value, bend, errors, readings)


def _window(axis: Axis, x: Floats) -> tuple[Floats, Floats]:
    """Two values around each x, between which a term's mean slope is continuous in x.

    The window is as wide as the segments around it, so in the middle of one it is that segment.
    """
    knots = axis.knots
    if len(knots) < 2:
        return x, x
    halves = np.diff(knots) / 2
    if axis.cycle:
        reach = np.interp(axis.cycle.wrap(x), knots[:-1] + halves, halves, period=axis.cycle.period)
        return x - reach, x + reach
    reach = np.interp(x, knots[:-1] + halves, halves)
    # It stays on x's side of each end, past which a term is flat or straight.
    ends = np.concatenate([[-np.inf], knots[[0, -1]], [np.inf]])
    stretch = (x >= knots[0]).astype(np.intp) + (x > knots[-1])
    return np.maximum(x - reach, ends[stretch]), np.minimum(x + reach, ends[stretch + 1])

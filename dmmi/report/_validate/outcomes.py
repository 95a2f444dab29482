"""What each row observed, and what the model and any rival expected of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from dmmi._types import Floats
from dmmi.data import WideChunk
from dmmi.losses import Loss, Softmax

_EPSILON = float(np.finfo(np.float64).eps)  # to which scikit-learn's log loss clips too
_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "log": np.log,
    "logit": lambda share: logit(share.clip(_EPSILON, 1 - _EPSILON)),
}
_KEY_BITS = 40


@dataclass(frozen=True)
class Forecast:
    """One model's predictions."""

    eta: Floats
    """As the loss takes it. A rival's is as `loss.unlinked` does."""
    mean: Floats
    """(rows, outputs)."""
    rate: Floats
    """(rows, outputs): the mean for one unit of exposure, by which rows are ranked."""


@dataclass(frozen=True)
class Outcomes:
    observed: Floats
    """(rows, outputs): y, or whether the row is of each class."""
    exposure: Floats
    """The weight, times any exposure that the offset stands for."""
    forecasts: list[Forecast]
    """The model's, and then any rival's."""


@dataclass(frozen=True)
class Judge:
    """Reads the outcomes of a chunk, on whichever worker holds it."""

    model: Any
    loss: Loss
    n_classes: int
    """0 for a regressor."""
    rival_roles: Sequence[str]

    @property
    def is_share(self) -> bool:
        """Whether predictions are probabilities."""
        return self.loss.link == "logit" or self.loss.means_are_classes

    @property
    def takes_exposure(self) -> bool:
        """Whether an offset is the log of an exposure."""
        return self.loss.link == "log" and self.loss.predicts_mean

    @property
    def compares_by_ratio(self) -> bool:
        """Whether a rival's predictions cannot be negative, so that the model's may be divided by them."""
        return self.loss.unlinked.link != "identity"

    def outcomes(self, chunk: WideChunk) -> Outcomes:
        rows = chunk.rows
        if self.n_classes and rows.y.min() < 0:
            raise ValueError("y has labels that are not among classes_. Check their spelling and their type.")
        self.loss.check_values(rows.y)
        offset = 0.0 if rows.offset is None else rows.offset
        size = np.exp(offset) * np.ones(len(rows.y)) if self.takes_exposure else np.ones(len(rows.y))
        eta = self.model.predict_link(rows.X) + offset
        predictions = [(eta, self.loss.mean(eta).reshape(len(eta), -1))]
        if self.rival_roles:
            mean = self._rival(chunk)
            if self.loss.means_are_classes:
                predictions.append((np.log(mean.clip(_EPSILON)), mean))
            else:
                predictions.append((_LINKS[self.loss.unlinked.link](mean[:, 0]), mean))
        forecasts = [Forecast(eta, mean, rounded(mean / size[:, None])) for eta, mean in predictions]
        observed = rows.y[:, None]
        if self.loss.means_are_classes:
            observed = (observed == np.arange(self.n_classes)).astype(np.float64)
        return Outcomes(observed, rows.weight * size, forecasts)

    def _rival(self, chunk: WideChunk) -> Floats:
        mean = np.column_stack([chunk.numbers(role) for role in self.rival_roles])
        is_valid = np.isfinite(mean)
        expected = "finite predictions"
        if self.is_share:
            is_valid = (mean >= 0) & (mean <= 1)
            expected = "probabilities from 0 to 1"
        elif self.loss.unlinked.link == "log":
            is_valid &= mean > 0
            expected = "positive, finite predictions under this loss"
        if self.loss.means_are_classes:
            is_valid &= np.abs(mean.sum(axis=1, keepdims=True) - 1) < 0.01
            expected = "probabilities that add up to 1"
        if not is_valid.all():
            row = int(is_valid.all(axis=1).argmin())
            found = ", ".join(f"{value:g}" for value in mean[row])
            raise ValueError(f"against must hold {expected}; row {chunk.rows.position[row]} has {found}.")
        return mean

    def rival_error(self, y: Floats, eta: Floats) -> Floats:
        """A rival is not held within the bounds that this model learned, nor to its order of classes."""
        loss: Any = Softmax(self.n_classes) if self.loss.means_are_classes else self.loss.unlinked
        loss = replace(loss, low=-np.inf, high=np.inf) if loss.bounds else loss
        return loss.error(y, eta)

    def disagreement(self, outcomes: Outcomes) -> Floats:
        """(rows, outputs): how far the model lies above its rival."""
        ours, theirs = (forecast.mean for forecast in outcomes.forecasts)
        return rounded(ours / theirs.clip(1e-300) if self.compares_by_ratio else ours - theirs)


def rounded(values: Floats) -> Floats:
    """To about 12 digits, so that rounding errors do not rank rows whose predictions are equal."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(np.ldexp(fraction, _KEY_BITS)), exponent - _KEY_BITS)

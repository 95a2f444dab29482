"""What a fit minimises. A new loss is a record with `Loss`'s methods, and an entry in `named_loss`."""

from dmmi.losses._base import Loss, weighted_quantile
from dmmi.losses._classes import Logistic, Softmax, class_loss
from dmmi.losses._location import Huber, Quantile, SquaredError, robust_spread
from dmmi.losses._log_link import Gamma, NegativeBinomial, Poisson, Tweedie

REGRESSION_LOSSES = ("squared_error", "huber", "quantile", "poisson", "negative_binomial", "gamma", "tweedie")


def named_loss(name: str, quantile: float = 0.5, power: float = 1.5) -> Loss:
    """A regressor's loss, from its checked parameters."""
    losses = (
        SquaredError(),
        Huber(),
        Quantile(quantile),
        Poisson(),
        NegativeBinomial(),
        Gamma(),
        Tweedie(power),
    )
    return next(loss for loss in losses if loss.name == name)


__all__ = [
    "REGRESSION_LOSSES",
    "Gamma",
    "Huber",
    "Logistic",
    "Loss",
    "NegativeBinomial",
    "Poisson",
    "Quantile",
    "Softmax",
    "SquaredError",
    "Tweedie",
    "class_loss",
    "named_loss",
    "robust_spread",
    "weighted_quantile",
]

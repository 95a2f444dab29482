"""The move of the intercept that makes a model's total over some rows the observed one."""

from functools import partial

import numpy as np

from dmmi._types import Floats
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.data import ScoredRows
from dmmi.data.table import Chunk

_TOLERANCE = 1e-12  # of the totals' size
_MOST_PASSES = 100


def balancing_shift(model: AdditiveModel, rows: ScoredRows, n_classes: int) -> Floats:
    """One for each output, by Newton's method. `n_classes` is 0 for a regressor."""

    def totals(shift: Floats) -> list[Floats]:
        by_chunk = rows.map(partial(_totals, model, n_classes, shift))
        return [np.sum(parts, axis=0) for parts in zip(*by_chunk, strict=True)]

    shift = np.zeros(len(model.sums))
    observed, predicted, derivative, size, class_weights = totals(shift)
    if not class_weights.all() or (model.loss.link == "log" and observed[0] <= 0):
        lack = "some class has no row" if n_classes else "y has no positive total"
        raise ValueError(f"No intercept balances these rows, since {lack}. Give more rows.")
    if model.loss.link == "log":
        return np.log(observed / predicted)
    step = None
    for _ in range(_MOST_PASSES):
        gap = np.linalg.norm(observed - predicted)
        if gap <= _TOLERANCE * size:
            return shift
        step = np.linalg.lstsq(derivative, observed - predicted, rcond=1e-10)[0] if step is None else step / 2
        _, tried, its_derivative, *_ = totals(shift + step)
        if np.linalg.norm(observed - tried) < gap:
            shift = shift + step
            predicted, derivative = tried, its_derivative
            step = None
    raise ValueError("No intercept balances these rows: their mean y is beyond what the model can predict.")


def _totals(model: AdditiveModel, n_classes: int, shift: Floats, chunk: Chunk) -> list[Floats]:
    if n_classes and (chunk.y < 0).any():
        raise ValueError("y has a class that the model lacks. Drop those rows, or fit again.")
    eta = model.predict_link(chunk.X) + shift + (0.0 if chunk.offset is None else chunk.offset)
    in_class = chunk.y[:, None] == np.arange(n_classes)
    y = in_class if n_classes > 2 else chunk.y[:, None]
    mean = model.loss.mean(eta).reshape(y.shape)
    weight = chunk.weight
    derivative = np.tensordot(weight, model.loss.mean_derivative(eta), 1)
    return [
        weight @ y,
        weight @ mean,
        derivative,
        np.sum(weight @ (np.abs(mean) + np.abs(y))),
        weight @ in_class,
    ]

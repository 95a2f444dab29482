"""Scores as scikit-learn defines them, summed chunk by chunk."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dmmi._types import Floats
from dmmi.data import Moments, ScoredRows
from dmmi.data.table import Chunk
from dmmi.exceptions import UndefinedMetricWarning, UnseenValueWarning, warn
from dmmi.losses import Loss

# Of encoded rows and their offsets.
Predict = Callable[[Floats, Floats | None], Floats]

_SUMMARY_POINTS = 4096


def r_squared(rows: ScoredRows, predict: Predict) -> float:
    counts, found = zip(*rows.map(partial(_residual_moments, predict)), strict=True)
    if sum(counts) == 1:
        return _undefined("R^2")
    moments = Moments.merge(*found)
    if moments.absent[1] > 0:
        raise ValueError("The model's predictions are not all finite.")
    spread = float(moments.sd[0])
    error = float(np.hypot(moments.mean[1], moments.sd[1]))
    return 1.0 - (error / spread) * (error / spread) if spread > 0 else float(error == 0)


def _residual_moments(predict: Predict, chunk: Chunk) -> tuple[int, Moments]:
    """The number of rows, and the moments of y and of the residual."""
    residual = chunk.y - predict(chunk.X, chunk.offset)
    return len(residual), Moments.of(np.column_stack([chunk.y, residual]), chunk.weight)


def share_explained(rows: ScoredRows, link: Predict, loss: Loss) -> float:
    """One less the loss over that of the best constant. `link` predicts on the link's scale."""
    errors, values, weights = zip(
        *rows.map(partial(_error_and_summary, link, loss, rows.n_chunks)), strict=True
    )
    y, weight = np.concatenate(values), np.concatenate(weights)
    if len(y) == 1:
        return _undefined("D^2")
    if y.min() == y.max():
        return float(sum(errors) == 0)
    constant = float(loss.start(y, weight)[0])
    return 1.0 - sum(errors) / sum(rows.map(partial(_constant_error, loss, constant)))


def _error_and_summary(
    link: Predict, loss: Loss, n_chunks: int, chunk: Chunk
) -> tuple[float, Floats, Floats]:
    """The summed error, and weighted points that have y's mean and very nearly its quantiles."""
    y, weight = chunk.y, chunk.weight
    loss.check_values(y)
    error = float(weight @ loss.error(y, link(chunk.X, chunk.offset)))
    if n_chunks == 1 or len(y) <= _SUMMARY_POINTS:
        return error, y, weight
    order = np.argsort(y)
    y, weight = y[order], weight[order]
    starts = np.arange(_SUMMARY_POINTS) * len(y) // _SUMMARY_POINTS
    totals = np.add.reduceat(weight, starts)
    return error, (np.add.reduceat(weight * y, starts) / totals).clip(y[0], y[-1]), totals


def _constant_error(loss: Loss, constant: float, chunk: Chunk) -> float:
    return float(chunk.weight @ loss.error(chunk.y, np.full(len(chunk.y), constant)))


def _undefined(name: str) -> float:
    warn(f"{name} score is not well-defined with less than two samples.", UndefinedMetricWarning)
    return np.nan


def accuracy(rows: ScoredRows, predict: Predict) -> float:
    right, unseen, total = np.sum(rows.map(partial(_weigh_hits, predict)), axis=0).tolist()
    if unseen:
        warn(
            f"y has labels that are not among classes_, in {unseen / total:.1%} of the rows. They count as "
            "mistakes. Check their spelling and their type.",
            UnseenValueWarning,
        )
    return right / total


def _weigh_hits(predict: Predict, chunk: Chunk) -> list[float]:
    """The weight of the rows that are predicted rightly, of those of an unseen class, and of all."""
    is_right = predict(chunk.X, chunk.offset) == chunk.y
    return [chunk.weight[rows].sum() for rows in (is_right, chunk.y < 0, slice(None))]

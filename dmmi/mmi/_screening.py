"""Forward selection by nonnegative least squares, on sums over chunks.

Only the rows of XᵀX that belong to likely features are formed, a batch a pass, so thousands of
features cost a few passes and no d-by-d matrix. The result is that of plain forward selection.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature
from dmmi.runtime import Rows

Transform = Callable[[Floats], Floats]

_BATCH = 32
_TILE_CELLS = 1 << 19
# A feature is a combination of the chosen ones when no more than this share of its variance is left.
_COLLINEAR = 1e-9


@dataclass(frozen=True)
class Screening:
    """A linear fit, `intercept + transform(X)[:, features] @ coef`, of `(y − mean) / sd`."""

    features: Ints
    """Positions, in the order in which they were chosen."""
    coef: Floats
    """Of the required signs. Zero only for features that were added to reach `min_features`."""
    intercept: float


def _products(chunk: Chunk, transform: Transform, target: Feature, columns: Ints) -> tuple[Floats, Floats]:
    """Weighted products of (1, y, the features in `columns`) with (1, y, all features); all squares."""
    weight = chunk.weight
    width = chunk.X.shape[1] + 2
    products, squares = np.zeros((len(columns) + 2, width)), np.zeros(width)
    step = max(1, _TILE_CELLS // width)
    for start in range(0, len(weight), step):
        tile = slice(start, start + step)
        y = target.standardise(chunk.y[tile])
        Z = np.column_stack([np.ones(len(y)), y, transform(chunk.X[tile])])
        products += (Z[:, np.r_[0, 1, columns + 2]].T * weight[tile]) @ Z
        squares += np.einsum("i,ij,ij->j", weight[tile], Z, Z)
    return products, squares


def _best_first(score: Floats) -> Ints:
    """Scores that differ by rounding alone are tied, and ties go to the earlier feature."""
    return np.argsort(-np.round(score / max(np.abs(score).max(), 1e-300), 7), kind="stable")


def screen_features(
    rows: Rows[Chunk],
    transform: Transform,
    target: Feature,
    *,
    signs: Ints | None = None,
    threshold: float | None = None,
    min_features: int = 0,
    max_features: int | None = None,
) -> Screening:
    """Add the best feature while `n·log(RSS before / RSS after)` exceeds `threshold`.

    Parameters
    ----------
    transform
        Maps a tile of `Chunk.X` to finite columns of about unit scale.
    signs
        For each feature +1, −1, or 0 for either sign. By default all are +1.
    threshold
        By default `2·log d`.
    min_features
        So many are returned, if as many vary: the significant ones, and then the next best.
    """
    first, squares = rows.sum(_products, transform, target, np.empty(0, dtype=np.int64))
    n, d = first[0, 0], len(squares) - 2
    mean = first[0] / n
    with_y = (first[1] - first[0, 1] * mean)[2:]
    variance = (squares - n * mean**2)[2:]
    total = squares[1] - n * mean[1] ** 2
    varies = variance > _COLLINEAR * np.maximum(squares[2:], 1e-100)
    signs = np.ones(d, dtype=np.int64) if signs is None else signs
    threshold = 2 * np.log(d) if threshold is None else threshold
    limit = d if max_features is None else max_features

    gram: dict[int, Floats] = {}
    chosen: list[int] = []
    barred = ~varies
    while True:
        # With L Lᵀ the chosen features' Gram matrix, `basis` is L⁻¹ times their products with all features.
        known = np.array([gram[j] for j in chosen]).reshape(len(chosen), d)
        factor = np.linalg.cholesky(known[:, chosen])
        solved = solve_triangular(factor, np.column_stack([with_y[chosen], known]), lower=True)
        fitted, basis = solved[:, 0], solved[:, 1:]
        coef = solve_triangular(factor.T, fitted)
        wrong = coef * signs[chosen]
        if len(chosen) and wrong.min() < 0:
            barred[chosen.pop(int(wrong.argmin()))] = True
            continue
        rss = total - fitted @ fitted
        left = variance - np.einsum("ij,ij->j", basis, basis)
        is_open = ~barred & (left > _COLLINEAR * variance)
        slope = (with_y - fitted @ basis) / np.sqrt(np.where(is_open, left, np.inf))
        score = np.where(signs == 0, np.abs(slope), signs * slope)
        order = _best_first(score)
        gain = max(score[order[0]], 0.0) ** 2
        if len(chosen) >= limit or gain <= max(-rss * np.expm1(-threshold / n), 1e-12 * n):
            break
        if order[0] not in gram:
            batch = np.array([j for j in order.tolist() if j not in gram][:_BATCH])
            products = rows.sum(_products, transform, target, batch)[0][2:]
            gram.update(zip(batch.tolist(), (products - np.outer(products[:, 0], mean))[:, 2:], strict=True))
        chosen.append(int(order[0]))

    intercept = float(mean[1] - mean[2:][chosen] @ coef)
    spare = [j for j in order.tolist() if varies[j] and j not in chosen]
    spare = spare[: max(0, min(min_features, limit) - len(chosen))]
    return Screening(np.array(chosen + spare, dtype=np.int64), np.r_[coef, np.zeros(len(spare))], intercept)

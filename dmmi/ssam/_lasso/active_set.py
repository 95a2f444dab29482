"""The exact lasso on a small Gram matrix, by an active-set method with Cholesky updates.

Coordinate descent stalls on columns as alike as neighbouring kernels. Here `order[:count]` lists the
nonzero coefficients, and `root` is the upper Cholesky factor of their Gram matrix, in that order.
"""

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints

# A column with less than this share of its square outside the active columns' span lies within it.
_DEPENDENT = 1e-14
# Rounding could make twin columns trade places for ever.
_MAX_ENTRIES = 8


@compiled
def _solve_transposed(root: Floats, count: int, x: Floats) -> None:
    for i in range(count):
        x[i] /= root[i, i]
        value = x[i]
        row = root[i, i + 1 : count]
        rest = x[i + 1 : count]
        for j in range(len(row)):
            rest[j] -= value * row[j]


@compiled
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@compiled
def _solve(root: Floats, count: int, x: Floats) -> None:
    for i in range(count - 1, -1, -1):
        x[i] = (x[i] - _dot(root[i, i + 1 : count], x[i + 1 : count])) / root[i, i]


@compiled
def _remove(root: Floats, order: Ints, count: int, position: int) -> None:
    """Delete a column of the factor, and make it triangular again by Givens rotations."""
    for i in range(count):
        row = root[i, max(position, i - 1) : count]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(position, count - 1):
        order[i] = order[i + 1]
        upper, lower = root[i, i : count - 1], root[i + 1, i : count - 1]
        length = np.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@compiled
def _advance(coef: Floats, order: Ints, count: int, direction: Floats, step: float) -> tuple[float, int]:
    """Move by `step`, or until a coefficient is zero. Return the step made, and that one's index or −1."""
    blocking = -1
    for i in range(count):
        if coef[order[i]] * direction[i] < 0 and -coef[order[i]] / direction[i] <= step:
            step, blocking = -coef[order[i]] / direction[i], i
    if np.isfinite(step):
        for i in range(count):
            coef[order[i]] += step * direction[i]
    if blocking >= 0:
        coef[order[blocking]] = 0.0
    return step, blocking


@compiled
def _settle(
    gram: Floats, with_y: Floats, alpha: float, coef: Floats, root: Floats, order: Ints, count: int
) -> int:
    """Make the active coefficients optimal for their signs, dropping those that reach zero on the way."""
    slack = np.empty(len(coef))
    direction = np.empty(count)
    for j in order[:count]:
        slack[j] = with_y[j] - _dot(gram[j], coef) - alpha * np.sign(coef[j])
    while count:
        for i in range(count):
            direction[i] = slack[order[i]]
        _solve_transposed(root, count, direction)
        _solve(root, count, direction)
        step, blocking = _advance(coef, order, count, direction, 1.0)
        if blocking < 0:
            break
        for j in order[:count]:
            slack[j] *= 1 - step
        _remove(root, order, count, blocking)
        count -= 1
    return count


@compiled
def _enter(
    gram: Floats, j: int, sign: float, excess: float, coef: Floats, root: Floats, order: Ints, count: int
) -> int:
    """Grow coefficient j while the active ones stay optimal, until its score has fallen by `excess`.

    If the active columns span column j its score does not fall, and it takes the place of one.
    """
    inside = np.empty(count)
    direction = np.empty(count)
    while True:
        for i in range(count):
            inside[i] = gram[j, order[i]]
        _solve_transposed(root, count, inside)
        outside = gram[j, j] - _dot(inside[:count], inside[:count])
        for i in range(count):
            direction[i] = -sign * inside[i]
        _solve(root, count, direction)
        if outside <= _DEPENDENT * gram[j, j]:
            outside = _DEPENDENT * gram[j, j]
        if outside <= 0:
            return count
        step, blocking = _advance(coef, order, count, direction, excess / outside)
        coef[j] += sign * step
        if blocking < 0:
            for i in range(count):
                root[i, count] = inside[i]
            root[count, count] = np.sqrt(outside)
            order[count] = j
            return count + 1
        excess = max(excess - step * outside, 0.0)
        _remove(root, order, count, blocking)
        count -= 1


@compiled
def solve_lasso(
    gram: Floats,
    with_y: Floats,
    alpha: float,
    slack: float,
    coef: Floats,
    root: Floats,
    order: Ints,
    count: int,
) -> int:
    """Minimise `coefᵀ·gram·coef/2 − with_y·coef + alpha·‖coef‖₁` in place, and return the new count.

    A zero coefficient stays zero unless its score passes `alpha·(1 + slack)`.
    """
    count = _settle(gram, with_y, alpha, coef, root, order, count)
    entries = np.zeros(len(coef), np.int64)
    active = np.empty(len(coef), np.bool_)
    while True:
        active[:] = False
        for j in order[:count]:
            active[j] = True
        best, best_score = -1, alpha * (1 + slack)
        for j in range(len(coef)):
            if not active[j] and entries[j] < _MAX_ENTRIES:
                score = with_y[j] - _dot(gram[j], coef)
                if abs(score) > abs(best_score) * (1 + 1e-13):
                    best, best_score = j, score
        if best < 0:
            return count
        entries[best] += 1
        count = _enter(gram, best, np.sign(best_score), abs(best_score) - alpha, coef, root, order, count)


@compiled
def bordered(gram: Floats, kept: Ints, border: Floats) -> Floats:
    """The kept rows and columns of `gram`, with `border` as its last rows and columns."""
    old = len(kept)
    size = border.shape[1]
    result = np.empty((size, size))
    for i in range(old):
        for j in range(old):
            result[i, j] = gram[kept[i], kept[j]]
    for i in range(old, size):
        for j in range(i + 1):
            result[i, j] = result[j, i] = border[i - old, j]
    return result

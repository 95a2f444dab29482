"""Quadratic programs under order constraints, by Mehrotra's primal-dual interior point method.

Every constraint of the model says that one parameter is at least another, or at least zero. Such
constraints add only a graph Laplacian to the Hessian, so an iteration costs one Cholesky factorisation.
"""

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints

ZERO = -1
"""In place of a parameter's position: the constant 0."""

_MAX_ITERATIONS = 60


def solve_ordered(hessian: Floats, gradient: Floats, start: Floats, order: Ints, gap: float = 1e-3) -> Floats:
    """Minimise `½·δᵀHδ − gradientᵀδ` over `x = start + δ`, with `x[a] ≥ x[b]` for each row (a, b) of `order`.

    H is positive definite, and b may be `ZERO`. The objective comes within `gap` of its minimum.
    """
    padded = np.append(start, 0.0)
    upper, lower = np.ascontiguousarray(order.T)
    return start + _interior_point(hessian, gradient, upper, lower, padded[upper] - padded[lower], gap)


@compiled
def _solve(factor: Floats, right: Floats) -> Floats:
    """`(Uᵀ·U)⁻¹·right`, followed by a zero at which `ZERO` points."""
    size = len(factor)
    x = right.copy()
    for i in range(size):
        row = factor[i, i + 1 :]
        rest = x[i + 1 :]
        value = x[i] / factor[i, i]
        x[i] = value
        for j in range(len(row)):
            rest[j] -= row[j] * value
    for i in range(size - 1, -1, -1):
        row = factor[i, i + 1 :]
        rest = x[i + 1 :]
        total = 0.0
        for j in range(len(row)):
            total += row[j] * rest[j]
        x[i] = (x[i] - total) / factor[i, i]
    x[size] = 0.0
    return x


@compiled
def _reach(value: Floats, change: Floats) -> float:
    """The longest step that keeps the values positive."""
    length = np.inf
    for e in range(len(value)):
        if change[e] < 0:
            length = min(length, -value[e] / change[e])
    return length


@compiled
def _interior_point(
    hessian: Floats, gradient: Floats, upper: Ints, lower: Ints, room: Floats, gap: float
) -> Floats:
    size = len(gradient)
    count = len(room)
    step = np.zeros(size + 1)
    slack, price = np.empty(count), np.empty(count)
    for e in range(count):  # each constraint starts a little way inside, on its own scale
        stiffness = hessian[upper[e], upper[e]]
        if lower[e] >= 0:
            stiffness = min(stiffness, hessian[lower[e], lower[e]])
        slack[e] = max(room[e], 0.0) + 1.0 / np.sqrt(stiffness)
        price[e] = 1.0 / slack[e]
    infeasible = 1.0
    d_slack, d_price, target = np.zeros(count), np.zeros(count), np.zeros(count)
    for _ in range(_MAX_ITERATIONS):
        pull = np.zeros(size + 1)
        pull[:size] = gradient - hessian @ step[:size]
        duality_gap = np.sum(slack * price)
        if infeasible < max(0.01 * gap, 1e-7) and duality_gap < gap * (
            1.0 + 1e-4 * abs(np.sum(gradient * step[:size]))
        ):
            break
        system = hessian.copy()
        for e in range(count):
            a = upper[e]
            b = lower[e]
            stiffness = price[e] / slack[e]
            system[a, a] += stiffness
            if b >= 0:
                system[b, b] += stiffness
                system[a, b] -= stiffness
                system[b, a] -= stiffness
        for i in range(size):  # rounding must not make the matrix indefinite
            system[i, i] *= 1.0 + 1e-13
        # Both transposes only relabel memory, in the order that LAPACK wants.
        factor = np.ascontiguousarray(np.linalg.cholesky(system.T).T)

        target[:] = 0.0
        length = 1.0
        d_step = pull
        for is_corrector in (False, True):
            right = pull.copy()
            for e in range(count):
                d_slack[e] = room[e] + step[upper[e]] - step[lower[e]] - slack[e]
                force = (target[e] - price[e] * d_slack[e]) / slack[e]
                right[upper[e]] += force
                right[lower[e]] -= force
            d_step = _solve(factor, right)
            for e in range(count):
                d_slack[e] += d_step[upper[e]] - d_step[lower[e]]
                d_price[e] = (target[e] - price[e] * d_slack[e]) / slack[e] - price[e]
            length = min(1.0, 0.995 * min(_reach(slack, d_slack), _reach(price, d_price)))
            if not is_corrector and count:
                predicted = np.sum((slack + length * d_slack) * (price + length * d_price))
                centre = max((predicted / duality_gap) ** 3 * duality_gap, 0.1 * gap) / count
                target[:] = centre - length * d_slack * d_price
        step += length * d_step
        slack += length * d_slack
        price += length * d_price
        infeasible *= 1.0 - length
    return step[:size]

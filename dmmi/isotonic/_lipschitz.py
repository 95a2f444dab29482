"""Least squares under `F_i − F_j ≤ ‖(z_i − z_j)⁺‖` for all pairs, by generating constraints.

The program over the constraints found so far is solved by the dual active-set method of Goldfarb and
Idnani. Its multipliers are flows from point to point, and its active constraints form a forest whose trees
move as rigid bodies. So a step needs no linear algebra, only a walk over two trees, and the result is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.isotonic._inputs import Bounds
from dmmi.runtime import check_cancelled

MAX_POINTS = 20_000
_NEIGHBOURS = 6
_BATCH = 2048
_TOLERANCE = 1e-12  # of y's range


class Forest(NamedTuple):
    """Active constraints. Edge e is half 2e, listed at its higher point, and half 2e + 1, at its lower."""

    first: Ints
    """By point: its first half, or −1."""
    following: Ints
    """By half: the next at the same point, or −1."""
    point: Ints
    """By half."""
    flow: Floats
    """By edge: the multiplier."""
    free: Ints
    """The number of unused edges, then those edges."""
    walk: Ints
    """Work space: points in the order of a walk."""
    entry: Ints
    """Work space, by point: its half of the edge by which the walk reached it."""
    load: Floats
    """Work space, by point: the weight of its branch."""


def fit_lipschitz(points: Floats, y: Floats, weight: Floats, bounds: Bounds, lipschitz: float) -> Floats:
    """The fit of distinct points in lexicographic order."""
    n, k = points.shape
    # The fit lies within y's range, so that range, cut to the bounds, is the unit of all that follows.
    low, high = np.clip([y.min(), y.max()], *bounds)
    if low == high:
        return np.full(n, low)
    with np.errstate(over="ignore"):
        columns = np.ascontiguousarray(points.T)
        slope = min(lipschitz / (high - low), np.finfo(float).max)
    # One more point, which cannot move, anchors the bounds.
    values, weight = np.append((y - low) / (high - low), 0.0), np.append(weight, np.inf)
    tolerance = _TOLERANCE * max(1.0, np.abs(values).max())

    higher, lower = _neighbours(points)
    gap = _gaps(columns, slope, higher, lower)
    if y.min() < low or y.max() > high:
        rows = np.arange(n)
        anchor = np.full(n, n)
        higher, lower = np.concatenate([higher, rows, anchor]), np.concatenate([lower, anchor, rows])
        gap = np.concatenate([gap, np.ones(n), np.zeros(n)])

    forest = _empty_forest(n + 1)
    while True:
        while (violated := np.flatnonzero(values[higher] - values[lower] - gap > tolerance)).size:
            for start in range(0, len(violated), _BATCH):
                check_cancelled()
                batch = violated[start : start + _BATCH]
                _enforce(higher[batch], lower[batch], gap[batch], tolerance, values, weight, forest)
        if k == 1:  # on a line the neighbours imply the rest
            values = np.maximum.accumulate(values[:n])
            break
        ceiling, cause = np.empty(n), np.empty(n, np.int64)
        _tightest(columns, slope, values, ceiling, cause)
        over = np.flatnonzero(values[:n] - ceiling > 2 * tolerance)
        if not over.size:
            values = ceiling  # the same to within the tolerance, and exactly monotone
            break
        higher, lower = np.append(higher, over), np.append(lower, cause[over])
        gap = np.append(gap, _gaps(columns, slope, over, cause[over]))
    return np.clip(low + (high - low) * values, low, high)


def _neighbours(points: Floats) -> tuple[Ints, Ints]:
    """Each point with its nearest neighbours, in both directions."""
    from scipy.spatial import KDTree

    n, k = points.shape
    if k == 1:
        one, other = np.arange(n - 1), np.arange(1, n)
    else:
        count = min(n, _NEIGHBOURS + 1)
        points = points / np.abs(points).max()
        one, other = np.repeat(np.arange(n), count), KDTree(points).query(points, count)[1].ravel()
    return np.append(one, other), np.append(other, one)


def _gaps(columns: Floats, slope: float, higher: Ints, lower: Ints) -> Floats:
    with np.errstate(over="ignore"):
        return np.linalg.norm(slope * np.maximum(columns[:, higher] - columns[:, lower], 0), axis=0)


def _empty_forest(n: int) -> Forest:
    following, point = np.empty((2, 2 * n), np.int64)
    walk, entry = np.empty((2, n), np.int64)
    free = np.append(n, np.arange(n))
    return Forest(np.full(n, -1), following, point, np.empty(n), free, walk, entry, np.empty(n))


@compiled
def _tightest(columns: Floats, slope: float, values: Floats, ceiling: Floats, cause: Ints) -> None:
    """For each point, the highest value that the others allow it, and the point that sets this."""
    k, n = columns.shape
    squares = np.empty(n, np.float64)
    for i in range(n):
        for j in range(n):
            squares[j] = 0.0
        for axis in range(k):
            column = columns[axis]
            here = column[i]
            for j in range(n):
                rise = slope * (here - column[j]) if here > column[j] else 0.0
                squares[j] += rise * rise
        for j in range(n):
            squares[j] = values[j] + np.sqrt(squares[j])
        best, least = i, values[i]
        for j in range(n):
            if squares[j] < least:
                best, least = j, squares[j]
        ceiling[i], cause[i] = least, best


@compiled
def _walk(root: int, start: Any, weight: Floats, forest: Forest) -> int:
    """List the tree of `root` in `walk` from `start`, fill `entry` and `load`, and return the list's end."""
    first, following, point, _, _, walk, entry, load = forest
    walk[start] = root
    entry[root] = -1
    place = start
    stop = start + 1
    while place < stop:
        at = walk[place]
        load[at] = weight[at]
        half = first[at]
        while half >= 0:
            if half != entry[at]:
                walk[stop] = point[half ^ 1]
                entry[walk[stop]] = half ^ 1
                stop += 1
            half = following[half]
        place += 1
    for place in range(stop - 1, start, -1):
        load[point[entry[walk[place]] ^ 1]] += load[walk[place]]
    return stop


@compiled
def _remove(edge: int, forest: Forest) -> None:
    first, following, point, _, free, _, _, _ = forest
    for half in range(2 * edge, 2 * edge + 2):
        before = first[point[half]]
        if before == half:
            first[point[half]] = following[half]
        else:
            while following[before] != half:
                before = following[before]
            following[before] = following[half]
    free[0] += 1
    free[free[0]] = edge


@compiled
def _enforce(
    higher: Ints, lower: Ints, gap: Floats, tolerance: float, values: Floats, weight: Floats, forest: Forest
) -> None:
    """Make each violated constraint active in turn, updating `values` and `forest`."""
    first, following, point, flow, free, walk, entry, load = forest
    for constraint in range(len(gap)):
        i, j = higher[constraint], lower[constraint]
        if values[i] - values[j] - gap[constraint] <= tolerance:
            continue
        pushed = 0.0
        blocking = 0
        while blocking >= 0:
            entry[j] = -2
            middle = _walk(i, np.int64(0), weight, forest)  # a literal 0 would compile a second version
            step, blocking = np.inf, -1
            if entry[j] != -2:
                # Within one tree nothing moves: flow goes round the cycle until an edge runs dry.
                at = j
                while at != i:
                    if entry[at] & 1 and flow[entry[at] >> 1] < step:
                        step, blocking = flow[entry[at] >> 1], entry[at] >> 1
                    at = point[entry[at] ^ 1]
                at = j
                while at != i:
                    flow[entry[at] >> 1] += -step if entry[at] & 1 else step
                    at = point[entry[at] ^ 1]
            else:
                # Flow lowers i's tree and raises j's. Each edge carries its branch's share of the weight.
                stop = _walk(j, middle, weight, forest)
                fall, rise = 1 / load[i], 1 / load[j]
                step = (values[i] - values[j] - gap[constraint]) / (fall + rise)
                for place in range(1, stop):
                    at = walk[place]
                    if place != middle:
                        share = 1.0 if load[at] == np.inf else load[at] * (fall if place < middle else rise)
                        load[at] = -share if (entry[at] & 1) == (place < middle) else share
                        if flow[entry[at] >> 1] + step * load[at] < 0 and load[at] < 0:
                            step, blocking = flow[entry[at] >> 1] / share, entry[at] >> 1
                for place in range(stop):
                    at = walk[place]
                    values[at] += -step * fall if place < middle else step * rise
                    if entry[at] >= 0:
                        moved = flow[entry[at] >> 1] + step * load[at]
                        flow[entry[at] >> 1] = moved if moved > 0 else 0.0
            pushed += step
            if blocking >= 0:
                _remove(blocking, forest)

        edge = free[free[0]]
        free[0] -= 1
        flow[edge] = pushed
        point[2 * edge] = i
        point[2 * edge + 1] = j
        following[2 * edge], following[2 * edge + 1] = first[i], first[j]
        first[i], first[j] = 2 * edge, 2 * edge + 1

"""The lowest monotone function through given points, evaluated by branch and bound on a k-d tree.

The tree is implicit: the points' order is all that is stored. Node 1 is the root, node v has children 2v
and 2v + 1, and each leaf is a run of consecutive points.
"""

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.runtime import check_cancelled

_LEAF = 8
_BATCH = 65_536


def tree_order(points: Floats) -> Ints:
    """The order of the points in which `lower_envelope` is quick. It is right in any order."""
    order = np.arange(len(points))
    _partition(np.array(points, order="C"), order, _leaf_count(len(points)) * _LEAF)
    return order


def lower_envelope(
    points: Floats, values: Floats, queries: Floats, slope: float, floor: float, strict: bool = False
) -> Floats:
    """`max(floor, maxᵢ valuesᵢ − slope·‖(pointsᵢ − query)⁺‖)` for each query.

    With an infinite slope, that is the largest value at or under the query. `strict` leaves out points
    equal to the query.
    """
    # The nodes' lowest corners and highest values, followed by the points: both are judged alike.
    n_nodes = 2 * _leaf_count(len(values))
    corners, tops = np.empty((n_nodes + len(values), points.shape[1])), np.empty(n_nodes + len(values))
    corners[n_nodes:], tops[n_nodes:] = points, values
    _summarise(corners, tops, n_nodes)
    result = np.full(len(queries), floor, dtype=np.float64)
    for start in range(0, len(queries), _BATCH):
        check_cancelled()
        batch = slice(start, start + _BATCH)
        _search(corners, tops, n_nodes, np.array(queries[batch], order="C"), slope, strict, result[batch])
    return result


def _leaf_count(n_points: int) -> int:
    return 1 << ((n_points - 1) // _LEAF).bit_length()


@compiled
def _partition(points: Floats, order: Ints, span: int) -> None:
    """Halve ever shorter runs of `order` along each axis in turn, by Hoare's selection."""
    n = len(order)
    axis = 0
    while span > _LEAF:
        for start in range(0, n - span // 2, span):
            middle = start + span // 2
            left = start
            right = (start + span if start + span < n else n) - 1
            while left < right:
                pivot = points[order[middle], axis]
                i = left
                j = right
                while i <= j:
                    while points[order[i], axis] < pivot:
                        i += 1
                    while points[order[j], axis] > pivot:
                        j -= 1
                    if i <= j:
                        order[i], order[j] = order[j], order[i]
                        i, j = i + 1, j - 1
                if j < middle:
                    left = i
                if middle < i:
                    right = j
        span = span // 2
        axis = (axis + 1) % points.shape[1]


@compiled
def _summarise(corners: Floats, tops: Floats, n_nodes: int) -> None:
    for node in range(n_nodes):
        tops[node] = -np.inf
        for axis in range(corners.shape[1]):
            corners[node, axis] = np.inf
    for child in range(len(tops) - 1, 1, -1):
        node = child // 2 if child < n_nodes else n_nodes // 2 + (child - n_nodes) // _LEAF
        if tops[child] > tops[node]:
            tops[node] = tops[child]
        for axis in range(corners.shape[1]):
            if corners[child, axis] < corners[node, axis]:
                corners[node, axis] = corners[child, axis]


@compiled
def _search(
    corners: Floats, tops: Floats, n_nodes: int, queries: Floats, slope: float, strict: bool, result: Floats
) -> None:
    """Raise each entry of `result` to the envelope."""
    stack, promise = np.empty(64, np.int64), np.empty(64, np.float64)
    k = corners.shape[1]
    is_step = slope == np.inf
    for row in range(len(queries)):
        best = result[row]
        size = 1
        stack[0], promise[0] = 1, np.inf
        while size:
            size -= 1
            if promise[size] <= best:
                continue
            node = stack[size]
            base = size
            start, stop = 2 * node, 2 * node + 2
            if start >= n_nodes:
                start = n_nodes + (node - n_nodes // 2) * _LEAF
                stop = start + _LEAF if start + _LEAF < len(tops) else len(tops)
            for child in range(start, stop):
                bound = tops[child]
                if bound <= best:
                    continue
                if is_step:
                    is_under = True
                    is_equal = strict
                    for axis in range(k):
                        is_under &= corners[child, axis] <= queries[row, axis]
                        is_equal &= corners[child, axis] == queries[row, axis]
                    if is_equal or not is_under:
                        continue
                else:
                    squares = 0.0
                    for axis in range(k):
                        rise = corners[child, axis] - queries[row, axis]
                        rise = slope * rise if rise > 0 else 0.0
                        squares += rise * rise
                    bound -= np.sqrt(squares)
                if child >= n_nodes:
                    best = bound if bound > best else best
                elif size > base and bound < promise[base]:  # the more promising child goes on top
                    stack[size], promise[size] = stack[base], promise[base]
                    stack[base], promise[base] = child, bound
                    size += 1
                else:
                    stack[size], promise[size] = child, bound
                    size += 1
        result[row] = best

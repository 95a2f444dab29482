"""Isotonic regression in three or more dimensions.

Blocks are split as in the plane, but the best upper set is a minimum cut. All blocks of one generation
share a network, so there are only about log n calls to the solver.
"""

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Bools, Floats, Ints
from dmmi.isotonic._optional import require
from dmmi.runtime import check_cancelled

MAX_POINTS = 50_000
_MAX_EDGES = 10_000_000
_BATCH = 1024
_FLOW = 2**60


def fit_space(points: Floats, y: Floats, weight: Floats) -> Floats:
    """The fit of distinct points in lexicographic order."""
    require("ortools", "Isotonic regression in three or more dimensions", "use at most two")
    below, above = _covering_pairs(points)
    fitted = np.empty(len(y))
    # The points not yet in a level. The limits are earlier means, which keep rounding from breaking order.
    member = np.arange(len(y))
    block = np.zeros(len(y), np.int64)
    low, high = np.full(len(y), -np.inf), np.full(len(y), np.inf)
    while len(member):
        check_cancelled()
        mass = np.bincount(block, weight)
        mean = (np.bincount(block, weight * y) / mass)[block]
        gain = weight * (y - mean)
        gain -= weight * (np.bincount(block, gain) / mass)[block]  # what rounding left out of the mean
        scale = np.bincount(block, np.abs(gain))[block]
        share = np.divide(gain, scale, out=np.zeros_like(gain), where=scale > 0)
        is_upper = _best_upper_set(np.rint(share * (_FLOW / len(mass))).astype(np.int64), below, above)

        fitted[member] = mean = np.clip(mean, low, high)
        n_upper = np.bincount(block, is_upper)
        splits = ((n_upper > 0) & (n_upper < np.bincount(block)))[block]
        low, high = np.where(is_upper, mean, low)[splits], np.where(is_upper, high, mean)[splits]
        inside = splits[below] & (is_upper[below] == is_upper[above])
        place = np.cumsum(splits) - 1
        below, above = place[below[inside]], place[above[inside]]
        block = np.unique((2 * block + is_upper)[splits], return_inverse=True)[1]
        member, y, weight = member[splits], y[splits], weight[splits]
    return fitted


def _best_upper_set(gain: Ints, below: Ints, above: Ints) -> Bools:
    """The set of largest gain that holds `above[e]` whenever it holds `below[e]`."""
    from ortools.graph.python.max_flow import SimpleMaxFlow

    n = len(gain)
    source = n
    sink = n + 1
    nodes = np.arange(n)
    network = SimpleMaxFlow()
    network.add_arc_with_capacity(source, sink, 0)  # both must exist even if no gain reaches them
    network.add_arcs_with_capacity(
        np.concatenate([np.where(gain > 0, source, nodes), below]),
        np.concatenate([np.where(gain > 0, nodes, sink), above]),
        np.concatenate([np.abs(gain), np.full(len(below), _FLOW)]),
    )
    status = network.solve(source, sink)
    if status != network.OPTIMAL:
        raise RuntimeError(f"The minimum cut failed with status {status}.")
    is_upper = np.zeros(n + 2, bool)
    is_upper[network.get_source_side_min_cut()] = True
    return is_upper[:n]


def _covering_pairs(points: Floats) -> tuple[Ints, Ints]:
    """The order's transitive reduction: pairs with no third point between them."""
    n = len(points)
    rest = np.ascontiguousarray(points[:, 1:].T)  # the first coordinate is in order already
    below = np.empty(min(n * (n - 1) // 2, _MAX_EDGES + n), np.int64)
    counts = np.zeros(n, np.int64)
    used = 0
    for start in range(0, n, _BATCH):
        check_cancelled()
        used = _find_covers(rest, start, min(start + _BATCH, n), below, used, counts)
        if used > _MAX_EDGES:
            raise ValueError(
                f"These {n:,} points have over {_MAX_EDGES:,} pairs of direct neighbours in the order, too "
                "many for isotonic regression. Use a sample of the rows, or round the points to merge them."
            )
    return below[:used], np.repeat(np.arange(n), counts)


@compiled
def _find_covers(rest: Floats, start: int, stop: int, below: Ints, used: int, counts: Ints) -> int:
    """Append the points directly under each of a range of points to `below`, and return its new length."""
    k, n = rest.shape
    is_under = np.empty(n, np.bool_)
    for top in range(start, stop):
        for i in range(top):
            is_under[i] = True
        for axis in range(k):
            row = rest[axis]
            limit = rest[axis, top]
            for i in range(top):
                is_under[i] &= row[i] <= limit
        first = used
        for i in range(top - 1, -1, -1):
            if not is_under[i]:
                continue
            for place in range(used - 1, first - 1, -1):
                cover = below[place]
                is_hidden = True
                for axis in range(k):
                    is_hidden &= rest[axis, i] <= rest[axis, cover]
                if is_hidden:
                    # A cover that hides one point tends to hide the next, so it is tried first.
                    below[place], below[used - 1] = below[used - 1], cover
                    break
            else:
                below[used] = i
                used += 1
        counts[top] = used - first
        if used > _MAX_EDGES:
            break
    return used

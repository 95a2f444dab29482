"""Isotonic regression in two dimensions.

A block of points is split at the upper set with the largest sum of `weight·(y − the block's mean)`: the
fit is at least that mean inside the set and at most that mean outside. A block that does not split is one
level. In the plane an upper set is a staircase, and one sweep finds the best.
"""

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Bools, Floats, Ints

# The top six bits of this number times a power of two identify the power.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_OF = np.argsort([((_DE_BRUIJN << bit) >> 58) & 63 for bit in range(64)])


def fit_plane(points: Floats, y: Floats, weight: Floats) -> Floats:
    """The fit of distinct points in lexicographic order."""
    n = len(y)
    # Depth counts down from the top. Point j lies above point i exactly if it is later and less deep.
    depth = np.empty(n, np.int64)
    depth[np.argsort(points[:, 1], kind="stable")] = np.arange(n - 1, -1, -1)
    fitted = np.empty(n)
    _split_blocks(depth, y, weight, fitted)
    return fitted


@compiled
def _lowest_bit(word: int) -> int:
    return _BIT_OF[(((word & -word) * _DE_BRUIJN) >> 58) & 63]


@compiled
def _next_member(words: Ints, summary: Ints, start: int, size: int) -> int:
    """The least member from `start` on, or `size`, of a bit set whose `summary` marks its nonzero words."""
    index = start >> 6
    word = words[index] & (-1 << (start & 63))
    if word == 0:
        group = (index + 1) >> 6
        word = summary[group] & (-1 << ((index + 1) & 63))
        while word == 0:
            group += 1
            if group << 12 >= size:
                return size
            word = summary[group]
        index = (group << 6) + _lowest_bit(word)
        word = words[index]
    return (index << 6) + _lowest_bit(word)


@compiled
def _best_staircase(
    depth: Ints, gain: Floats, surplus: Floats, reach: Ints, words: Ints, summary: Ints, is_upper: Bools
) -> int:
    """Mark the upper set of largest gain in `is_upper`, by depth, and count it. The rest is work space.

    From left to right, each loss cancels the gains of the nearest points under it, which cannot be taken
    without it. The way back lifts the staircase over each loss that used up all the gains above its edge.
    """
    size = len(depth)
    for index in range((size >> 6) + 1):
        words[index] = 0
    for index in range((size >> 12) + 2):
        summary[index] = 0

    for i in range(size):
        at = depth[i]
        if gain[i] > 0:
            surplus[at] = gain[i]
            words[at >> 6] |= 1 << (at & 63)
            summary[at >> 12] |= 1 << ((at >> 6) & 63)
        else:
            loss = -gain[i]
            while True:
                at = _next_member(words, summary, at, size)
                if at == size:
                    break
                if surplus[at] > loss:
                    surplus[at] -= loss
                    break
                loss -= surplus[at]
                words[at >> 6] &= ~(1 << (at & 63))
                if words[at >> 6] == 0:
                    summary[at >> 12] &= ~(1 << ((at >> 6) & 63))
        reach[i] = at

    edge = size
    count = 0
    for i in range(size - 1, -1, -1):
        if depth[i] < edge <= reach[i]:
            edge = depth[i]
        is_upper[depth[i]] = depth[i] < edge
        count += depth[i] < edge
    return count


@compiled
def _split_blocks(depth: Ints, y: Floats, weight: Floats, fitted: Floats) -> None:
    """Write the fit into `fitted`. A block is a range of `member` and of `depth`, which is overwritten."""
    n = len(y)
    member = np.empty(n, np.int64)
    for i in range(n):
        member[i] = i
    gain = np.empty(n, np.float64)
    surplus = np.empty(n, np.float64)
    is_upper = np.empty(n, np.bool_)
    reach = np.empty(n, np.int64)
    new_depth = np.empty(n, np.int64)
    spare = np.empty(n, np.int64)
    words, summary = np.empty((n >> 6) + 1, np.int64), np.empty((n >> 12) + 2, np.int64)
    # By a block's start: its end, and the means of earlier splits, which keep rounding from breaking order.
    end, low, high = np.empty(n, np.int64), np.empty(n, np.float64), np.empty(n, np.float64)
    start = 0
    end[0] = n
    low[0] = -np.inf
    high[0] = np.inf

    while start < n:
        stop = end[start]
        size = stop - start
        total = mass = 0.0
        for i in range(start, stop):
            total += weight[member[i]] * y[member[i]]
            mass += weight[member[i]]
        mean = total / mass if size > 1 else y[member[start]]
        # The second term is what rounding left out of the mean: a heavy point would magnify it.
        error = 0.0
        for i in range(size):
            gain[i] = weight[member[start + i]] * (y[member[start + i]] - mean)
            error += gain[i]
        for i in range(size):
            gain[i] -= weight[member[start + i]] * (error / mass)
        n_upper = _best_staircase(depth[start:stop], gain, surplus, reach, words, summary, is_upper)
        mean = low[start] if mean < low[start] else high[start] if mean > high[start] else mean

        if n_upper == 0 or n_upper == size:
            for i in range(start, stop):
                fitted[member[i]] = mean
            start = stop
            continue

        above = 0
        for at in range(size):
            new_depth[at] = above if is_upper[at] else at - above
            above += is_upper[at]
        middle = start
        above = 0
        for i in range(start, stop):
            at = depth[i]
            if is_upper[at]:
                spare[above], reach[above] = member[i], new_depth[at]
                above += 1
            else:
                member[middle], depth[middle] = member[i], new_depth[at]
                middle += 1
        for i in range(above):
            member[middle + i], depth[middle + i] = spare[i], reach[i]
        end[middle], low[middle], high[middle] = stop, mean, high[start]
        end[start], high[start] = middle, mean

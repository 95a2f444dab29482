"""Section 3: the near-net, a random set of vectors of which every k form a candidate matrix R."""

import math
from bisect import bisect_right
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import betainc

from dmmi._parameters import check_integer, check_positive, is_number, refuse
from dmmi._types import Floats, Ints

_MAX_CELLS = 100_000_000
_MAX_VECTORS = 5_000
_MAX_CANDIDATES = 500_000


def near_net(
    n_indices: int, size: int, radius: float = 1.0, random_state: int | np.random.Generator | None = 0
) -> Floats:
    """Draw vectors uniformly from a sphere: `radius·Z/‖Z‖`, for Gaussian Z.

    Any `n_indices` of them, as columns, form one of the paper's matrices R. With the same seed, a larger
    net begins with the smaller one.

    Parameters
    ----------
    n_indices : int
        k, the length of each vector.
    size : int
        N₀, as `near_net_size` gives it.
    radius : float
    random_state : int, Generator or None

    Returns
    -------
    array of shape (size, n_indices)
    """
    check_integer("n_indices", n_indices, high=_MAX_CELLS)
    check_integer("size", size, high=_MAX_CELLS // n_indices)
    check_positive("radius", radius)
    if not isinstance(random_state, np.random.Generator):
        check_integer("random_state", random_state, low=0, also=[None])
    draws = np.random.default_rng(random_state).standard_normal((size, n_indices))
    return radius * draws / np.linalg.norm(draws, axis=1, keepdims=True)


def near_net_size(n_indices: int, epsilon: float, delta: float = 0.05, radius: float = 1.0) -> int:
    """Lemma 1: the least N₀ with `k·(1 − cap)^N₀ ≤ delta`.

    `cap` is the share of the sphere within `epsilon/√k` of one point. With probability `1 − delta`, such a
    net holds a matrix within `epsilon`, in Frobenius norm, of a given one with columns of norm `radius`.

    Examples
    --------
    >>> near_net_size(2, epsilon=0.5)
    31
    """
    check_integer("n_indices", n_indices)
    check_positive("epsilon", epsilon)
    check_positive("radius", radius)
    if not (is_number(delta) and 0 < delta < 1):
        raise refuse("delta", delta, "a probability between 0 and 1, both excluded")
    reach = epsilon / math.sqrt(n_indices) / (2 * radius)
    shape = (n_indices - 1) / 2
    # The squared distance between two points of the sphere, over its diameter's, is Beta(shape, shape).
    cap = 1.0 if reach >= 1 else 0.5 if n_indices == 1 else float(betainc(shape, shape, reach**2))
    if cap == 1:
        return 1
    if cap < 1e-300:
        raise ValueError(f"epsilon={epsilon} needs a net of over 10³⁰⁰ vectors. Use a larger epsilon.")
    return math.ceil(math.log(delta / n_indices) / math.log1p(-cap))


def count_candidates(n_vectors: int, k: int) -> int:
    """Matrices that differ by more than their columns' order, which no monotone link can tell."""
    return math.comb(n_vectors + k - 1, k)


def largest_net(k: int, n_candidates: float) -> int:
    """The most vectors that give no more than so many candidates."""
    return bisect_right(range(1, _MAX_VECTORS + 1), n_candidates, key=lambda n: count_candidates(n, k))


def check_net_size(size: int, k: int) -> None:
    check_integer("net_size", size)
    most = largest_net(k, _MAX_CANDIDATES)
    if size > most:
        raise ValueError(
            f"net_size={size} gives too many candidates for n_indices={k}. Use net_size={most} or less."
        )


def distinct_vectors(vectors: Floats, tolerance: float) -> Ints:
    """The rows farther than `tolerance` from all earlier rows that were kept."""
    kept: list[int] = []
    for place, vector in enumerate(vectors):
        if (np.linalg.norm(vectors[kept] - vector, axis=1) > tolerance).all():
            kept.append(place)
    return np.array(kept, dtype=np.int64)


def candidate_batches(vectors: Ints, k: int, size: int) -> list[Ints]:
    """Every choice of k of `vectors`, in arrays of at most `size` rows.

    Candidates are grouped by their last vector, so a larger net's batches begin with a smaller one's.
    """
    batches = []
    for place, last in enumerate(vectors):
        group = np.array(
            [(*rest, last) for rest in combinations_with_replacement(vectors[: place + 1], k - 1)]
        )
        batches += np.array_split(group, math.ceil(len(group) / size))
    return batches

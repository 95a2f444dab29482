"""Which subsets of the features are blocks."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from dmmi._types import Ints

MAX_BLOCKS = 1_000_000


def list_blocks(n_features: int, order: int, terms: Sequence[tuple[int, ...]] | None = None) -> Ints:
    """A row of features for each block, padded with −1, in the order of `itertools.combinations`."""
    if terms is not None:
        width = max(map(len, terms))
        ordered = sorted(terms, key=lambda term: (len(term), term))
        return np.array([(*term, *[-1] * (width - len(term))) for term in ordered], dtype=np.int64)
    if order > n_features:
        raise ValueError(f"order={order} is more than the {n_features} feature(s) of X. Lower order.")
    count = math.comb(n_features, order)
    if count > MAX_BLOCKS or count * order > 20 * MAX_BLOCKS:
        size = f"{count:,}" if count < 10**15 else f"about 1e{math.log10(count):.0f}"
        raise ValueError(
            f"order={order} on {n_features:,} features gives {size} blocks, too many to fit (the limit is "
            f"{MAX_BLOCKS:,}). Lower order, or list the blocks to use in terms."
        )
    members = itertools.chain.from_iterable(itertools.combinations(range(n_features), order))
    return np.fromiter(members, np.int64, count * order).reshape(count, order)

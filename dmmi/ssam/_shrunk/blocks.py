"""Which subsets of the features are blocks.

There may be a million, so they are one array for the compiled loops: a row of features for each.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from dmmi._types import Ints

MAX_BLOCKS = 1_000_000
# Fills the row of a block that has fewer features than the largest.
PADDING = -1


def orders(blocks: Ints) -> Ints:
    """How many features each block has."""
    return (blocks != PADDING).sum(axis=-1)


def features_of(blocks: Ints) -> Ints:
    """The distinct features of one block or of many."""
    return np.unique(blocks[blocks != PADDING])


def as_blocks(terms: Sequence[Sequence[int]]) -> Ints:
    blocks = np.full((len(terms), max(map(len, terms), default=0)), PADDING, np.int64)
    for block, term in zip(blocks, terms, strict=True):
        block[: len(term)] = term
    return blocks


def list_blocks(n_features: int, order: int, terms: Sequence[tuple[int, ...]] | None = None) -> Ints:
    """The given terms, or else all subsets of `order` features, as `itertools.combinations` lists them."""
    if terms is not None:
        return as_blocks(sorted(terms, key=lambda term: (len(term), term)))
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

"""The rows on which the terms are searched."""

from functools import partial

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.additive.tuning import TUNING
from dmmi.data.table import Chunk, Table


def search_sample(table: Table) -> Chunk:
    """All rows if they are few enough. Otherwise a small sample will do, since all rows count later.

    It holds every class, or two values of a number: without a rare event, no rate could be started.
    """
    most = int(np.clip(TUNING.sample_cells // len(table.features), 2000, TUNING.whole_rows))
    if table.n_rows <= most:
        return table.sample(most)
    sample = table.sample(min(most, TUNING.sample_rows))
    seen = np.unique(sample.y)
    if (lacking := max(2, len(table.target.levels)) - len(seen)) <= 0:
        return sample
    topped = Chunk.join(sample, table.rows.reduce(_unseen, partial(_largest, lacking), seen, lacking))
    return topped.take(np.argsort(topped.position))


def some_rows(n_rows: int, most: int) -> Ints:
    """The ascending numbers of at most so many rows, drawn with a fixed seed."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def _unseen(chunk: Chunk, seen: Floats, count: int) -> Chunk:
    return _largest(count, chunk.take(~np.isin(chunk.y, seen)))


def _largest(count: int, *chunks: Chunk) -> Chunk:
    """The first row with each of so many largest values of y."""
    rows = Chunk.join(*chunks)
    return rows.take(np.unique(rows.y, return_index=True)[1][-count:])

"""Counting and merging equal rows, wherever in the table they lie. A 64-bit hash stands for a row."""

from dataclasses import dataclass, fields

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints

_SAMPLE_ROWS, _SAMPLE_VALUES = 2000, 1_000_000
_ROWS_OF_A_CELL = 200


@dataclass(frozen=True)
class Repeats:
    """Distinct rows, sorted by cell and y, with their counts. A cell's rows agree in all but y."""

    columns: Floats
    """The features, and then whatever else tells rows apart."""
    cell: Ints
    """The hash of `columns`."""
    y: Floats
    count: Floats

    @staticmethod
    def sample(X: Floats, others: Floats, y: Floats, count: Floats) -> "Repeats":
        """A bounded sample of one chunk. Since it goes by the hash, it has all of a row's repeats or none."""
        cell = hash_rows(others, hash_rows(X))
        most = _most_rows(X.shape[1] + others.shape[1])
        rows = np.flatnonzero(cell <= _distinct(cell)[:most].max(initial=np.iinfo(np.int64).min))
        first, total = _lowest(cell[rows], y[rows], count[rows], most)
        rows = rows[first]
        return Repeats(np.column_stack([X[rows], others[rows]]), cell[rows], y[rows], total)

    @staticmethod
    def merge(*parts: "Repeats") -> "Repeats":
        """The sample that the chunks would give as one."""
        columns, cell, y, count = (
            np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Repeats)
        )
        first, total = _lowest(cell, y, count, _most_rows(columns.shape[1]))
        return Repeats(columns[first], cell[first], y[first], total)


def _most_rows(n_columns: int) -> int:
    return int(np.clip(_SAMPLE_VALUES // n_columns, _ROWS_OF_A_CELL, _SAMPLE_ROWS))


def _distinct(values: Ints) -> Ints:
    """As `np.unique`, whose hash table is many times slower on such values."""
    values = np.sort(values)
    return values[_run_starts(values)]


def _run_starts(*keys: np.ndarray) -> Ints:
    is_start = np.arange(len(keys[0])) == 0
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(is_start)


def _lowest(cell: Ints, y: Floats, count: Floats, most: int) -> tuple[Ints, Floats]:
    """The distinct rows that sort first, and their counts. No cell takes all the room."""
    order = np.lexsort((y, cell))
    starts = _run_starts(cell[order], y[order])
    cell = cell[order[starts]]
    kept = np.flatnonzero(np.arange(len(cell)) - cell.searchsorted(cell) < _ROWS_OF_A_CELL)[:most]
    return order[starts[kept]], np.add.reduceat(count[order], starts)[kept]


def rows_stood_for(hashes: Ints, weight: Floats, copies: float, spread: bool) -> Floats:
    """Keep one in every `copies` equal rows. Each gets its share of their weight, and the others get 0.

    The first ones are kept, or with `spread` any, so that a splitter finds some in every part of the table.
    """
    shuffled = np.random.default_rng(0).permutation(len(hashes)) if spread else np.arange(len(hashes))
    order = shuffled[np.argsort(hashes[shuffled], kind="stable")]
    starts = _run_starts(hashes[order])
    sizes = np.diff(starts, append=len(order))
    n_kept = np.maximum(np.ceil(sizes / copies), 1)
    is_kept = np.arange(len(order)) < np.repeat(starts + n_kept, sizes)
    merged = np.empty(len(order))
    merged[order] = is_kept * np.repeat(np.add.reduceat(weight[order], starts) / n_kept, sizes)
    return merged


def hash_rows(values: Floats, start: Ints | None = None) -> Ints:
    """Each row's hash, which goes on from `start`. It is the same for every NaN, and for 0 and -0."""
    hashes = np.zeros(len(values), np.uint64) if start is None else start.astype(np.uint64)
    values = np.ascontiguousarray(values, np.float64).view()
    values.flags.writeable = False  # so that the loop is compiled for one type
    _mix(values, values.view(np.uint64), hashes)
    return hashes.view(np.int64)


@compiled
def _mix(values: Floats, bits: np.ndarray, hashes: np.ndarray) -> None:
    """SplitMix64's steps, on the sum of each value's bits and the hash so far."""
    for row in range(values.shape[0]):
        mixed = hashes[row]
        for column in range(values.shape[1]):
            if np.isnan(values[row, column]):
                mixed += np.uint64(0x7FF8000000000000)
            elif values[row, column] != 0:
                mixed += bits[row, column]
            mixed += np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            mixed ^= mixed >> np.uint64(31)
        hashes[row] = mixed

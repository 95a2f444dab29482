"""Arrays and frames, in memory or in Dask, as runs of rows that can be cut anywhere."""

import uuid
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from dmmi.data._containers import is_a, is_lazy, take_rows
from dmmi.exceptions import DataWarning, warn

_CHUNK_ROWS = 131_072
_CHUNK_BYTES = 64 * 2**20
_UNORDERED_STEPS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


def chunk_rows(width: int) -> int:
    """The most rows that a chunk of so many columns holds."""
    rows = dask.config.get("dmmi.chunk-rows", _CHUNK_ROWS)
    if not isinstance(rows, int | np.integer) or rows < 1:
        raise ValueError(f'The Dask setting "dmmi.chunk-rows" must be a positive integer; got {rows!r}.')
    return max(1, min(int(rows), _CHUNK_BYTES // (8 * max(1, width))))


def even_spans(n_rows: int, limit: int) -> list[tuple[int, int]]:
    """The fewest spans of equal length, at most `limit`, that cover the rows."""
    count = -(-n_rows // limit)
    return list(pairwise(n_rows * index // max(1, count) for index in range(count + 1)))


def task(function: Callable[..., Any], *dependencies: Any) -> Delayed:
    """A task under a key of its own, so that no other fit shares or cancels it."""
    name = getattr(function, "func", function).__name__.strip("_")
    key = f"dmmi_{name}-{uuid.uuid4().hex}"
    return delayed(function, name=key, traverse=False)(*dependencies, dask_key_name=key)


@dataclass(frozen=True)
class Source:
    """Consecutive parts, each in memory or a `Delayed`."""

    parts: Sequence[Any]
    offsets: Sequence[int]
    """Where each part starts, and last the number of rows."""

    @staticmethod
    def of(parts: Sequence[Any], lengths: Sequence[int]) -> "Source":
        return Source(parts, np.cumsum([0, *lengths]).tolist())

    def __len__(self) -> int:
        return self.offsets[-1]

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.parts[0], Delayed)

    def cut(self, start: int, stop: int) -> Any:
        """These rows as NumPy or pandas, or a `Delayed` of them."""
        if not self.is_lazy:
            return take_rows(self.parts[0], slice(start, stop))
        cuts, parts = [], []
        for index in range(bisect_right(self.offsets, start) - 1, bisect_right(self.offsets, stop - 1)):
            begin, end = self.offsets[index : index + 2]
            if end > begin:
                cuts.append((slice(max(start - begin, 0), stop - begin), end - begin))
                parts.append(self.parts[index])
        return task(partial(_cut, cuts), *parts)


def _cut(cuts: Sequence[tuple[slice, int]], *parts: Any) -> Any:
    pieces = []
    for (rows, length), part in zip(cuts, parts, strict=True):
        if len(part) != length:
            raise ValueError(
                f"A Dask chunk has {len(part):,} rows where {length:,} were expected. Its declared sizes are "
                "wrong, or it changes from one computation to the next: persist it first."
            )
        pieces.append(take_rows(part, rows))
    return join_rows(pieces)


def join_rows(pieces: list[Any]) -> Any:
    """In-memory arrays, Series or frames, end to end."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    return pd.concat(_with_common_categories(pieces))


def _with_common_categories(pieces: list[Any]) -> list[Any]:
    """pandas would turn categoricals whose categories differ into plain values."""
    if isinstance(pieces[0], pd.Series):
        return [frame.iloc[:, 0] for frame in _with_common_categories([p.to_frame() for p in pieces])]
    common = {}
    for name, dtype in pieces[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and any(piece[name].dtype != dtype for piece in pieces):
            first, *rest = (piece[name].astype("category").cat.categories for piece in pieces)
            labels = first.append(rest).unique()
            common[name] = pd.CategoricalDtype(
                labels.sort_values() if dtype.ordered else labels, dtype.ordered
            )
    return [piece.astype(common) for piece in pieces] if common else pieces


def _warn_if_shuffled_apart(samples: Sequence[Delayed]) -> None:
    """Each `.values` of a shuffled frame repeats the shuffle, which puts rows in no fixed order."""
    shuffles, barriers = set(), set()
    for sample in samples:
        names = {str(key[0] if isinstance(key, tuple) else key) for key in sample.dask}
        if steps := frozenset(name for name in names if any(step in name for step in _UNORDERED_STEPS)):
            shuffles.add(steps)
            barriers.add(frozenset(name for name in names if "barrier" in name))
    if len(shuffles) > 1 and len(barriers) > 1:  # either may differ for one and the same shuffle
        warn(
            "X and y (or sample_weight, or groups) come from separate Dask shuffles, so their rows may be "
            "paired wrongly. Pass the frame and its columns, not their arrays, or persist the frame first.",
            DataWarning,
        )


def open_sources(values: Sequence[Any], compute: Callable[[list[Delayed]], list[Any]]) -> list[Source | None]:
    """A source for each value that is not None. Unknown lengths are counted in one pass, by `compute`."""
    parts: list[Any] = []
    lengths: list[list[Any]] = []
    for value in values:
        if not is_lazy(value):
            parts.append([value])
            lengths.append([0 if value is None else len(value)])
        elif is_a(value, "dask.array", "Array"):
            parts.append(value.to_delayed().ravel().tolist())
            lengths.append(list(value.chunks[0]))
        else:
            # Optimised one by one, X and y would each repeat a shuffle that they share, in different orders.
            parts.append(value.to_delayed(optimize_graph=False))
            lengths.append([np.nan] * len(parts[-1]))
    _warn_if_shuffled_apart([blocks[0] for blocks in parts if isinstance(blocks[0], Delayed)])
    unknown = [(i, j) for i, sizes in enumerate(lengths) for j, size in enumerate(sizes) if np.isnan(size)]
    if unknown:
        for (i, j), size in zip(unknown, compute([task(len, parts[i][j]) for i, j in unknown]), strict=True):
            lengths[i][j] = size
    return [None if v is None else Source.of(p, n) for v, p, n in zip(values, parts, lengths, strict=True)]

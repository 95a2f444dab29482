"""Arrays on one grid, read as a table with a row a cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dmmi.data._containers import fresh, is_lazy
from dmmi.data._sources import Source, task


@dataclass(frozen=True)
class Field:
    """A NumPy or Dask array with an axis for each of the grid's, of length 1 where it broadcasts.

    One more axis, if there is one, holds features.
    """

    data: Any
    categories: pd.CategoricalDtype | None = None
    """Where `data` holds a categorical's codes."""


@dataclass(frozen=True)
class Cells:
    """In-memory fields as rows in C order. Only the rows that are asked for are broadcast."""

    fields: Sequence[Field]
    shape: tuple[int, ...]
    is_vector: bool = False

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, rows: slice) -> Any:
        index = np.unravel_index(np.arange(*rows.indices(len(self))), (1, *self.shape))
        columns = [self._take(field, index) for field in self.fields]
        if len(columns) == 1 and (self.is_vector or columns[0].ndim == 2):
            return columns[0]
        # Left to infer, pandas would type a column of objects anew in each span.
        return pd.DataFrame(
            {
                j: pd.Series(c, dtype=object, copy=False) if c.dtype == object else c
                for j, c in enumerate(columns)
            },
            copy=False,
        )

    def _take(self, field: Field, index: tuple[np.ndarray, ...]) -> Any:
        values = np.broadcast_to(field.data, (1, *self.shape, *field.data.shape[len(self.shape) :]))[index]
        if field.categories is None:
            return values
        return pd.Series(pd.Categorical.from_codes(values, dtype=field.categories))


def with_blocks(fields: Sequence[Field], blocks: Sequence[Any]) -> list[Field]:
    return [replace(field, data=block) for field, block in zip(fields, blocks, strict=True)]


def cell_source(fields: Sequence[Field], shape: tuple[int, ...], limit: int, is_vector: bool) -> Source:
    """The cells as rows. If a field is lazy they are too, in parts of at most `limit` rows."""
    if not any(is_lazy(field.data) for field in fields):
        return Source.of([Cells(fields, shape, is_vector)], [math.prod(shape)])
    slabs = _slabs(shape, limit)
    blocks = [_blocks(field.data, slabs) for field in fields]
    hollow = with_blocks(fields, [None] * len(fields))
    parts, lengths = [], []
    for place in np.ndindex(*map(len, slabs)):
        sizes = tuple(chunks[i] for chunks, i in zip(slabs, place, strict=True))
        parts.append(task(partial(_read_cells, hollow, sizes, is_vector), *(b[place] for b in blocks)))
        lengths.append(math.prod(sizes))
    return Source.of(parts, lengths)


def _slabs(shape: tuple[int, ...], limit: int) -> list[tuple[int, ...]]:
    """Chunks of the grid whose blocks are runs of consecutive cells."""
    slabs = []
    for axis, size in enumerate(shape):
        step = min(size, max(1, limit // math.prod(shape[axis + 1 :])))
        slabs.append(tuple(min(step, size - start) for start in range(0, size, step)))
    return slabs


def _blocks(data: Any, slabs: Sequence[tuple[int, ...]]) -> np.ndarray:
    """The `Delayed` that holds each slab's values."""
    chunks = [(1,) if size == 1 else sizes for size, sizes in zip(data.shape, slabs, strict=False)]
    chunks += [(size,) for size in data.shape[len(slabs) :]]
    array = (
        fresh(data).rechunk(tuple(chunks), method="tasks") if is_lazy(data) else as_lazy(data, tuple(chunks))
    )
    blocks = array.to_delayed().reshape(array.numblocks[: len(slabs)])
    return np.broadcast_to(blocks, tuple(map(len, slabs)))


def as_lazy(data: Any, chunks: Any = -1) -> Any:
    import dask.array

    return data if is_lazy(data) else dask.array.from_array(data, chunks, name=False)


def _read_cells(hollow: Sequence[Field], shape: tuple[int, ...], is_vector: bool, *blocks: Any) -> Any:
    return Cells(with_blocks(hollow, [np.asarray(block) for block in blocks]), shape, is_vector)[:]

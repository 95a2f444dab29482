"""Which rows each fold trains on and holds out, worked out chunk by chunk."""

import math
import reprlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from dmmi._types import Bools, Ints
from dmmi.data._containers import join_rows
from dmmi.data._describe import ParsedChunk, Tally
from dmmi.data._inputs import Grid, Inputs
from dmmi.data._labels import label_index, sort_key
from dmmi.runtime import Rows

ENOUGH_HELD_OUT = 50_000
MAX_SPLIT_CELLS = 500_000_000
_DECK = 8192


class Folds(Protocol):
    @property
    def count(self) -> int: ...

    def within(self, start: int, stop: int) -> "Folds":
        """All that is needed for these of the user's rows."""

    def masks(self, chunk: ParsedChunk, first: int) -> tuple[Bools, Bools]:
        """Training and held-out rows, each (folds, rows). `first` is the rank of the chunk's first row."""


@dataclass(frozen=True)
class DealtFolds:
    """Rows or groups dealt into `piles`, of which the first `count` are held out in turn."""

    piles: int
    count: int
    n_rows: int
    seed: int
    pile_of_group: pd.Series | None = None

    def within(self, start: int, stop: int) -> "DealtFolds":
        return self

    def masks(self, chunk: ParsedChunk, first: int) -> tuple[Bools, Bools]:
        if self.count == 0:
            piles: Any = np.zeros(len(chunk.y))
        elif not chunk.group_labels:
            piles = self._deal_rows(first, first + len(chunk.y))
        else:
            piles = self._deal_groups(chunk.group_labels[0])[chunk.groups[:, 0]]
        test = piles == np.arange(self.count)[:, None]
        return ~test, test

    def _deal_rows(self, start: int, stop: int) -> Ints:
        """Ranks are shuffled in fixed decks, each by its own seed, so no chunk needs the whole order."""
        decks = range(start - start % _DECK, stop, _DECK)
        ranks = [
            deck + np.random.default_rng([self.seed, deck, 1]).permutation(min(_DECK, self.n_rows - deck))
            for deck in decks
        ]
        return np.concatenate(ranks)[start - decks[0] : stop - decks[0]] % self.piles

    def _deal_groups(self, labels: Sequence[Any]) -> np.ndarray:
        if self.pile_of_group is not None:
            return self.pile_of_group.to_numpy()[self.pile_of_group.index.get_indexer(label_index(labels))]
        # Too many groups to list, and so enough for a hash to balance them.
        salted = np.array([f"{self.seed} {label}" for label in labels], dtype=object)
        return pd.util.hash_array(salted, categorize=False) % np.uint64(self.piles)


def deal_folds(cv: int | None, n_rows: int, seed: int, grouped: bool, group_sizes: Tally) -> DealtFolds:
    """Shuffled folds of equal size, and only as many as hold out `ENOUGH_HELD_OUT` rows in all."""
    if cv is None or n_rows < 2:
        return DealtFolds(0, 0, n_rows, seed)
    piles = min(cv, n_rows)
    pile_of_group = None
    sizes = np.full(piles, n_rows / piles)
    if grouped and group_sizes is not None:
        if len(group_sizes) < 2:
            raise ValueError("groups holds a single group, and cross-validation needs at least 2.")
        piles = min(piles, len(group_sizes))
        pile_of_group, sizes = _balance(group_sizes, piles, seed)
    count = min(piles, int(np.searchsorted(np.cumsum(sizes), ENOUGH_HELD_OUT)) + 1)
    _check_size(count, n_rows)
    return DealtFolds(piles, count, n_rows, seed, pile_of_group)


def _balance(group_sizes: dict[Any, float], piles: int, seed: int) -> tuple[pd.Series, np.ndarray]:
    """Give each group to the lightest pile: the largest first, and equals in a seeded order."""
    labels = sorted(group_sizes, key=sort_key)
    labels = [labels[index] for index in np.random.default_rng(seed).permutation(len(labels))]
    labels.sort(key=group_sizes.__getitem__, reverse=True)
    sizes = np.zeros(piles)
    chosen = []
    for label in labels:
        chosen.append(sizes.argmin())
        sizes[chosen[-1]] += group_sizes[label]
    return pd.Series(chosen, index=label_index(labels)), sizes


@dataclass(frozen=True)
class GivenFolds:
    """A splitter's folds, as masks over the user's rows from `start` on."""

    train: Bools
    test: Bools
    start: int = 0

    @property
    def count(self) -> int:
        return len(self.train)

    def within(self, start: int, stop: int) -> "GivenFolds":
        return GivenFolds(self.train[:, start:stop], self.test[:, start:stop], start)

    def masks(self, chunk: ParsedChunk, first: int) -> tuple[Bools, Bools]:
        rows = chunk.position - self.start
        return self.train.take(rows, axis=1), self.test.take(rows, axis=1)

    def usable(self, kept: Ints) -> "GivenFolds":
        """Without the folds that train on, or hold out, none of the rows at the positions `kept`."""
        used = self.train[:, kept].any(axis=1) & self.test[:, kept].any(axis=1)
        if len(kept) > 1 and not used.any():
            raise ValueError("cv gives no split with both training and held-out rows of positive weight.")
        return replace(self, train=self.train[used], test=self.test[used])


def ask_splitter(cv: Any, inputs: Inputs, parsed: Rows[ParsedChunk]) -> GivenFolds:
    """A splitter works on whole columns, so y and groups come to this process. X does not."""
    n_rows = len(inputs.X)
    grid = inputs.header.grid
    # From the parsed chunks, since a shuffled frame that is computed again may come in another order.
    kept, y, groups = map(list, zip(*parsed.map(_for_splitter), strict=True))
    if isinstance(cv, TimeSeriesSplit) and grid is not None and len(grid.shape) > 1:
        return _split_along_time(cv, grid).usable(np.concatenate(kept))
    if inputs.X.is_lazy or grid is not None:
        X = np.broadcast_to(np.nan, (n_rows, len(inputs.header.labels)))
    else:
        X = inputs.X.pieces[0]
    folds = _split(cv, n_rows, X, join_rows(y), None if groups[0] is None else join_rows(groups))
    return folds.usable(np.concatenate(kept))


def _for_splitter(chunk: ParsedChunk) -> tuple[Any, ...]:
    assert chunk.uncut is not None
    return chunk.position, *chunk.uncut


def _split(cv: Any, n_rows: int, X: Any, y: Any, groups: Any) -> GivenFolds:
    masks: list[Bools] = []
    for split in cv.split(X, y, groups) if hasattr(cv, "split") else cv:
        if not isinstance(split, Collection) or len(split) != 2:
            raise ValueError(f"cv must give pairs of training and held-out rows; got {reprlib.repr(split)}.")
        _check_size(len(masks) + 1, n_rows)
        masks.append(np.zeros((2, n_rows), dtype=bool))
        for mask, rows in zip(masks[-1], split, strict=True):
            try:
                if np.size(rows):
                    mask[list(rows) if isinstance(rows, tuple) else rows] = True
            except IndexError as error:
                raise ValueError(f"cv must give positions among the {n_rows} rows of X: {error}.") from None
    train, test = np.array(masks, dtype=bool).reshape(-1, 2, n_rows).transpose(1, 0, 2)
    return GivenFolds(train, test)


def _split_along_time(cv: Any, grid: Grid) -> GivenFolds:
    """Split a grid's time steps, and give every cell the folds of its step."""
    if grid.time_axis is None:
        raise ValueError(
            f"{type(cv).__name__} needs to know which of the dimensions {grid.sample_dims} is time. "
            'Rename that one to "time".'
        )
    n_steps = grid.shape[grid.time_axis]
    steps = _split(cv, n_steps, np.zeros(n_steps), None, None)
    _check_size(steps.count, math.prod(grid.shape))
    others = [1 + axis for axis in range(len(grid.shape)) if axis != grid.time_axis]

    def spread(masks: Bools) -> Bools:
        return np.broadcast_to(np.expand_dims(masks, others), (len(masks), *grid.shape)).reshape(
            len(masks), -1
        )

    return GivenFolds(spread(steps.train), spread(steps.test))


def _check_size(count: int, n_rows: int) -> None:
    if count > max(10, MAX_SPLIT_CELLS // n_rows):
        raise ValueError(
            f"cv gives too many splits for {n_rows:,} rows ({count:,} or more). Use fewer folds."
        )

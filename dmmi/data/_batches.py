"""Trials that are given as rows of 0 and of 1 with their numbers as weights, as one share for each batch.

A *batch* is the rows that agree in their features, their offset and their groups.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data._containers import task
from dmmi.data._repeats import Repeats, hash_rows
from dmmi.data.table import Chunk, Table
from dmmi.runtime import Rows

_LEAST_MIXED = 20  # batches with both outcomes; in fewer, a spread cannot be told from an effect


def as_batches(table: Table) -> Table | None:
    """The table of shares, whose weights are trials. None unless its batches could show a spread."""
    trial = 1.0 if table.weights_are_counts else table.weight_scale
    if table.declared_copies != 1 or table.effective_rows <= table.n_rows * trial * (1 + 1e-9):
        return None
    repeats = table.rows.reduce(_sample, Repeats.merge)
    if not np.isin(repeats.y, (0, 1)).all() or np.count_nonzero(np.diff(repeats.cell) == 0) < _LEAST_MIXED:
        return None
    by_chunk = table.rows.map(_outcomes)
    hashes, y, weight = map(np.concatenate, zip(*by_chunk, strict=True))
    _, firsts, batch = np.unique(hashes, return_index=True, return_inverse=True)
    # Levels or groups that tell most batches apart already give each an effect of its own.
    n_levels = [len(feature.levels) for feature in table.features if feature.kind == "levels"]
    if 2 * max([0, *n_levels, *(count for _, count in table.groupings)]) > len(firsts):
        return None
    order = np.argsort(firsts)
    firsts = firsts[order]
    totals = np.bincount(batch, weight)[order]
    shares = np.bincount(batch, weight * y)[order] / totals
    factor = len(firsts) / totals.sum()
    starts = np.cumsum([0, *(len(part[0]) for part in by_chunk)])
    cuts = firsts.searchsorted(starts).tolist()
    calls = [
        (partial(_merged, firsts[a:b] - start, shares[a:b], factor * totals[a:b], a), chunk)
        for a, b, start, chunk in zip(cuts, cuts[1:], starts, table.rows.handles, strict=False)
        if a < b
    ]
    runtime = table.rows.runtime
    handles = [task(*call) for call in calls] if table.rows.is_streamed else runtime.hold(calls)
    sd = np.sqrt(np.average((shares - table.target.mean) ** 2, weights=totals))
    target = replace(table.target, kind="number", levels=(), sd=sd, low=shares.min(), high=shares.max())
    return replace(
        table,
        rows=Rows(runtime, handles),
        target=target,
        n_rows=len(firsts),
        effective_rows=float(len(firsts)),
        weights_are_counts=False,
        weight_scale=factor * trial,
    )


def _others(chunk: Chunk) -> Floats:
    offset = np.zeros(len(chunk.y)) if chunk.offset is None else chunk.offset
    return np.column_stack([offset, *(() if chunk.groups is None else chunk.groups)])


def _sample(chunk: Chunk) -> Repeats:
    return Repeats.sample(chunk.X, _others(chunk), chunk.y, chunk.weight)


def _outcomes(chunk: Chunk) -> tuple[Ints, Floats, Floats]:
    return hash_rows(_others(chunk), hash_rows(chunk.X)), chunk.y, chunk.weight


def _merged(rows: Ints, shares: Floats, weight: Floats, first: int, chunk: Chunk) -> Chunk:
    """A batch takes the place and the folds of its first row."""
    return replace(chunk.take(rows), y=shares, weight=weight, first=first)

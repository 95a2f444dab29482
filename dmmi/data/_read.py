"""From the arguments of `fit` to a table.

Rows are cut into spans that depend on the table's shape alone. Each span is parsed where it lives, and
a survey of all of them gives the schema. A last step puts in what only the whole can tell: level codes,
the weights' scale and the folds.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from dask.delayed import Delayed
from sklearn.model_selection import TimeSeriesSplit

from dmmi._types import Ints
from dmmi.data._columns import recode
from dmmi.data._describe import describe
from dmmi.data._folds import Folds, GivenFolds, deal_folds, split_along_time, split_folds
from dmmi.data._inputs import Inputs
from dmmi.data._labels import level_codes
from dmmi.data._open import open_inputs
from dmmi.data._schema import Accepts, Schema
from dmmi.data._sources import chunk_rows, even_spans, join_rows, task
from dmmi.data._spill import spill
from dmmi.data._survey import Part, Survey, parse_span
from dmmi.data.table import Chunk, Table
from dmmi.runtime import LocalRuntime, Rows, Runtime


def read_table(
    X: Any, y: Any, sample_weight: Any, groups: Any, *, runtime: Runtime, accepts: Accepts, cv: Any, seed: int
) -> tuple[Table, Schema]:
    """Check and encode training data. `cv` is a count, a splitter, a list of splits, or None for no folds."""
    inputs = open_inputs(X, y, sample_weight, groups, partial(_compute, runtime))
    limit = chunk_rows(len(inputs.layout.labels))
    spans = even_spans(len(inputs.X), limit)
    has_splitter = not (cv is None or isinstance(cv, Integral))
    parts = _parse(inputs, spans, (), has_splitter, runtime)
    survey = parts.reduce(Survey.of, Survey.merge)
    if mixed := survey.mixed_columns():
        parts = _parse(inputs, spans, mixed, has_splitter, runtime)
        survey = parts.reduce(Survey.of, Survey.merge)
    if survey.y is None:
        masked = "y is NaN or " if inputs.layout.gridded else ""
        raise ValueError(f"No row is left to fit: {masked}sample_weight is zero in every row.")
    schema = describe(survey, inputs.layout, accepts)
    n_rows, total_weight = sum(survey.sizes), float(survey.y.present[0])
    effective_rows = float(min(max(total_weight, n_rows), 10 * n_rows))

    folds: Folds
    if has_splitter:
        folds = _ask_splitter(cv, inputs, parts).usable(np.concatenate(parts.map(_positions)))
    else:
        folds = deal_folds(None if cv is None else int(cv), n_rows, seed, groups is not None, survey.groups)

    levels = {j: feature.levels for j, feature in enumerate(schema.features) if feature.has_levels}
    finish = partial(_finish, levels, schema.ignored, (total_weight, effective_rows))
    calls, first = [], 0
    for run in _runs(survey.sizes, limit):
        own_folds = folds.within(spans[run[0]][0], spans[run[-1]][1])
        calls.append((partial(finish, own_folds, first), *(parts.handles[index] for index in run)))
        first += sum(survey.sizes[index] for index in run)
    if parts.is_streamed:
        handles = [task(*call) for call in calls]
    else:
        handles = parts.runtime.hold(calls)
        if parts.runtime is not runtime:
            handles = runtime.share(handles)
    table = Table(
        Rows(runtime, handles),
        schema.features,
        schema.target,
        n_rows,
        effective_rows,
        folds.count,
        seed,
        has_positions=schema.has_positions,
    )
    return table, schema


def _compute(runtime: Runtime, tasks: list[Delayed]) -> list[Any]:
    return runtime.total([(_listed, handle) for handle in runtime.load(tasks)], _chained)


def _listed(value: Any) -> list[Any]:
    return [value]


def _chained(*lists: list[Any]) -> list[Any]:
    return [value for values in lists for value in values]


def _parse(
    inputs: Inputs,
    spans: Sequence[tuple[int, int]],
    as_levels: Collection[int],
    has_splitter: bool,
    runtime: Runtime,
) -> Rows[Part]:
    parse: Callable[..., Part] = partial(parse_span, inputs.layout.labels, as_levels, has_splitter)
    if not inputs.X.is_lazy:
        here = LocalRuntime() if runtime.remote else runtime
        return Rows(here, here.hold([(inputs.visit(parse, *span),) for span in spans]))
    tasks = [inputs.visit(parse, *span) for span in spans]
    row_bytes = 8 * (len(inputs.layout.labels) + 4)
    # A cluster's workers spill by themselves what they cannot hold.
    if runtime.remote or runtime.can_keep(row_bytes * len(inputs.X)):
        return Rows(runtime, runtime.load(tasks))
    return Rows(runtime, spill(tasks, row_bytes * spans[0][1], runtime))


def _ask_splitter(cv: Any, inputs: Inputs, parts: Rows[Part]) -> GivenFolds:
    """A splitter works on whole columns, so y and groups come to this process. X does not."""
    n_rows, grid = len(inputs.X), inputs.layout.grid
    if isinstance(cv, TimeSeriesSplit) and grid is not None and len(grid.shape) > 1:
        return split_along_time(cv, grid)
    if inputs.X.is_lazy or grid is not None:
        X = np.broadcast_to(np.nan, (n_rows, len(inputs.layout.labels)))
    else:
        X = inputs.X.parts[0]
    # From the parts, since a shuffled frame that is computed again may come in another order.
    y, groups = map(list, zip(*parts.map(_uncut), strict=True))
    return split_folds(cv, n_rows, X, join_rows(y), None if inputs.groups is None else join_rows(groups))


def _uncut(part: Part) -> Any:
    return part.uncut


def _positions(part: Part) -> Ints:
    return part.position


def _runs(sizes: Sequence[int], limit: int) -> list[list[int]]:
    """The parts that make each chunk. Parts that masks or zero weights have thinned are put together."""
    runs: list[list[int]] = []
    room = 0
    for index, size in enumerate(sizes):
        if size > room:
            runs.append([])
            room = limit
        if size:
            runs[-1].append(index)
            room -= size
    return runs


def _finish(
    levels: dict[int, tuple[Any, ...]],
    ignored: Sequence[int],
    weight_sums: tuple[float, float],
    folds: Folds,
    first: int,
    *parts: Part,
) -> Chunk:
    chunks = []
    total, wanted = weight_sums
    for part in parts:
        X = part.X.copy() if levels or ignored else part.X
        for j, labels in levels.items():
            if j in part.columns and part.columns[j].labels:
                X[:, j] = recode(X[:, j], level_codes(part.columns[j].labels, labels))
        for j in ignored:
            X[:, j] = 0.0
        weight = part.weight
        if total != wanted:
            weight = np.maximum(weight / total * wanted, np.finfo(np.float64).tiny)
        chunks.append(Chunk(X, part.y, weight, part.position, first, *folds.masks(part, first)))
        first += len(part.y)
    return Chunk.join(*chunks)

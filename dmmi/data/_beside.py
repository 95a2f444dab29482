"""Scored rows with further columns, such as a segment or another model's predictions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from dmmi._types import Bools, Floats
from dmmi.data._columns import Reading, parse_column, parse_numbers
from dmmi.data._containers import Partitions, chunk_bounds, compute_now, take_rows, task
from dmmi.data._encode import Encoder, _visit_scored
from dmmi.data._inputs import Inputs, RawChunk
from dmmi.data._open import open_inputs
from dmmi.data._ranges import Ranges
from dmmi.data._schema import Schema
from dmmi.data.table import Chunk

T = TypeVar("T")

_FAN_IN = 8


@dataclass(frozen=True)
class WideChunk:
    rows: Chunk
    gaps: Bools
    """(rows, features): where X had no value. Encoding fills a gap if training had none."""
    given: dict[str, Any]
    """The further columns by their roles, as the user gave them."""

    def column(self, role: str) -> tuple[Floats, Reading]:
        return parse_column(self.given[role], role)

    def numbers(self, role: str) -> Floats:
        return parse_numbers(self.given[role], role)


@dataclass(frozen=True)
class WideRows:
    """As `ScoredRows`. Each further column has a role, by which messages name it."""

    inputs: Inputs
    encoder: Encoder
    further: dict[str, Partitions]

    @staticmethod
    def open(
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        schema: Schema,
        ranges: Ranges,
        further: dict[str, Any],
    ) -> "WideRows":
        given = {"y": y, "sample_weight": sample_weight, "offset": schema.choose_offset(offset)}
        inputs = open_inputs(X, given | further, compute_now, schema)
        arguments = dict(inputs.arguments)
        columns = {role: arguments.pop(role) for role in further}
        masking = () if inputs.header.grid is None else schema.maskable
        return WideRows(replace(inputs, arguments=arguments), Encoder(schema, ranges, masking), columns)

    def reduce(self, function: Callable[[WideChunk], T], combine: Callable[[T, T], T]) -> T:
        """The chunks' results, combined where they lie, so that only one reaches the client."""
        bounds = chunk_bounds(len(self.inputs.X), len(self.encoder.schema.features))
        results: Any = (self._visit(function, start, stop) for start, stop in bounds)
        if self.inputs.X.is_lazy:
            results = list(results)
            while len(results) > 1:
                batches = (results[first : first + _FAN_IN] for first in range(0, len(results), _FAN_IN))
                results = [task(partial(_combine_these, combine), *batch) for batch in batches]
            results = compute_now(results)
        if not (found := _combine(combine, results)):
            raise ValueError("No row is left to score: each is masked, or its sample_weight is zero.")
        return found[0]

    def _visit(self, function: Callable[[WideChunk], T], start: int, stop: int) -> Any:
        """A list of one result or none, which is a `Delayed` if X is lazy."""
        encoded = self.inputs.visit(
            partial(_encode, self.encoder), start, stop, self.encoder.schema.accepts.classes
        )
        cuts = {role: partitions.cut(start, stop) for role, partitions in self.further.items()}
        lazy = {role: cuts.pop(role) for role in list(cuts) if isinstance(cuts[role], Delayed)}
        finish = partial(_widen, function, start, cuts, list(lazy))
        return task(finish, encoded, *lazy.values()) if self.inputs.X.is_lazy else finish(encoded())


def _encode(encoder: Encoder, raw: RawChunk) -> list[WideChunk]:
    def with_gaps(rows: Chunk) -> WideChunk:
        return WideChunk(rows, np.asarray(pd.isna(raw.X))[np.searchsorted(raw.position, rows.position)], {})

    return _visit_scored(encoder, with_gaps, raw)


def _widen(
    function: Callable[[WideChunk], T],
    start: int,
    held: dict[str, Any],
    lazy_roles: Sequence[str],
    chunks: list[WideChunk],
    *computed: Any,
) -> list[T]:
    if not chunks:
        return []
    columns = held | dict(zip(lazy_roles, computed, strict=True))
    kept = chunks[0].rows.position - start
    return [function(replace(chunks[0], given={role: take_rows(one, kept) for role, one in columns.items()}))]


def _combine(combine: Callable[[T, T], T], results: Iterable[list[T]]) -> list[T]:
    total: list[T] = []
    for found in results:
        total = [reduce(combine, total + found)] if found else total
    return total


def _combine_these(combine: Callable[[T, T], T], *results: list[T]) -> list[T]:
    return _combine(combine, results)

"""The first pass over the rows: each column's kind, statistics and levels, merged over chunks."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data._columns import NUMBER, Column, parse_block, parse_column
from dmmi.data._inputs import Span
from dmmi.data._moments import Moments
from dmmi.runtime import Resident

MAX_LEVELS = 50_000

# Each label's weight, or None once there are more than MAX_LEVELS labels.
Tally = dict[Any, float] | None


@dataclass(frozen=True)
class Part(Resident):
    """The kept rows of a span, perhaps none, with level and group codes of its own."""

    X: Floats
    columns: dict[int, Column]
    y: Floats
    weight: Floats
    position: Ints
    groups: Floats | None
    group_labels: Sequence[Any]
    uncut: tuple[Floats, Any] | None


def parse_span(labels: Sequence[Any], as_levels: Collection[int], for_splitter: bool, span: Span) -> Part:
    block = parse_block(span.X, labels, as_levels)
    groups, column = (None, NUMBER) if span.groups is None else parse_column(span.groups, "groups", True)
    if groups is not None and np.isnan(groups).any():
        raise ValueError(f"groups has a missing value in row {span.position[np.isnan(groups)][0]}.")
    uncut = span.uncut if for_splitter else None
    return Part(block.values, block.columns, span.y, span.weight, span.position, groups, column.labels, uncut)


@dataclass(frozen=True)
class Survey:
    """What some consecutive parts hold. All but `sizes` covers only the parts that have rows."""

    sizes: list[int]
    X: Moments | None = None
    y: Moments | None = None
    columns: Sequence[tuple[Column, ...]] = ()
    """Each column's distinct readings, from the parts where it has values. Only "ordered" keeps labels."""
    tallies: Sequence[Tally] = ()
    groups: Tally = None

    @staticmethod
    def of(part: Part) -> "Survey":
        if not len(part.y):
            return Survey([0])
        with np.errstate(over="ignore"):
            if part.weight.sum() > 1e300:
                raise ValueError("sample_weight sums to more than 1e300. Scale the weights down.")
        X = Moments.of(part.X, part.weight)
        columns: list[tuple[Column, ...]] = [(NUMBER,) if weight else () for weight in X.present.tolist()]
        tallies: list[Tally] = [{}] * len(columns)
        for j, column in part.columns.items():
            if columns[j]:
                columns[j] = (Column("levels") if column.kind == "levels" else column,)
                if column.labels:
                    tallies[j] = _tally(part.X[:, j], column.labels, part.weight)
        groups = None if part.groups is None else _tally(part.groups, part.group_labels, np.ones(len(part.y)))
        return Survey([len(part.y)], X, Moments.of(part.y[:, None], part.weight), columns, tallies, groups)

    @staticmethod
    def merge(*surveys: "Survey") -> "Survey":
        if len(surveys) == 1:
            return surveys[0]
        sizes = [size for survey in surveys for size in survey.sizes]
        full = [survey for survey in surveys if any(survey.sizes)]
        if not full:
            return Survey(sizes)
        return Survey(
            sizes,
            Moments.merge(*(survey.X for survey in full if survey.X)),
            Moments.merge(*(survey.y for survey in full if survey.y)),
            [_distinct(readings) for readings in zip(*(survey.columns for survey in full), strict=True)],
            [_add(tallies) for tallies in zip(*(survey.tallies for survey in full), strict=True)],
            _add([survey.groups for survey in full]),
        )

    def mixed_columns(self) -> set[int]:
        """Columns whose parts disagree, as numbers in one and text in another do. They are all levels."""
        return {
            j for j, readings in enumerate(self.columns) if len(readings) > 1 and not common_kind(readings)
        }


def _tally(codes: Floats, labels: Sequence[Any], weight: Floats) -> Tally:
    present = ~np.isnan(codes)
    totals = np.bincount(codes[present].astype(np.intp), weight[present])
    used = np.flatnonzero(totals)
    if len(used) > MAX_LEVELS:
        return None
    return dict(zip([labels[code] for code in used.tolist()], totals[used].tolist(), strict=True))


def _add(tallies: Sequence[Tally]) -> Tally:
    total: Any = Counter()
    for tally in tallies:
        if tally:
            total.update(tally)
        if tally is None or len(total) > MAX_LEVELS:
            return None
    return dict(total)


def _distinct(readings: Sequence[tuple[Column, ...]]) -> tuple[Column, ...]:
    distinct: list[Column] = []
    for columns in readings:
        distinct.extend(column for column in columns if column not in distinct)
    return tuple(distinct)


def common_kind(readings: Sequence[Column]) -> str | None:
    kinds = {column.kind for column in readings}
    if len(kinds) == 1:
        return kinds.pop()
    if kinds <= {"number", "boolean"}:
        return "number"
    return "levels" if kinds <= {"levels", "ordered"} else None

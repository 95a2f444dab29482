"""Rows given to a fitted model, encoded as its training table was."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from dmmi._types import Bools, Floats
from dmmi.data._columns import NUMBER, Block, as_numbers, parse_block, recode
from dmmi.data._containers import take_rows
from dmmi.data._describe import check_complete, check_finite
from dmmi.data._labels import level_codes, listing, name_columns
from dmmi.data._schema import Schema
from dmmi.data._sources import chunk_rows, even_spans
from dmmi.exceptions import UnseenValueWarning, warn


@lru_cache(maxsize=256)
def _reported(call: str) -> dict[tuple[str, Any], object]:
    """What this process has warned of in a call, whose chunks may come as separate tasks."""
    return {}


@dataclass
class _Surprises:
    """What one call met that training did not, kept so that the call warns once."""

    unseen: dict[Any, Any] = field(default_factory=dict)
    """An example of an unseen level, by column."""
    filled: dict[Any, None] = field(default_factory=dict)

    def report(self, schema: Schema, call: str) -> None:
        reported = _reported(call)
        sentences = []
        if unseen := [label for label in self.unseen if reported.setdefault(("unseen", label), self) is self]:
            effect = "add nothing to the prediction" if schema.accepts.levels else "count as missing"
            examples = listing([self.unseen[label] for label in unseen])
            sentences.append(
                f"X has unseen levels in the {name_columns(unseen)}, such as {examples}. They {effect}."
            )
        if filled := [label for label in self.filled if reported.setdefault(("filled", label), self) is self]:
            sentences.append(
                f"X has missing values (NaN) in the {name_columns(filled)}, where training had none. "
                "They count as the column's average."
            )
        if sentences:
            warn(" ".join(sentences), UnseenValueWarning)


@dataclass(frozen=True)
class RowFunction:
    """A function of encoded rows, made to take raw ones whose columns are the features in order."""

    function: Callable[[Floats], Any]
    schema: Schema
    width: int | None = None
    """The columns of a 2-D result."""
    masking: Sequence[int] = ()
    """On a grid: a row that lacks all these features is a masked cell, whose result is NaN."""
    call: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, rows: Any) -> Floats:
        result = np.full((len(rows),) if self.width is None else (len(rows), self.width), np.nan)
        surprises = _Surprises()
        for start, stop in even_spans(len(rows), chunk_rows(len(self.schema.features))):
            X, present = self._encode(take_rows(rows, slice(start, stop)), surprises)
            if len(X) and self.width != 0:
                result[start:stop][present] = self.function(X)
        if surprises.unseen or surprises.filled:
            surprises.report(self.schema, self.call)
        return result

    def _encode(self, rows: Any, surprises: _Surprises) -> tuple[Floats, Bools | slice]:
        features, labels = self.schema.features, self.schema.labels
        as_levels = {j for j, feature in enumerate(features) if feature.has_levels}
        block = parse_block(rows, labels, as_levels)
        special = {j for j, feature in enumerate(features) if feature.kind != "number"}
        special.update(block.columns, self.schema.ignored)
        if not special and np.isfinite(block.values).all():
            return block.values, slice(None)
        present: Any = slice(None)
        if self.masking:
            present = ~np.isnan(block.values)[:, self.masking].all(axis=1)
        block = Block(np.array(block.values[present]), block.columns)
        lacking = set(np.flatnonzero(np.isnan(block.values).any(axis=0)).tolist())
        X = block.values
        for j in sorted(special):
            X[:, j] = self._levels(block, j, surprises) if j in as_levels else self._numbers(block, j)
        check_finite(np.isinf(X).any(axis=0), labels)
        incomplete = np.isnan(X).any(axis=0)
        if not self.schema.accepts.missing:
            check_complete(incomplete, labels, self.schema.accepts)
        for j in np.flatnonzero(incomplete).tolist():
            if features[j].missing == 0:
                is_level = j in as_levels and self.schema.accepts.levels
                X[np.isnan(X[:, j]), j] = -1 if is_level else features[j].mean
                if j in lacking:
                    surprises.filled[labels[j]] = None
        return X, present

    def _levels(self, block: Block, j: int, surprises: _Surprises) -> Floats:
        feature, accepts, given = self.schema.features[j], self.schema.accepts, block.columns[j].labels
        codes = recode(block.values[:, j], level_codes(given, feature.levels))
        if (unseen := codes < 0).any():
            example = given[int(block.values[unseen.argmax(), j])]
            if not (accepts.levels or accepts.missing):
                raise ValueError(
                    f"Column {feature.label!r} of X has the unseen level {example!r}, "
                    f"which {accepts.who} cannot place among {listing(feature.levels)}."
                )
            surprises.unseen.setdefault(feature.label, example)
            codes[unseen] = -1 if accepts.levels else np.nan
        return codes

    def _numbers(self, block: Block, j: int) -> Floats | float:
        feature = self.schema.features[j]
        if j in self.schema.ignored:
            return 0.0
        if feature.missing == 1:  # training saw no value, and so no kind
            return np.nan
        what = f"Column {feature.label!r} of X"
        values, column = as_numbers(block.values[:, j], block.columns.get(j, NUMBER), what)
        expected = _describe(feature.kind, dict(self.schema.zones).get(j))
        if (found := _describe(column.kind, column.zone)) != expected and not np.isnan(values).all():
            raise ValueError(f"{what} holds {found}, but the model was fitted on {expected}.")
        return values


def _describe(kind: str, zone: str | None) -> str:
    if kind == "datetime":
        return f"datetimes {'with' if zone else 'without'} a time zone"
    return {"levels": "text", "timedelta": "timedeltas"}.get(kind, "numbers")

"""Merging the copies of a row into one row with their weight, before any fold is dealt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from dmmi._types import Floats, Ints
from dmmi.data._containers import task
from dmmi.data._copies import EVERY_REPEAT, copies_of_a_row
from dmmi.data._describe import ParsedChunk
from dmmi.data._repeats import Repeats, hash_rows, rows_stood_for
from dmmi.data._schema import Schema
from dmmi.runtime import Rows

Encode = Callable[[ParsedChunk], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Merged:
    parsed: Rows[ParsedChunk]
    copies: float
    """How many equal rows make one observation."""


def merge_copies(
    parsed: Rows[ParsedChunk], schema: Schema, encode: Encode, are_counts: bool, has_splitter: bool
) -> Merged | None:
    """The rows without their copies, or None if they have none. `encode` gives a chunk's X and y.

    Counts keep their total. Other weights keep the total of one copy, and so the user's unit.
    """
    repeats = parsed.reduce(_sample, Repeats.merge, encode, are_counts)
    has_levels = [feature.kind == "levels" for feature in schema.features]
    copies = copies_of_a_row(repeats, has_levels, schema.target.has_levels)
    if copies == 1:
        return None
    hashes, weights = zip(*parsed.map(_hashes_and_weights, encode, are_counts), strict=True)
    weight = np.concatenate(weights)
    merged = rows_stood_for(
        np.concatenate(hashes), weight, EVERY_REPEAT if are_counts else copies, spread=has_splitter
    )
    if not are_counts:
        merged /= merged.sum() / weight[merged > 0].sum()
    parts = np.split(merged, np.cumsum([len(part) for part in weights])[:-1])
    calls = [(partial(_reweighted, part), chunk) for part, chunk in zip(parts, parsed.handles, strict=True)]
    handles = [task(*call) for call in calls] if parsed.is_streamed else parsed.runtime.hold(calls)
    return Merged(Rows(parsed.runtime, handles), copies)


def _sample(chunk: ParsedChunk, encode: Encode, are_counts: bool) -> Repeats:
    X, y = encode(chunk)
    return Repeats.sample(X, _others(chunk, are_counts), y, chunk.weight if are_counts else np.ones(len(y)))


def _hashes_and_weights(chunk: ParsedChunk, encode: Encode, are_counts: bool) -> tuple[Ints, Floats]:
    X, y = encode(chunk)
    return hash_rows(np.column_stack([_others(chunk, are_counts), y]), hash_rows(X)), chunk.weight


def _others(chunk: ParsedChunk, are_counts: bool) -> Floats:
    """What copies share besides X and y: a relative weight, an offset and their groups."""
    others = np.zeros((len(chunk.y), 2 + len(chunk.group_labels)))
    if not are_counts:
        others[:, 0] = chunk.weight
    if chunk.offset is not None:
        others[:, 1] = chunk.offset
    for number, labels in enumerate(chunk.group_labels):  # the codes are the chunk's own
        names = np.array([str(label) for label in labels], dtype=object)
        others[:, 2 + number] = pd.util.hash_array(names, categorize=False)[chunk.groups[:, number]]
    return others


def _reweighted(weight: Floats, chunk: ParsedChunk) -> ParsedChunk:
    kept = weight > 0
    columns = {name: getattr(chunk, name) for name in ("X", "y", "offset", "position", "groups")}
    columns = {name: values[kept] for name, values in columns.items() if values is not None}
    return replace(chunk, weight=weight[kept], **columns)

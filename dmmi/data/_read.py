"""From the arguments of `fit` to a table.

Rows are cut into chunks that depend on the table's shape alone. Each is parsed where it lives, and a
survey of all of them gives the schema. Copies of a row are merged. A last step puts in what only the whole
can tell: the codes of levels, classes and groups, the weights' scale and the folds.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from dask.delayed import Delayed

from dmmi._types import Floats
from dmmi.data._columns import recode
from dmmi.data._containers import chunk_bounds, chunk_rows, task
from dmmi.data._copies import EVERY_REPEAT
from dmmi.data._describe import ParsedChunk, Survey, check_classes, describe
from dmmi.data._folds import Folds, ask_splitter, deal_folds
from dmmi.data._groups import groupings_of, roles_of
from dmmi.data._inputs import Inputs
from dmmi.data._labels import level_codes, listing, plain, sort_key
from dmmi.data._merge import merge_copies
from dmmi.data._open import open_inputs
from dmmi.data._schema import Accepts, Schema
from dmmi.data._spill import spill
from dmmi.data.table import Chunk, Table
from dmmi.runtime import LocalRuntime, Rows, Runtime

_WEIGHTLESS = 1e-30  # so far below rounding that no fit can learn from such rows


def read_table(
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    *,
    runtime: Runtime,
    accepts: Accepts,
    cv: Any,
    seed: int,
    offset: Any = None,
    weight_type: str = "relative",
    class_weight: Any = None,
    coords: Sequence[str] = (),
) -> tuple[Table, Schema]:
    """Check and encode training data. `cv` is a count, a splitter, a list of splits, or None for no folds."""
    groupings = groupings_of(groups)
    if len(groupings) > 1 and not accepts.groups:
        raise ValueError(
            f"groups holds the groupings {listing(list(groupings))}, but {accepts.who} takes one, whose rows "
            "stay together in its folds. Give the outer one."
        )
    given = {"y": y, "sample_weight": sample_weight, "offset": offset}
    given |= zip(roles_of(groupings), groupings.values(), strict=True)
    inputs = open_inputs(X, given, partial(_compute, runtime), coords=coords)
    header = inputs.header
    bounds = chunk_bounds(len(inputs.X), len(header.labels))
    has_splitter = not (cv is None or isinstance(cv, Integral))
    parse = partial(
        _parse_and_survey, partial(_parse, inputs, bounds, accepts.classes, has_splitter, runtime)
    )
    parsed, survey = parse(dropped_classes=())
    if survey.y is None:
        masked = "" if header.grid is None else "y is NaN or "
        raise ValueError(f"No row is left to fit: {masked}sample_weight is zero in every row.")

    if class_weight is not None:
        class_weight = _class_weights(class_weight, check_classes(survey, header))
        if dropped := {label for label, factor in class_weight.items() if factor == 0}:
            parsed, survey = parse(dropped_classes=dropped)
    assert survey.y is not None
    total_weight = float(survey.y.present[0])
    if class_weight is not None:
        survey = parsed.reduce(Survey.of, Survey.merge, class_weight)
    schema = describe(survey, header, accepts, coords)

    are_counts = weight_type == "counts"
    merged = merge_copies(parsed, schema, partial(_coded, schema), are_counts, has_splitter)
    if merged:
        parsed = merged.parsed
        survey = parsed.reduce(Survey.of, Survey.merge, class_weight)
    assert survey.y is not None
    n_rows = sum(survey.sizes)
    copies = merged.copies if merged else 1
    stay_counts = are_counts and copies != EVERY_REPEAT
    effective_rows = total_weight / copies if stay_counts else float(n_rows)

    folds: Folds
    if has_splitter:
        folds = ask_splitter(cv, inputs, parsed)
    else:
        folds = deal_folds(None if cv is None else int(cv), n_rows, seed, groups is not None, survey.groups)
    group_labels = []
    if groups is not None and accepts.groups:
        group_labels = [sorted(labels, key=sort_key) for labels in parsed.reduce(_groups_in, _united)]
    finish = _Finish(schema, class_weight, float(survey.y.present[0]), effective_rows, group_labels)
    table = Table(
        _finish_all(finish, parsed, survey.sizes, bounds, folds, runtime),
        schema.features,
        schema.target,
        n_rows,
        effective_rows,
        folds.count,
        seed,
        has_positions=schema.has_positions,
        weights_are_counts=stay_counts,
        declared_copies=total_weight / effective_rows if are_counts else 1.0,
        weight_scale=effective_rows / finish.total_weight,
        has_offset=offset is not None,
        groupings=tuple(zip(groupings, map(len, group_labels), strict=False)),
        spare_coords=() if header.grid is None else header.grid.spare_coords,
    )
    return table, schema


def _compute(runtime: Runtime, tasks: list[Delayed]) -> list[Any]:
    return runtime.total([(_listed, handle) for handle in runtime.load(tasks)], _chained)


def _listed(value: Any) -> list[Any]:
    return [value]


def _chained(*lists: list[Any]) -> list[Any]:
    return [value for values in lists for value in values]


def _parse_and_survey(
    parse: Callable[..., Rows[ParsedChunk]], dropped_classes: Collection[Any]
) -> tuple[Rows[ParsedChunk], Survey]:
    parsed = parse(dropped_classes, as_levels=())
    survey = parsed.reduce(Survey.of, Survey.merge)
    if mixed := survey.mixed_columns():
        parsed = parse(dropped_classes, as_levels=mixed)
        survey = parsed.reduce(Survey.of, Survey.merge)
    return parsed, survey


def _parse(
    inputs: Inputs,
    bounds: Sequence[tuple[int, int]],
    has_classes: bool,
    has_splitter: bool,
    runtime: Runtime,
    dropped_classes: Collection[Any],
    as_levels: Collection[int],
) -> Rows[ParsedChunk]:
    parse = partial(ParsedChunk.of, inputs.header.labels, as_levels, dropped_classes, has_splitter)
    visits = [inputs.visit(parse, start, stop, has_classes) for start, stop in bounds]
    if not inputs.X.is_lazy:
        here = LocalRuntime() if runtime.remote else runtime
        return Rows(here, here.hold([(visit,) for visit in visits]))
    row_bytes = 8 * (len(inputs.header.labels) + 4)
    # A cluster's workers spill by themselves what they cannot hold.
    if runtime.remote or runtime.can_keep(row_bytes * len(inputs.X)):
        return Rows(runtime, runtime.load(visits))
    return Rows(runtime, spill(visits, row_bytes * bounds[0][1], runtime))


def _class_weights(class_weight: Any, tally: dict[Any, float]) -> dict[Any, float]:
    """A factor for each class, from "balanced" or from a mapping that may leave some out."""
    if isinstance(class_weight, str):
        lightest = min(tally.values())
        return {label: lightest / weight for label, weight in tally.items()}
    given = {plain(label): float(weight) for label, weight in class_weight.items()}
    # A rare class may be absent from a fold of a search, so an unknown label alone is no mistake.
    if (unknown := [label for label in given if label not in tally]) and not tally.keys() <= given.keys():
        raise ValueError(
            f"class_weight names {listing(unknown)}, but y's classes are {listing(list(tally))}."
        )
    factors = {label: given.get(label, 1.0) for label in tally}
    weighty = [label for label, factor in factors.items() if factor > 0]
    if not weighty:
        raise ValueError("class_weight is 0 for every class. Give at least one a positive weight.")
    if len(weighty) == 1:  # a classifier needs two classes, so one more stays, with next to no weight
        other = min(tally.keys() - weighty, key=sort_key)
        return factors | {weighty[0]: 1.0, other: _WEIGHTLESS}
    return factors


def _groups_in(chunk: ParsedChunk) -> list[set[Any]]:
    both = zip(chunk.group_labels, chunk.groups.T, strict=True)
    return [{labels[code] for code in np.unique(codes).tolist()} for labels, codes in both]


def _united(*found: list[set[Any]]) -> list[set[Any]]:
    return [set.union(*labels) for labels in zip(*found, strict=True)]


def _coded(schema: Schema, parsed: ParsedChunk) -> tuple[Floats, Floats]:
    """X and y with the whole table's codes."""
    if not len(parsed.y):
        return parsed.X, parsed.y
    coded = [j for j, reading in parsed.readings.items() if reading.labels]
    X = parsed.X.copy() if coded or schema.ignored else parsed.X
    for j in coded:
        X[:, j] = recode(X[:, j], level_codes(parsed.readings[j].labels, schema.features[j].codes))
    for j in schema.ignored:
        X[:, j] = 0.0
    if parsed.classes:
        return X, recode(parsed.y, level_codes(list(parsed.classes), schema.target.codes))
    return X, parsed.y


@dataclass(frozen=True)
class _Finish:
    """Makes one chunk of the table from one or more parsed ones."""

    schema: Schema
    class_weight: dict[Any, float] | None
    total_weight: float
    effective_rows: float
    group_labels: Sequence[Sequence[Any]]

    def chunk(self, folds: Folds, first: int, *parsed: ParsedChunk) -> Chunk:
        starts = np.cumsum([first, *(len(one.y) for one in parsed)]).tolist()
        return Chunk.join(*(self._encode(one, folds, s) for one, s in zip(parsed, starts, strict=False)))

    def _encode(self, parsed: ParsedChunk, folds: Folds, first: int) -> Chunk:
        X, y = _coded(self.schema, parsed)
        weight = parsed.weighted_by(self.class_weight).weight
        groups = None
        if self.total_weight != self.effective_rows:
            weight = np.maximum(weight / self.total_weight * self.effective_rows, np.finfo(np.float64).tiny)
        if self.group_labels:
            each = zip(parsed.group_labels, self._group_codes, parsed.groups.T, strict=True)
            groups = np.array([level_codes(labels, codes)[found] for labels, codes, found in each])
        return Chunk(X, y, weight, parsed.position, first, *folds.masks(parsed, first), parsed.offset, groups)

    @cached_property
    def _group_codes(self) -> list[dict[Any, int]]:
        return [{label: code for code, label in enumerate(labels)} for labels in self.group_labels]


def _finish_all(
    finish: _Finish,
    parsed: Rows[ParsedChunk],
    sizes: Sequence[int],
    bounds: Sequence[tuple[int, int]],
    folds: Folds,
    runtime: Runtime,
) -> Rows[Chunk]:
    calls = []
    first = 0
    for run in _runs(sizes, chunk_rows(len(finish.schema.features))):
        run_folds = folds.within(bounds[run[0]][0], bounds[run[-1]][1])
        calls.append((partial(finish.chunk, run_folds, first), *(parsed.handles[index] for index in run)))
        first += sum(sizes[index] for index in run)
    if parsed.is_streamed:
        return Rows(runtime, [task(*call) for call in calls])
    handles = parsed.runtime.hold(calls)
    return Rows(runtime, handles if parsed.runtime is runtime else runtime.share(handles))


def _runs(sizes: Sequence[int], limit: int) -> list[list[int]]:
    """The parsed chunks that make each of the table's. Those thinned by masks or weights are joined."""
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

"""The query reads the columns, places each row on every axis, adds up the terms and applies the link."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlglot import exp

from dmmi._parameters import refuse
from dmmi._types import Floats
from dmmi.data.names import distinct
from dmmi.export._cycles import wrap
from dmmi.export._plan import LARGEST_EXPONENT, Lookup, Plan, are_numbers
from dmmi.export._sql.dialects import DIALECTS, SOURCE, Dialect, Expression, column_of_source
from dmmi.export._sql.steps import Steps
from dmmi.terms import Axis

_LABELS_IN_TURN = 24
_LEAST_EXPONENT = -700.0  # PostgreSQL's EXP fails where the result would round to 0


def write_sql(plan: Plan, table: Any, dialect: Any) -> str:
    if not isinstance(dialect, str) or dialect.lower() not in DIALECTS:
        raise refuse("dialect", dialect, '"duckdb", "postgres" or "sqlite"')
    source, query = _table(table), _Query(plan, DIALECTS[dialect.lower()])
    select = query.steps.select(source, query.results())
    # Some versions of sqlglot would indent the second line of a name.
    pretty = not any("\n" in name.this for name in select.find_all(exp.Identifier))
    return select.sql(query.dialect.name, pretty=pretty, copy=False)


def _table(table: Any) -> Expression:
    parts = table.split(".") if isinstance(table, str) else table
    if not (
        isinstance(parts, tuple | list)
        and 0 < len(parts) <= 3
        and all(p and isinstance(p, str) for p in parts)
    ):
        raise refuse("table", table, 'a name such as "policies", "motor.policies" or ("motor", "policies")')
    names = [exp.to_identifier(_text(part), quoted=True) for part in reversed(parts)]
    name, schema, catalog = [*names, None, None][:3]
    return exp.alias_(exp.Table(this=name, db=schema, catalog=catalog), SOURCE, table=True)


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Remove it, or use to_onnx.")
    return text


@dataclass(frozen=True)
class _Place:
    slot: Expression
    share: Expression | None = None
    """How far a row is towards the next slot. None where it is always 0."""


class _Query:
    def __init__(self, plan: Plan, dialect: Dialect) -> None:
        self.plan, self.dialect, self.steps = plan, dialect, Steps(dialect)
        self.number, self.names = dialect.number, plan.names
        self._check_columns()
        cycles = {axis.feature: axis.cycle for axis in plan.axes}
        self.inputs = {}
        for position in plan.used_features:
            value, cycle = self.steps.let(self._read(position), "input"), cycles[position]
            self.inputs[position] = value if cycle is None else wrap(value, cycle, self.steps)
        self.places = [self._place(axis) for axis in plan.axes]

    def _check_columns(self) -> None:
        seen: dict[str, str] = {}
        for position in self.plan.used_features:
            name, feature = self.names[position], self.plan.schema.features[position]
            if feature.calendar:
                raise ValueError(
                    f"The feature {name!r} has dates on the {feature.calendar} calendar, which SQL lacks. "
                    "Use to_onnx or to_tables."
                )
            if any(isinstance(level, tuple) for level in feature.levels):
                raise ValueError(f"The levels of {name!r} are tuples, which SQL lacks. Use text.")
            # Only the case of ASCII letters is ignored.
            twin = seen.setdefault(name.encode().lower().decode(), name)
            if twin != name and self.dialect.ignores_case:
                raise ValueError(
                    f"The features {twin!r} and {name!r} are one column in {self.dialect.name}, which "
                    "ignores case. Rename one and fit again."
                )

    def _read(self, position: int) -> Expression:
        feature, column = self.plan.schema.features[position], column_of_source(_text(self.names[position]))
        if feature.kind in ("datetime", "timedelta"):
            return self.dialect.read_seconds(column, feature.kind)
        if feature.has_levels and not are_numbers(feature.levels):
            return self.dialect.read_text(column)
        if feature.kind == "boolean" or any(isinstance(level, bool) for level in feature.levels):
            return self.dialect.read_number(self.dialect.read_boolean(column))
        return self.dialect.read_number(column)

    def _place(self, axis: Axis) -> _Place:
        x, knots, let = self.inputs[axis.feature], axis.knots, self.steps.let
        at_gap = exp.case().when(x.is_(exp.null()), exp.convert(axis.missing))
        if axis.discrete or not len(knots):
            slots = sorted((label, slot) for slot, label in enumerate(self._labels(axis)))
            return _Place(let(at_gap.else_(self._match(x, slots, axis.unseen), copy=False), "slot"))
        if len(knots) == 1:
            return _Place(let(at_gap.else_(exp.convert(0)), "slot"))
        inside = let(self.steps.clip(x, knots[0], knots[-1]), "inside")
        cell = self.steps.count_up_to(inside, knots[1:-1])
        share = (inside - self.steps.look_up(knots[:-1], cell)) / self.steps.look_up(np.diff(knots), cell)
        share = exp.Coalesce(this=share, expressions=[self.number(0.0)])
        return _Place(let(at_gap.else_(cell), "slot"), let(share, "share"))

    def _labels(self, axis: Axis) -> list[Any]:
        levels = self.plan.schema.features[axis.feature].levels
        labels = [levels[int(code)] for code in axis.knots] if levels else axis.knots.tolist()
        return [float(label) if are_numbers(levels) else _text(str(label)) for label in labels]

    def _match(self, x: Expression, slots: list[tuple[Any, int]], unseen: int) -> Expression:
        """The slot of the label that equals x. The labels are sorted, so that many can be halved."""

        def literal(label: Any) -> Expression:
            return exp.convert(label) if isinstance(label, str) else self.number(label)

        if len(slots) > _LABELS_IN_TURN:
            half = len(slots) // 2
            first, second = self._match(x, slots[:half], unseen), self._match(x, slots[half:], unseen)
            return exp.case().when(x < literal(slots[half][0]), first, copy=False).else_(second, copy=False)
        tests = [exp.If(this=literal(label), true=exp.convert(slot)) for label, slot in slots]
        return (
            exp.Case(this=x.copy(), ifs=tests, default=exp.convert(unseen)) if tests else exp.convert(unseen)
        )

    def results(self) -> dict[str, Expression]:
        plan, let = self.plan, self.steps.let
        tables = [
            lookup.values[..., k].ravel() for k in range(len(plan.intercepts)) for lookup in plan.lookups
        ]
        arrays, totals = iter(self.steps.let_arrays(tables, "term")), []
        for k, intercept in enumerate(plan.intercepts):
            parts = [self._term(lookup, k, next(arrays)) for lookup in plan.lookups]
            total = let(_sum([exp.cast(self.number(intercept), "double"), *parts]), "total")
            if plan.recipe.bounds is not None:
                total = let(self.steps.clip(total, *plan.recipe.bounds), "bounded")
            if plan.offset_name is not None:
                offset = let(self.dialect.read_number(column_of_source(_text(plan.offset_name))), "offset")
                total = let(total + offset, "total")
            totals.append(total)
        if plan.classes:
            names = distinct(_text(f"probability_{label}") for label in plan.classes)
            return dict(zip(names, self._probabilities(totals), strict=True))
        if plan.recipe.link == "log":
            return {
                "prediction": exp.Exp(this=self.steps.clip(totals[0], -LARGEST_EXPONENT, LARGEST_EXPONENT))
            }
        return {"prediction": totals[0]}

    def _term(self, lookup: Lookup, output: int, array: Expression) -> Expression:
        values, places = lookup.values[..., output], [self.places[number] for number in lookup.axes]
        strides = [math.prod(values.shape[side + 1 :]) for side in range(values.ndim)]
        cell = _sum(
            [p.slot if stride == 1 else p.slot * stride for p, stride in zip(places, strides, strict=True)]
        )

        def blend(side: int, corner: int) -> Expression:
            """The table interpolated along this side and the later ones."""
            if side == len(places):
                return self.dialect.element(array, cell + corner if corner else cell, values)
            near, share = blend(side + 1, corner), places[side].share
            return (
                near
                if share is None
                else near * (1 - share) + blend(side + 1, corner + strides[side]) * share
            )

        if lookup.edge_slopes is None:
            return blend(0, 0)
        return blend(0, 0) + self._past_edges(self.plan.axes[lookup.axes[0]], lookup.edge_slopes[:, output])

    def _past_edges(self, axis: Axis, slopes: Floats) -> Expression:
        x = self.inputs[axis.feature]
        first, last, below, above = map(self.number, [axis.knots[0], axis.knots[-1], *slopes])
        beyond = exp.case().when(x < first, (x - first) * below).when(x > last, (x - last) * above)
        return beyond.else_(self.number(0.0))

    def _probabilities(self, scores: list[Expression]) -> list[Expression]:
        """The softmax. Two classes have one score, that of the second against a 0 for the first."""
        scores = [self.number(0.0), *scores] if len(scores) == 1 else scores
        top = self.steps.let(self.dialect.greatest(scores), "top")
        exponents = [self.steps.clip(score - top, _LEAST_EXPONENT, 0.0) for score in scores]
        odds = [self.steps.let(exp.Exp(this=exponent), "odds") for exponent in exponents]
        total = self.steps.let(_sum(odds), "all_odds")
        return [own / total for own in odds]


def _sum(parts: Sequence[Expression]) -> Expression:
    """By halves, since databases limit an expression's depth."""
    if len(parts) == 1:
        return parts[0]
    first, second = _sum(parts[: len(parts) // 2]), _sum(parts[len(parts) // 2 :])
    return exp.Add(this=first, expression=exp.paren(second, copy=False) if len(parts) > 2 else second)

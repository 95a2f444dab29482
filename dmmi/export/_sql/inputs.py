"""The query's first steps: each column as a number or as a level's code, and whether all could be read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from dmmi._precision import in_single_precision
from dmmi._types import Floats
from dmmi.data import UNSEEN, LevelRanges
from dmmi.data.table import Feature
from dmmi.export._cycles import wrap
from dmmi.export._plan import Plan
from dmmi.export._sql.dialects import NEGLIGIBLE, Expression, column_of_source
from dmmi.export._sql.names import checked_text
from dmmi.export._sql.readers import Reader
from dmmi.export._sql.steps import HUGE, Steps
from dmmi.terms import Axis, Cycle

_LABELS_IN_TURN = 24


class Inputs:
    """A level's code is its position. After the last comes that of a gap, and then of an unseen level."""

    def __init__(self, plan: Plan, steps: Steps, reader: Reader) -> None:
        self._plan = plan
        self._steps = steps
        self._reader = reader
        self._failures: list[Expression] = []
        self._codes: dict[int, Expression] = {}
        self.values: dict[int, Expression] = {}
        """Of the features that are not levels. A special value is NULL here."""
        self._special: dict[int, Expression] = {}
        names = plan.names
        cycles = {axis.feature: axis.cycle for axis in plan.axes}
        for position in plan.used_features:
            feature = plan.schema.features[position]
            column = column_of_source(checked_text(names[position]))
            if feature.has_levels:
                self._codes[position] = self._level_code(column, feature)
                continue
            value = self._value(column, feature.kind, feature.zone)
            if feature.special:
                number = self._special[position] = self._special_number(value, feature.special)
                value = steps.let(exp.case().when(number.eq(0), value), "ordinary")
            cycle = cycles[position]
            self.values[position] = value if cycle is None else self._wrapped(value, cycle)
            if levels := plan.number_levels.get(position):
                self._codes[position] = self._number_code(value, levels.ranges, len(levels.values))
        self.offset = None
        if plan.offset_name is not None:
            self.offset = self._value(column_of_source(checked_text(plan.offset_name)), "number", None)
        self._is_unreadable = steps.let(_any(self._failures), "unreadable") if self._failures else None

    def if_readable(self, result: Expression) -> Expression:
        if self._is_unreadable is None:
            return result
        return exp.case().when(self._is_unreadable, exp.null()).else_(result, copy=False)

    def slot(self, axis: Axis) -> Expression:
        """Each row's on a discrete axis."""
        feature = self._plan.schema.features[axis.feature]
        code = self._codes[axis.feature]
        numbers = self._plan.number_levels.get(axis.feature)
        levels = np.arange(float(len(feature.levels))) if numbers is None else numbers.values
        if np.array_equal(levels, axis.knots):
            return code
        slots = np.r_[axis.places(levels), axis.missing, axis.unseen]
        return self._steps.let(exp.cast(self._steps.look_up(slots, code), "int", copy=False), "slot")

    def slot_apart(self, axis: Axis) -> Expression:
        """The slot of a row whose value is NULL: that of a gap, or of its special value."""
        return self._special[axis.feature] + axis.missing if axis.special else exp.convert(axis.missing)

    def _special_number(self, value: Expression, special: Sequence[float]) -> Expression:
        """As `special_numbers`."""
        case = exp.case()
        for spelling, number in {
            x: n for xs in (in_single_precision(special), special) for n, x in enumerate(xs, 1)
        }.items():
            case = case.when(value.eq(self._steps.number(spelling)), exp.convert(number), copy=False)
        return self._steps.let(case.else_(exp.convert(0), copy=False), "special")

    def _value(self, column: Expression, kind: str, zone: str | None) -> Expression:
        reader = self._reader
        if kind == "datetime":
            value = reader.moment(column, zone is not None)
        else:
            value = {"timedelta": reader.duration, "boolean": reader.boolean}.get(kind, reader.number)(column)
        value = self._steps.let(value, "input")
        self._failures.append(exp.Abs(this=value) > self._steps.number(HUGE))
        return value

    def _wrapped(self, value: Expression, cycle: Cycle) -> Expression:
        # In PostgreSQL a quotient that rounds to 0 is an error.
        number = self._steps.number
        is_negligible = exp.Abs(this=value) < number(NEGLIGIBLE * cycle.period)
        value = self._steps.let(exp.case().when(is_negligible, number(0.0)).else_(value))
        return wrap(value, cycle, self._steps)

    def _level_code(self, column: Expression, feature: Feature) -> Expression:
        ranges = feature.level_ranges
        count = len(feature.levels)
        if ranges is None:
            return self._text_code(column, feature.levels)
        if not ranges.bands:
            kind = "boolean" if any(isinstance(level, bool) for level in feature.levels) else "number"
            return self._number_code(self._value(column, kind, None), ranges, count)
        # The column may hold the bands' labels, or the values that they were cut from.
        fill = self._steps.dialect.fill
        let = self._steps.let
        text = self._reader.text(column)
        is_label = fill("SUBSTR(:text, 1, 1) IN ('(', '[')", text=text)
        uncut = fill("CASE WHEN :is_label THEN NULL ELSE :x END", is_label=is_label, x=column)
        by_value = self._number_code(
            self._value(uncut, ranges.reading.kind, ranges.reading.zone), ranges, count
        )
        label = let(exp.case().when(is_label, text), "label")
        by_label = _first(self._match(label, _codes_of(feature.levels)), exp.convert(count + 1))
        return let(exp.case().when(label.is_(exp.null()), by_value).else_(by_label, copy=False), "code")

    def _number_code(self, value: Expression, ranges: LevelRanges, count: int) -> Expression:
        codes: Floats = np.nan_to_num(np.where(ranges.codes == UNSEEN, count + 1, ranges.codes), nan=count)
        code = exp.cast(self._steps.range_function(value, ranges.edges, codes), "int", copy=False)
        at_gap = exp.case().when(value.is_(exp.null()), exp.convert(count))
        return self._steps.let(at_gap.else_(code, copy=False), "code")

    def _text_code(self, column: Expression, levels: Sequence[Any]) -> Expression:
        let = self._steps.let
        codes = _codes_of(levels)
        text = let(self._reader.text(column), "input")
        is_foreign = let(self._reader.is_spelled_otherwise(column), "is_foreign")
        attempts = [self._match(text, codes)]
        padded = {label: code for label, code in codes.items() if label.endswith(" ")}
        if padded and (padded_text := self._reader.padded_text(column)) is not None:
            attempts.insert(0, self._match(let(padded_text, "padded"), padded))
        if respelled := {other: code for label, code in codes.items() if (other := _respelled(label))}:
            attempts.append(exp.case().when(is_foreign, self._match(text, respelled), copy=False))
        # A value that Python spells otherwise may be a level although no text matches it.
        attempts.append(exp.case().when(is_foreign, exp.null()).else_(exp.convert(len(levels) + 1)))
        at_gap = exp.case().when(text.is_(exp.null()), exp.convert(len(levels)))
        code = let(at_gap.else_(_first(*attempts), copy=False), "code")
        self._failures.append(code.is_(exp.null()))
        return code

    def _match(self, text: Expression, codes: Mapping[str, int]) -> Expression:
        """The code of the label that equals the text, or NULL. Many labels are halved."""
        dialect = self._steps.dialect
        labels = sorted(codes, key=dialect.sort_key)
        middle = dialect.sort_key(labels[len(labels) // 2])
        before = {label: codes[label] for label in labels if dialect.sort_key(label) < middle}
        if len(labels) > _LABELS_IN_TURN and before:
            others = {label: codes[label] for label in labels if label not in before}
            halves = exp.case().when(dialect.precedes(text, middle), self._match(text, before), copy=False)
            return halves.else_(self._match(text, others), copy=False)
        tests = [exp.If(this=exp.convert(label), true=exp.convert(codes[label])) for label in labels]
        return exp.Case(this=text.copy(), ifs=tests)


def _codes_of(levels: Sequence[Any]) -> dict[str, int]:
    return {checked_text(str(level)): code for code, level in enumerate(levels)}


def _respelled(label: str) -> str | None:
    """How a database writes the boolean, date or whole float that Python writes so."""
    if label in ("True", "False"):
        return label.lower()
    if day := re.fullmatch(r"(\d{4}-\d\d-\d\d) 00:00:00", label):
        return day[1]
    return f"{label}.0" if re.fullmatch(r"-?\d+", label) else None


def _first(*values: Expression) -> Expression:
    return exp.Coalesce(this=values[0], expressions=list(values[1:]))


def _any(conditions: Sequence[Expression]) -> Expression:
    """By halves, since databases limit an expression's depth."""
    if len(conditions) == 1:
        return conditions[0]
    half = len(conditions) // 2
    return exp.paren(exp.Or(this=_any(conditions[:half]), expression=_any(conditions[half:])), copy=False)

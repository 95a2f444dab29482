"""A calculation on each row, as a chain of SELECTs in which a value is named once and used by later ones."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from dmmi._types import Floats
from dmmi.export._sql.dialects import Dialect, Expression

HUGE = 1e308
"""Beyond every knot. Not every database can write infinity."""


@dataclass(frozen=True)
class _Definition:
    value: Expression
    step: int


class Steps:
    """Each named value goes in the first step after those that it uses."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._definitions: dict[str, _Definition] = {}

    def let(self, value: Expression, name: str = "value") -> Expression:
        step = 1 + max((self._definitions[used].step for used in _names_in([value])), default=-1)
        return self._define(name, value, step)

    def let_arrays(self, arrays: Iterable[Floats], name: str) -> list[Expression]:
        """Constants in a step of their own after all others, so that they are not copied with each row."""
        step = self._count()
        return [self._define(name, self.dialect.array(values), step) for values in arrays]

    def _define(self, name: str, value: Expression, step: int) -> Expression:
        name = f"{name}_{len(self._definitions)}"
        self._definitions[name] = _Definition(value, step)
        return exp.column(name)

    def _count(self) -> int:
        return 1 + max((definition.step for definition in self._definitions.values()), default=-1)

    def number(self, value: float) -> Expression:
        return self.dialect.number(value)

    def floor(self, value: Expression) -> Expression:
        return exp.Floor(this=value)

    def step_function(self, value: Expression, changes: Floats, heights: Floats) -> Expression:
        return self.look_up(heights, self.count_up_to(value, changes))

    def range_function(self, value: Expression, edges: Floats, heights: Floats) -> Expression:
        """One of the heights below the first edge, on it, between it and the next, and so on."""
        cell = self.count_up_to(value, edges)
        is_on_edge = exp.cast(value.eq(self.look_up(np.r_[HUGE, edges], cell)), "int", copy=False)
        return self.look_up(heights, cell * 2 - exp.Coalesce(this=is_on_edge, expressions=[exp.convert(0)]))

    def clip(self, value: Expression, low: float, high: float) -> Expression:
        """NULL stays NULL, as it would not under GREATEST and LEAST."""
        least, most = self.number(max(low, -HUGE)), self.number(min(high, HUGE))
        return exp.case().when(value < least, least).when(value > most, most).else_(value)

    def look_up(self, values: Floats, position: Expression) -> Expression:
        return self.dialect.element(self.dialect.array(values), position, values)

    def count_up_to(self, value: Expression, knots: Floats) -> Expression:
        """How many of the ascending knots are at most the value, or 0 if it is NULL.

        This binary search finds one bit in each step. A tree of CASEs is several times slower in DuckDB.
        """
        count = exp.convert(0)
        for bit in reversed(range(len(knots).bit_length())):
            middles = np.r_[knots[2**bit - 1 :: 2 ** (bit + 1)], HUGE]
            passes = exp.cast(value >= self.look_up(middles, count), "int", copy=False)
            count = self.let(count * 2 + exp.Coalesce(this=passes, expressions=[exp.convert(0)]), "count")
        return count

    def select(self, table: exp.Table, results: dict[str, Expression]) -> exp.Select:
        """The whole query: the table's columns and these results."""
        by_step: dict[int, dict[str, Expression]] = defaultdict(dict)
        for name, definition in self._definitions.items():
            by_step[definition.step][name] = definition.value
        needed = _names_in(results.values())
        chain = []
        for step in reversed(range(self._count())):
            defined = by_step[step]
            passed = sorted(needed - defined.keys())
            named = [exp.alias_(value, name, copy=False) for name, value in defined.items()]
            select = exp.select(*(self.dialect.carried if step else ()), *passed, *named, copy=False)
            select = (
                select.from_(_step_name(step - 1), copy=False)
                if step
                else self.dialect.first_step(select, table)
            )
            is_constant = all(
                isinstance(value, exp.Cast) and value.this.is_string for value in defined.values()
            )
            chain.append(select if is_constant else self.dialect.fence(select))
            needed = _names_in(defined.values()).union(passed)
        last = exp.Select().from_(_step_name(len(chain) - 1), copy=False)
        for step, select in enumerate(reversed(chain)):
            last.with_(_step_name(step), as_=select, copy=False)
        return self.dialect.frame(table, last, results)


def _step_name(step: int) -> str:
    return f"dmmi_step_{step}"


def _names_in(values: Iterable[Expression]) -> set[str]:
    """The named values that these use. The table's own columns are qualified, and so are not among them."""
    return {column.name for value in values for column in value.find_all(exp.Column) if not column.table}

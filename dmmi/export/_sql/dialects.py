"""What sqlglot cannot translate: arrays of constants, the order of text, and keeping the table's columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from sqlglot import exp, parse_one

from dmmi._types import Floats

SOURCE = "dmmi_source"
"""The query's name for the user's table."""

NEGLIGIBLE = 1e-18
"""A share of a distance that changes no digit of a result."""

_MOST_ARGUMENTS = 100  # of a function; SQLite allows 127

Expression = Any  # sqlglot's base classes differ between its versions


def column_of_source(name: str) -> Expression:
    # SQLite would take a bare quoted name for text if the table lacked that column.
    return exp.Column(this=exp.to_identifier(name, quoted=True), table=exp.to_identifier(SOURCE))


class Dialect(ABC):
    name: ClassVar[str]
    """sqlglot's."""
    ignores_case: ClassVar[bool] = True
    """Whether quoted names that differ only in case are one column."""
    longest_name: ClassVar[int | None] = None
    """In bytes. The database cuts off the rest."""
    carried: ClassVar[tuple[str, ...]] = ()
    """Columns that every step passes on."""

    def number(self, value: float) -> Expression:
        """Always with an exponent, without which a literal is a decimal or an integer."""
        text = self.digits(abs(value))
        literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
        return exp.Neg(this=literal) if value < 0 else literal

    def digits(self, value: float) -> str:
        return repr(float(value))

    def fill(self, template: str, **parts: Expression) -> Expression:
        """SQL of this dialect, with an expression for each :name."""
        return exp.replace_placeholders(parse_one(template, read=self.name), **parts)

    def sort_key(self, text: str) -> str:
        """What `precedes` compares."""
        return text

    def precedes(self, value: Expression, text: str) -> Expression:
        return value < exp.convert(text)

    def greatest(self, values: list[Expression]) -> Expression:
        return exp.Anonymous(this="GREATEST", expressions=values)

    def share(self, part: Expression, whole: Expression) -> Expression:
        """A ratio from 0 to 1."""
        return part / whole

    @abstractmethod
    def array(self, values: Floats) -> Expression:
        """Constants as one piece of text, which a database parses far sooner than as many literals."""

    def element(self, array: Expression, position: Expression, values: Floats) -> Expression:
        """One of the `values` that `array` holds, counting from 0."""
        return exp.Bracket(this=array.copy(), expressions=[position + 1], offset=1)

    def first_step(self, step: exp.Select, table: exp.Table) -> exp.Select:
        """The step that reads the table's columns. Unless a dialect says otherwise, it runs for each row."""
        return step

    def fence(self, step: exp.Select) -> exp.Select:
        """Keep a planner from copying this step's expressions into every later use of them."""
        return step.offset(0, copy=False)

    @abstractmethod
    def frame(self, table: exp.Table, last: exp.Select, results: dict[str, Expression]) -> exp.Select:
        """The table's columns and the results. `last` has the steps, and selects nothing yet.

        It must fail if the table has a column of a result's name, which a reader would take for the result.
        """


def _named(results: dict[str, Expression]) -> list[Expression]:
    return [exp.alias_(value, exp.to_identifier(name, quoted=True)) for name, value in results.items()]


def _unqualified(names: Iterable[str]) -> list[Expression]:
    """Columns that are ambiguous if the user's table has them too."""
    return [exp.column(name, quoted=True) for name in names]


def _in_batches(function: str, values: list[Expression]) -> list[Expression]:
    starts = range(0, len(values), _MOST_ARGUMENTS)
    return [exp.Anonymous(this=function, expressions=values[k : k + _MOST_ARGUMENTS]) for k in starts]


def _everything(source: str) -> Expression:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(source))


class DuckDB(Dialect):
    """The table's row passes through the steps as one value. A subquery for each row would be a join."""

    name = "duckdb"
    carried = (SOURCE,)

    def array(self, values: Floats) -> Expression:
        return exp.cast(exp.convert(f"[{','.join(map(self.digits, values))}]"), "array<double>")

    def first_step(self, step: exp.Select, table: exp.Table) -> exp.Select:
        # The table's name would stand for its row too, but not if a column had that name.
        row = exp.var(f"STRUCT_PACK(*COLUMNS(*)) AS {SOURCE}")
        return step.select(row, copy=False).from_(table, copy=False)

    def fence(self, step: exp.Select) -> exp.Select:
        return step

    def frame(self, table: exp.Table, last: exp.Select, results: dict[str, Expression]) -> exp.Select:
        inner = last.select("*", copy=False).subquery("dmmi_steps", copy=False)
        fields = [
            exp.PropertyEQ(this=exp.to_identifier(name, quoted=True), expression=value)
            for name, value in results.items()
        ]
        row = exp.Anonymous(this="STRUCT_INSERT", expressions=[exp.column(SOURCE), *fields])
        return exp.select(exp.Anonymous(this="UNNEST", expressions=[row])).from_(inner, copy=False)


class Postgres(Dialect):
    name = "postgres"
    ignores_case = False
    longest_name = 63

    def share(self, part: Expression, whole: Expression) -> Expression:
        # Here a quotient or a product that rounds to 0 is an error.
        is_negligible = part < self.greatest([whole, self.number(1e-300)]) * self.number(NEGLIGIBLE)
        return exp.case().when(is_negligible, self.number(0.0)).else_(part / whole)

    def array(self, values: Floats) -> Expression:
        return exp.cast(exp.convert(f"{{{','.join(map(self.digits, values))}}}"), "array<double>")

    def element(self, array: Expression, position: Expression, values: Floats) -> Expression:
        return super().element(array if isinstance(array, exp.Column) else exp.paren(array), position, values)

    def frame(self, table: exp.Table, last: exp.Select, results: dict[str, Expression]) -> exp.Select:
        inner = last.select(*_named(results), copy=False).subquery(copy=False)
        lateral = exp.Lateral(this=inner, alias=exp.TableAlias(this=exp.to_identifier("dmmi_results")))
        query = exp.select(_everything(SOURCE), *_unqualified(results)).from_(table, copy=False)
        return query.join(lateral, join_type="cross", copy=False)


class SQLite(Dialect):
    """It has no arrays, so constants are fields of one width in a blob, which is cut in constant time."""

    name = "sqlite"

    def digits(self, value: float) -> str:
        return f"{value:.17g}"  # from fewer, SQLite may not find the nearest float

    def sort_key(self, text: str) -> str:
        return text.rstrip(" ")

    def precedes(self, value: Expression, text: str) -> Expression:
        # The order of BINARY depends on the database's encoding, and that of RTRIM does not.
        return self.fill(":x COLLATE RTRIM < :text", x=value, text=exp.convert(text))

    def greatest(self, values: list[Expression]) -> Expression:
        if len(values) <= _MOST_ARGUMENTS:
            return exp.Anonymous(this="MAX", expressions=values)
        half = len(values) // 2
        return self.greatest([self.greatest(values[:half]), self.greatest(values[half:])])

    def array(self, values: Floats) -> Expression:
        width = self._width(values)
        return exp.cast(exp.convert("".join(self.digits(value).rjust(width) for value in values)), "blob")

    def element(self, array: Expression, position: Expression, values: Floats) -> Expression:
        # In bytes, of which a digit has two in a UTF-16 database.
        width = exp.Length(this=exp.cast(exp.convert("0" * self._width(values)), "blob"))
        field = exp.Anonymous(this="SUBSTR", expressions=[array.copy(), position * width + 1, width.copy()])
        return exp.cast(field, "double", copy=False)

    def _width(self, values: Floats) -> int:
        """Enough for a sign, 17 digits, a point and the longest exponent."""
        sizes = abs(values[values != 0])
        return 23 if ((sizes > 1e-99) & (sizes < 1e99)).all() else 24

    def fence(self, step: exp.Select) -> exp.Select:
        return super().fence(step).limit(-1, copy=False)

    def frame(self, table: exp.Table, last: exp.Select, results: dict[str, Expression]) -> exp.Select:
        query = exp.select(_everything(SOURCE)).from_(table, copy=False)
        names = exp.select(*_named(dict.fromkeys(results, exp.null()))).subquery("dmmi_names")
        is_free = exp.Tuple(expressions=_unqualified(results)).is_(
            exp.Tuple(expressions=[exp.null() for _ in results])
        )
        query = query.join(names, join_type="cross", copy=False).where(is_free, copy=False)
        if len(results) == 1:
            ((name, value),) = results.items()
            return query.select(
                *_named({name: last.select(value, copy=False).subquery(copy=False)}), copy=False
            )
        # A subquery gives only one column. As the argument of json_each it runs once for all the results.
        batches = exp.Anonymous(this="JSON_ARRAY", expressions=_in_batches("JSON_ARRAY", [*results.values()]))
        packed = exp.Anonymous(this="JSON_ARRAY", expressions=[batches])
        each = exp.Anonymous(
            this="JSON_EACH", expressions=[last.select(packed, copy=False).subquery(copy=False)]
        )
        # By name, since some versions of sqlglot would write the operator ->, which gives text.
        row = exp.column("value", "dmmi_results")
        paths = [exp.convert("$[{}][{}]".format(*divmod(k, _MOST_ARGUMENTS))) for k in range(len(results))]
        parts = [exp.Anonymous(this="JSON_EXTRACT", expressions=[row.copy(), path]) for path in paths]
        query = query.select(*_named(dict(zip(results, parts, strict=True))), copy=False)
        return query.join(
            exp.alias_(exp.Table(this=each), "dmmi_results", table=True), join_type="cross", copy=False
        )


DIALECTS: dict[str, Dialect] = {
    "duckdb": DuckDB(),
    "postgres": Postgres(),
    "postgresql": Postgres(),
    "sqlite": SQLite(),
}

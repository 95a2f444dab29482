"""What sqlglot cannot translate: arrays of constants, reading columns, and keeping the table's columns."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from sqlglot import exp, parse_one

from dmmi._types import Floats

SOURCE = "dmmi_source"
"""The query's name for the user's table."""

Expression = Any  # sqlglot's base classes differ between its versions


def column_of_source(name: str) -> Expression:
    # SQLite would take a bare quoted name for text if the table lacked that column.
    return exp.Column(this=exp.to_identifier(name, quoted=True), table=exp.to_identifier(SOURCE))


class Dialect(ABC):
    name: ClassVar[str]
    """sqlglot's."""
    ignores_case: ClassVar[bool] = True
    """Whether quoted names that differ only in case are one column."""
    byte_order: ClassVar[str] = "C"
    """The collation that compares text as Python does."""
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

    def read_number(self, column: Expression) -> Expression:
        """A column as a double that is NULL at a gap."""
        return exp.Nullif(this=exp.cast(column, "double"), expression=exp.cast(exp.convert("NaN"), "double"))

    def read_text(self, column: Expression) -> Expression:
        collation = exp.to_identifier(self.byte_order, quoted=True)
        return exp.Collate(this=exp.cast(column, "text"), expression=collation)

    def read_boolean(self, column: Expression) -> Expression:
        """A column of booleans in a type that `read_number` takes."""
        return column

    def greatest(self, values: list[Expression]) -> Expression:
        return exp.Anonymous(this="GREATEST", expressions=values)

    def read_seconds(self, column: Expression, kind: str) -> Expression:
        """A timestamp as seconds since 1970, or an interval as seconds."""
        return exp.cast(exp.Extract(this=exp.var("EPOCH"), expression=column), "double")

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
        """The table's columns and the results. `last` has the steps, and selects nothing yet."""


def _named(results: dict[str, Expression]) -> list[Expression]:
    return [exp.alias_(value, exp.to_identifier(name, quoted=True)) for name, value in results.items()]


def _everything(source: str) -> Expression:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(source))


class DuckDB(Dialect):
    """The table's row passes through the steps as one value. A subquery for each row would be a join."""

    name = "duckdb"
    carried = (SOURCE,)

    def array(self, values: Floats) -> Expression:
        return exp.cast(exp.convert(f"[{','.join(map(self.digits, values))}]"), "array<double>")

    def first_step(self, step: exp.Select, table: exp.Table) -> exp.Select:
        return step.from_(table, copy=False)

    def fence(self, step: exp.Select) -> exp.Select:
        return step

    def frame(self, table: exp.Table, last: exp.Select, results: dict[str, Expression]) -> exp.Select:
        inner = last.select("*", copy=False).subquery("dmmi_steps", copy=False)
        return exp.select(_everything(SOURCE), *_named(results)).from_(inner, copy=False)


class Postgres(Dialect):
    name = "postgres"
    ignores_case = False

    def read_boolean(self, column: Expression) -> Expression:
        return exp.cast(column, "int")

    def array(self, values: Floats) -> Expression:
        return exp.cast(exp.convert(f"{{{','.join(map(self.digits, values))}}}"), "array<double>")

    def element(self, array: Expression, position: Expression, values: Floats) -> Expression:
        return super().element(array if isinstance(array, exp.Column) else exp.paren(array), position, values)

    def frame(self, table: exp.Table, last: exp.Select, results: dict[str, Expression]) -> exp.Select:
        inner = last.select(*_named(results), copy=False).subquery(copy=False)
        lateral = exp.Lateral(this=inner, alias=exp.TableAlias(this=exp.to_identifier("dmmi_results")))
        query = exp.select(_everything(SOURCE), _everything("dmmi_results")).from_(table, copy=False)
        return query.join(lateral, join_type="cross", copy=False)


class SQLite(Dialect):
    """It has no arrays, so constants are fields of one width in a blob, which is cut in constant time."""

    name = "sqlite"
    byte_order = "BINARY"

    def digits(self, value: float) -> str:
        return f"{value:.17g}"  # from fewer, SQLite may not find the nearest float

    def read_number(self, column: Expression) -> Expression:
        # Its import of a CSV file leaves empty text at a gap, which a cast would make 0.
        return self.fill("CAST(NULLIF(:x, '') AS REAL)", x=column)

    def greatest(self, values: list[Expression]) -> Expression:
        return exp.Anonymous(this="MAX", expressions=values)

    def read_seconds(self, column: Expression, kind: str) -> Expression:
        if kind == "timedelta":
            return self.read_number(column)
        # Its date functions keep only milliseconds, so the fraction of a second is read from the text.
        fraction = self.fill(
            "CASE SUBSTR(:x, 20, 1) WHEN '.' THEN CAST(SUBSTR(:x, 20) AS REAL) ELSE 0 END", x=column
        )
        return self.fill("ROUND((JULIANDAY(:x) - 2440587.5) * 86400 - :f) + :f", x=column, f=fraction)

    def array(self, values: Floats) -> Expression:
        width = self._width(values)
        return exp.cast(exp.convert("".join(self.digits(value).rjust(width) for value in values)), "blob")

    def element(self, array: Expression, position: Expression, values: Floats) -> Expression:
        width = self._width(values)
        field = exp.Anonymous(
            this="SUBSTR", expressions=[array.copy(), position * width + 1, exp.convert(width)]
        )
        return exp.cast(field, "double", copy=False)

    def _width(self, values: Floats) -> int:
        """Enough for a sign, 17 digits, a point and the longest exponent."""
        sizes = abs(values[values != 0])
        return 23 if ((sizes > 1e-99) & (sizes < 1e99)).all() else 24

    def fence(self, step: exp.Select) -> exp.Select:
        return super().fence(step).limit(-1, copy=False)

    def frame(self, table: exp.Table, last: exp.Select, results: dict[str, Expression]) -> exp.Select:
        query = exp.select(_everything(SOURCE)).from_(table, copy=False)
        if len(results) == 1:
            ((name, value),) = results.items()
            return query.select(
                *_named({name: last.select(value, copy=False).subquery(copy=False)}), copy=False
            )
        # A subquery gives only one column. As the argument of json_each it runs once for all the results.
        packed = self.fill(
            "JSON_ARRAY(:row)", row=exp.Anonymous(this="JSON_ARRAY", expressions=[*results.values()])
        )
        each = exp.Anonymous(
            this="JSON_EACH", expressions=[last.select(packed, copy=False).subquery(copy=False)]
        )
        # By name, since some versions of sqlglot would write the operator ->, which gives text.
        row, paths = (
            exp.column("value", "dmmi_results"),
            (exp.convert(f"$[{k}]") for k in range(len(results))),
        )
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

"""How each database's columns become numbers and text. The query is written without knowing their types."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from sqlglot import exp

from dmmi.export._sql.dialects import Dialect, Expression

PER_SECOND = {"s": 1e0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_ZONED = ["timestamp with time zone"]
_UNZONED = ["date", "timestamp", "timestamp without time zone", "timestamp_s", "timestamp_ms", "timestamp_ns"]
_DURATIONS = ["interval", "time", "time without time zone", "time_ns"]


@dataclass(frozen=True)
class Reader(ABC):
    """Numbers and times come as a double that is NULL at a gap, and infinite where it cannot be read."""

    dialect: Dialect
    duration_unit: str | None

    @abstractmethod
    def number(self, column: Expression) -> Expression: ...

    @abstractmethod
    def boolean(self, column: Expression) -> Expression: ...

    @abstractmethod
    def moment(self, column: Expression, has_zone: bool) -> Expression:
        """Seconds since 1970."""

    @abstractmethod
    def duration(self, column: Expression) -> Expression:
        """Seconds, also of a time of day."""

    @abstractmethod
    def text(self, column: Expression) -> Expression:
        """Under a collation that tells all texts apart."""

    def padded_text(self, column: Expression) -> Expression | None:
        """With any spaces at the end that `text` drops."""
        return None

    @abstractmethod
    def is_spelled_otherwise(self, column: Expression) -> Expression:
        """Whether the value's type is one that Python may write in another way than `text` does."""


class _TypedReader(Reader):
    """For databases in which a column has one type, and a cast of a bad value is an error."""

    @abstractmethod
    def _type(self, column: Expression) -> Expression:
        """Its name in lower case."""

    @abstractmethod
    def _interval_seconds(self, column: Expression) -> Expression:
        """NULL if it has months or years, whose length each database and driver takes differently."""

    def _double(self, column: Expression) -> Expression:
        return exp.cast(column, "double")

    def number(self, column: Expression) -> Expression:
        return self.dialect.fill("NULLIF(:x, CAST('NaN' AS DOUBLE PRECISION))", x=self._double(column))

    def boolean(self, column: Expression) -> Expression:
        digit = "CASE LOWER(:text) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE :text END"
        return self.number(self.dialect.fill(digit, text=exp.cast(column, "text")))

    def moment(self, column: Expression, has_zone: bool) -> Expression:
        moment = exp.cast(column, "timestamptz" if has_zone else "timestamp")
        # By name, since sqlglot logs a warning for an EXTRACT from a timestamp with a zone.
        seconds = exp.Anonymous(this="DATE_PART", expressions=[exp.convert("epoch"), moment])
        return self._if_of_type(column, _ZONED if has_zone else _UNZONED, seconds)

    def duration(self, column: Expression) -> Expression:
        return self._if_of_type(column, _DURATIONS, self._interval_seconds(column))

    def _if_of_type(self, column: Expression, types: list[str], seconds: Expression) -> Expression:
        return self.dialect.fill(
            "CASE WHEN :x IS NOT NULL THEN COALESCE(CASE WHEN :fits THEN CAST(:seconds AS DOUBLE PRECISION) "
            "END, CAST('Infinity' AS DOUBLE PRECISION)) END",
            x=column,
            fits=self._type(column).isin(*types),
            seconds=seconds,
        )

    def text(self, column: Expression) -> Expression:
        return exp.Collate(this=exp.cast(column, "text"), expression=exp.to_identifier("C", quoted=True))

    def is_spelled_otherwise(self, column: Expression) -> Expression:
        others = ["boolean", "real", "float", "double", "double precision", "numeric", "blob", "bytea"]
        name = self.dialect.fill("SPLIT_PART(:name, '(', 1)", name=self._type(column))
        return name.isin(*others, "decimal", "time with time zone", *_ZONED, *_UNZONED, *_DURATIONS)


class _DuckDBReader(_TypedReader):
    def _type(self, column: Expression) -> Expression:
        return self.dialect.fill("LOWER(TYPEOF(:x))", x=column)

    def _interval_seconds(self, column: Expression) -> Expression:
        return self.dialect.fill(
            "CASE WHEN TYPEOF(:x) <> 'INTERVAL' THEN EXTRACT(EPOCH FROM TRY_CAST(:x AS TIME)) "
            "WHEN EXTRACT(YEAR FROM :span) = 0 AND EXTRACT(MONTH FROM :span) = 0 "
            "THEN EXTRACT(EPOCH FROM :span) END",
            x=column,
            span=self.dialect.fill("TRY_CAST(:x AS INTERVAL)", x=column),
        )


class _PostgresReader(_TypedReader):
    def _type(self, column: Expression) -> Expression:
        # COALESCE turns a domain into its base type.
        return self.dialect.fill("CAST(PG_TYPEOF(COALESCE(:x, NULL)) AS TEXT)", x=column)

    def _double(self, column: Expression) -> Expression:
        # A REAL reaches pandas as its text, 0.1, where a cast would give 0.10000000149.
        return self.dialect.fill(
            "CASE WHEN PG_TYPEOF(COALESCE(:x, NULL)) = PG_TYPEOF(CAST(0 AS REAL)) "
            "THEN CAST(CAST(:x AS TEXT) AS DOUBLE PRECISION) ELSE CAST(:x AS DOUBLE PRECISION) END",
            x=column,
        )

    def _interval_seconds(self, column: Expression) -> Expression:
        return self.dialect.fill(
            "CASE WHEN EXTRACT(YEAR FROM :span) = 0 AND EXTRACT(MONTH FROM :span) = 0 "
            "THEN EXTRACT(EPOCH FROM :span) END",
            span=self.dialect.fill("CAST(:x AS INTERVAL)", x=column),
        )

    def padded_text(self, column: Expression) -> Expression:
        return self.text(exp.Anonymous(this="CONCAT", expressions=[column]))  # a CHAR(8) keeps its padding


class _SQLiteReader(Reader):
    """Any value may be of any type, and a cast makes 0 of what it cannot read."""

    _IS_NUMBER = "CAST(:x AS NUMERIC) = :x"  # the comparison converts text only if all of it is a number

    def _cases(self, column: Expression, cases: str, **parts: Expression) -> Expression:
        # Its import of a CSV file leaves empty text at a gap. It reads 9e999 as infinity.
        template = f"CASE WHEN :x IS NULL OR :x = '' THEN NULL {cases} ELSE 9e999 END"
        return self.dialect.fill(template, x=column, **parts)

    def number(self, column: Expression) -> Expression:
        return self._cases(column, f"WHEN {self._IS_NUMBER} THEN CAST(:x AS REAL)")

    def boolean(self, column: Expression) -> Expression:
        words = "WHEN LOWER(:x) = 'true' THEN 1e0 WHEN LOWER(:x) = 'false' THEN 0e0"
        return self._cases(column, f"WHEN {self._IS_NUMBER} THEN CAST(:x AS REAL) {words}")

    def moment(self, column: Expression, has_zone: bool) -> Expression:
        # Its date functions also take numbers, times of day, "now" and the 31st of February.
        is_date = "DATE(SUBSTR(:x, 1, 10), '+0 days') = SUBSTR(:x, 1, 10) AND JULIANDAY(:x) IS NOT NULL"
        if not has_zone:
            is_date += " AND NOT SUBSTR(:x, 11) GLOB '*[Zz+-]*'"
        # They keep only milliseconds, so the fraction of a second is read from the text.
        fraction = self.dialect.fill(
            "CASE SUBSTR(:x, 20, 1) WHEN '.' THEN CAST(SUBSTR(:x, 20) AS REAL) ELSE 0 END", x=column
        )
        seconds = "ROUND((JULIANDAY(:x) - 2440587.5) * 86400 - :fraction) + :fraction"
        return self._cases(column, f"WHEN {is_date} THEN {seconds}", fraction=fraction)

    def duration(self, column: Expression) -> Expression:
        # pandas writes an integer in whichever unit its column had, and the least integer for a gap.
        count = "CASE WHEN :x + 0 = 0 THEN 0e0 ELSE 9e999 END"
        if self.duration_unit is not None:
            count = f"CAST(:x AS REAL) / {PER_SECOND[self.duration_unit]}"
        number = (
            "CASE WHEN TYPEOF(:x + 0) = 'real' THEN CAST(:x AS REAL) "
            f"WHEN :x + 0 < -9223372036854775807 THEN NULL ELSE {count} END"
        )
        is_time = ":x GLOB '[0-9][0-9]:*' AND NOT :x GLOB '*[^0-9:.]*' AND JULIANDAY(:x) IS NOT NULL"
        time = "SUBSTR(:x, 1, 2) * 3600 + SUBSTR(:x, 4, 2) * 60 + CAST(SUBSTR(:x, 7) AS REAL)"
        return self._cases(column, f"WHEN {self._IS_NUMBER} THEN {number} WHEN {is_time} THEN {time}")

    def text(self, column: Expression) -> Expression:
        return exp.Collate(this=exp.cast(column, "text"), expression=exp.var("BINARY"))

    def is_spelled_otherwise(self, column: Expression) -> Expression:
        return self.dialect.fill("TYPEOF(:x) IN ('real', 'blob')", x=column)


def reader_for(dialect: Dialect, duration_unit: str | None) -> Reader:
    if dialect.name == "sqlite":
        return _SQLiteReader(dialect, duration_unit)
    return (_DuckDBReader if dialect.name == "duckdb" else _PostgresReader)(dialect, duration_unit)

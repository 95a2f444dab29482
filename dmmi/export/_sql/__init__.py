"""A model as one SELECT. Importing this imports sqlglot."""

from dmmi.export._sql.model import write_sql

__all__ = ["write_sql"]

"""The closed list of classes that may be stored, and the migrations that read earlier formats."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Node:
    """A stored record as plain data. A migration works on these, since the old classes are gone."""

    kind: str
    fields: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def without(self, name: str) -> "Node":
        return Node(self.kind, {other: value for other, value in self.fields.items() if other != name})


Migration = Callable[[Node], Any]

RECORDS: dict[str, type] = {}
MIGRATIONS: dict[tuple[int, str], Migration] = {}


def stored_as(name: str, *, default: Any = MISSING) -> Any:
    """A record's field whose stored name differs from its attribute's, as after a renaming."""
    return field(default=default, metadata={"stored_as": name})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field, stored_as))
def record(kind: str) -> Callable[[type[T]], type[T]]:
    """Make a frozen dataclass that `dmmi.store` can write under the name `kind`.

    Fields hold None, bool, int, float, str, NumPy arrays, other records, and tuples, lists or dicts of
    those. If the record is part of a saved model, its kind and its fields' stored names are part of the
    format: changing them takes a new format version and a migration.
    """

    def register(cls: type[T]) -> type[T]:
        RECORDS[kind] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return register


def stored_names(cls: type) -> dict[str, str]:
    """A record's attributes, by their stored names."""
    return {one.metadata.get("stored_as", one.name): one.name for one in fields(cls) if one.init}


def migration(version: int, kind: str) -> Callable[[Migration], Migration]:
    """Register the function that turns a node of this format version and kind into the next version's.

    It belongs in `_format<version>.py` of the package that owned the kind. It returns nodes and plain
    values, never a record. The nodes inside its argument have been migrated already; those of a kind
    with no migration are as they were stored.
    """

    def register(function: Migration) -> Migration:
        MIGRATIONS[version, kind] = function
        return function

    return register

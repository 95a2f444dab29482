"""The closed list of classes that may be written to a store and rebuilt from one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")

RECORDS: dict[str, type] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def record(name: str) -> Callable[[type[T]], type[T]]:
    """Make a frozen dataclass that `dmmi.store` can write under `name`.

    Fields hold None, bool, int, float, str, NumPy arrays, other records, and tuples, lists or
    string-keyed dicts of those. The name and the field names are part of the storage format.
    """

    def register(cls: type[T]) -> type[T]:
        RECORDS[name] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return register

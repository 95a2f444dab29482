"""Values as a JSON tree and one flat array for each dtype. Decoding builds only registered records."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmmi._records import RECORDS, Node, stored_names

DTYPES = (
    *("bool", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)

# An array of its own costs two files, so small ones are spelt out in the tree.
_INLINE_SIZE = 64


class UnstorableError(TypeError):
    """A value, such as a function, that has no form as data."""


@dataclass(frozen=True)
class Encoded:
    tree: Any
    """Plain JSON, in which a large array is a place in a pool."""
    pools: dict[str, np.ndarray]
    """By the name of a dtype, all large arrays of that dtype, end to end."""

    def digest(self) -> str:
        """A hash of the contents that is the same on every machine."""
        sha = hashlib.sha256(json.dumps(self.tree, sort_keys=True, separators=(",", ":")).encode())
        for _, pool in sorted(self.pools.items()):
            sha.update(np.ascontiguousarray(pool, pool.dtype.newbyteorder("<")).data)
        return sha.hexdigest()


def encode(value: Any) -> Encoded:
    encoder = _Encoder()
    tree = encoder.tree(value)
    return Encoded(tree, {dtype: np.concatenate(parts) for dtype, parts in encoder.parts.items()})


class _Encoder:
    def __init__(self) -> None:
        self.parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()
        self._names = {cls: name for name, cls in RECORDS.items()}

    def tree(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, list):
            return [self.tree(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self.tree(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.tree(key), self.tree(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if type(value) in self._names:
            attributes = stored_names(type(value))
            held = {name: self.tree(getattr(value, attribute)) for name, attribute in attributes.items()}
            return {"record": self._names[type(value)], "fields": held}
        raise UnstorableError(f"A {type(value).__name__} cannot be stored.")

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        dtype = {"O": "object", "U": "str"}.get(array.dtype.kind, array.dtype.name)
        if dtype not in (*DTYPES, "object", "str"):
            raise UnstorableError(f"An array of {dtype} cannot be stored.")
        # BLAS rounds differently in the two orders, and a reloaded model must give the same bits.
        order: Any = "F" if np.isfortran(array) else "C"
        node = {"array": dtype, "shape": list(array.shape), "order": order}
        flat = np.asarray(array).ravel(order)
        if flat.size <= _INLINE_SIZE or dtype not in DTYPES:
            return node | {"values": self.tree(flat.tolist())}
        self.parts[dtype].append(flat.astype(dtype, copy=False))
        self._sizes[dtype] += flat.size
        return node | {"start": self._sizes[dtype] - flat.size}


def decode(encoded: Encoded) -> Any:
    """The value again. Raises `KeyError`, `TypeError` or `ValueError` for a tree that it does not know."""
    return build(decode_nodes(encoded))


def build(value: Any) -> Any:
    """The value with a record in place of each node."""

    def record(node: Node) -> Any:
        cls = RECORDS[node.kind]
        attributes = stored_names(cls)
        return cls(**{attributes[name]: item for name, item in node.fields.items()})

    return replace_nodes(value, record)


def replace_nodes(value: Any, function: Callable[[Node], Any]) -> Any:
    """The value with `function(node)` in place of each node, the inner ones first."""
    match value:
        case Node(kind, fields):
            return function(Node(kind, replace_nodes(fields, function)))
        case dict():
            return {key: replace_nodes(item, function) for key, item in value.items()}
        case list() | tuple():
            return type(value)(replace_nodes(item, function) for item in value)
    return value


def decode_nodes(encoded: Encoded) -> Any:
    """The value with a plain node in place of each record."""

    def value(node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [value(item) for item in node]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(value(items))
            case {"dict": pairs}:
                return dict(value(pairs))
            case {"record": name, "fields": dict() as held}:
                return Node(name, {field: value(item) for field, item in held.items()})
            case {"array": dtype, "shape": shape, "order": order, "start": start}:
                flat = encoded.pools[dtype][start : start + math.prod(shape)]
                return flat.copy().reshape(shape, order=order)
            case {"array": "object", "shape": shape, "order": order, "values": items}:
                return np.fromiter(value(items), object, len(items)).reshape(shape, order=order)
            case {"array": dtype, "shape": shape, "order": order, "values": items}:
                return np.array(value(items), dtype).reshape(shape, order=order)
        raise ValueError(f"unknown value {str(node)[:80]}")

    return value(encoded.tree)

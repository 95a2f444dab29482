"""From the `directions` parameter to one code a feature."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from dmmi._parameters import is_integer, is_number, refuse
from dmmi._types import Ints
from dmmi.data.table import Table
from dmmi.mmi._smooth.problem import LEARNED

_WORDS = {"auto": LEARNED, "increasing": 1, "decreasing": -1}


def _code(where: str, direction: Any) -> int:
    if isinstance(direction, str) and direction in _WORDS:
        return _WORDS[direction]
    if is_number(direction) and direction in (-1, 0, 1):
        return int(direction)
    raise refuse(where, direction, "+1, -1, 0", ["auto"])


def parse_directions(directions: Any) -> int | list[int] | dict[Any, int]:
    """One code for all features, a code for each in order, or codes by name or position."""
    if isinstance(directions, str):
        if directions in _WORDS:
            return _WORDS[directions]
    elif hasattr(directions, "items"):
        return {key: _code(f"directions[{key!r}]", value) for key, value in directions.items()}
    elif isinstance(directions, Sequence) or np.ndim(directions) == 1:
        return [_code(f"directions[{place}]", value) for place, value in enumerate(directions)]
    raise refuse("directions", directions, "a sequence or mapping of signs", list(_WORDS))


def resolve_directions(directions: Any, table: Table) -> Ints:
    """A mapping's key is a feature's label or, unless some labels are integers, its position."""
    parsed, labels = parse_directions(directions), [feature.label for feature in table.features]
    if isinstance(parsed, int):
        return np.full(len(labels), parsed, dtype=np.int64)
    if isinstance(parsed, list):
        table.check_positions("directions")
        if len(parsed) != len(labels):
            raise ValueError(
                f"directions has {len(parsed)} entries, but X has {len(labels)} features. "
                "Give one for each, or a mapping that names only some."
            )
        return np.array(parsed, dtype=np.int64)

    places = {label: place for place, label in enumerate(labels)}
    if not any(map(is_integer, labels)):
        places |= {place: place for place in range(len(labels))}
    codes: dict[int, int] = {}
    for key, code in parsed.items():
        if key not in places:
            raise ValueError(f"directions names {key!r}, which is not a feature of X.{_hint(key, labels)}")
        if key != labels[places[key]]:
            table.check_positions("directions")
        if codes.setdefault(places[key], code) != code:
            raise ValueError(
                f"directions gives {labels[places[key]]!r} two directions, by name and by position."
            )
    return np.array([codes.get(place, LEARNED) for place in range(len(labels))], dtype=np.int64)


def _hint(key: Any, labels: Sequence[Any]) -> str:
    if list(labels) == list(range(len(labels))):
        return f" X has no column names, so use positions from 0 to {len(labels) - 1}."
    close = get_close_matches(str(key), [str(label) for label in labels], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
